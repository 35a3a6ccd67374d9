"""A site on loopback, and the `corpus` verb run against it."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from textpare.corpus import fetching


@pytest.fixture
def site(monkeypatch):
    """`pages` has each path's text, or its status and headers. Time passes only by sleeping."""
    clock = SimpleNamespace(now=0.0)
    sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)  # noqa: E731
    monkeypatch.setattr(
        fetching, "time", SimpleNamespace(monotonic=lambda: clock.now, time=lambda: clock.now, sleep=sleep)
    )
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, clock.now))
            page = server.pages.get(self.path, (404, {}))
            page = page.pop(0) if isinstance(page, list) else page
            status, headers = (200, {"Content-Type": "text/html; charset=cp1252"}) if isinstance(page, str) else page
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(page.encode("cp1252") if isinstance(page, str) else b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages = {}
        server.asked = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def corpus(cli, site):
    def run(*flags, paths=None, ok=True):
        listed = [path for path in site.pages if path != "/robots.txt"] if paths is None else paths
        Path("urls.txt").write_text("\n".join(site.url * path.startswith("/") + path for path in listed))
        return cli("corpus", "--input=urls.txt", "--output=set.csv", "--overwrite", *flags, ok=ok)

    return run
