"""`corpus` against a site on loopback, and on saved pages."""

import random
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests import tiny
from textpare.corpus import fetching
from textpare.corpus.sections import Sections


def article(seed, words=150, head=""):
    chance = random.Random(seed)
    sentences = [" ".join(chance.choices(tiny.FILLER, k=10)).capitalize() + "." for _ in range(words // 10)]
    body = "".join(f"<p>{' '.join(sentences[start : start + 5])}</p>" for start in range(0, len(sentences), 5))
    return (
        f"<html><head>{head}<script>track()</script></head><body><nav><a href='/'>Home page</a></nav>"
        f"<article><p>Café news for the day, as it was.</p>{body}</article>"
        "<footer>All rights reserved</footer></body></html>"
    )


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
        server.pages, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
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


def dropped():
    return {row["url"].rpartition("/")[2]: row["dropped"] for row in tiny.read_csv("set.dropped.csv")}


def test_main_texts_with_mapped_labels_cleaned_and_balanced(site, corpus):
    site.pages |= {
        f"/{name}/{name}{n}": article(f"{name}{n}") for name in ("sport", "football", "no") for n in range(6)
    }
    site.pages |= {"/sport/copy": article("sport0"), "/sport/long": article(1, 3000), "/sport/stub": article(2, 10)}
    site.pages |= {"/sport/both": article(3), "/no/both2": article(3), "/about/us": article(4), "/no/gone": (410, {})}
    site.pages |= {"/no/file": (200, {"Content-Type": "application/pdf"})}
    Path("labels.yaml").write_text("sports: [sport, Football]\nno: no\nempty: [weather]")
    result = corpus("--labels=labels.yaml", paths=[*site.pages, "/no/no0#top", "not an address"])
    rows = tiny.read_csv("set.csv")
    assert Counter(row["label"] for row in rows) == {"sports": 6, "no": 6}
    assert all(row["text"].startswith("Café news") for row in rows)
    assert not any(word in row["text"] for row in rows for word in ("track", "Home page", "rights", "<p>"))
    assert {name: cause for name, cause in dropped().items() if "share" not in cause} == {
        "copy": "duplicate",
        "long": "outlier in length",
        "stub": "too short",
        "both": "duplicate under two labels",
        "both2": "duplicate under two labels",
        "us": "no label for its section",
        "gone": "HTTP 410",
        "file": "not HTML",
        "not an address": "not a web address",
    }
    assert "/about/us" not in dict(site.asked) and "labels empty" in result.err


def test_robots_txt_and_the_rate_limit_are_kept(site, corpus):
    site.pages = {"/a/1": article(1), "/a/2?print": article(2), "/b/private/3": article(3), "/b/4": article(4)}
    site.pages |= {
        "/a/moved": (301, {"Location": "/b/private/3"}),
        "/b/busy": [(429, {"Retry-After": "30"}), article(5)],
    }
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /b/private/\nDisallow: /*?print\nCrawl-delay: 3"
    corpus("--delay=2", "--per_class=9")
    paths = ["/robots.txt", "/a/1", "/b/4", "/a/moved", "/b/busy", "/b/busy"]
    assert site.asked == list(zip(paths, [0, 3, 6, 9, 12, 42], strict=True))
    assert dropped() == dict.fromkeys(["2?print", "3", "moved"], "disallowed by robots.txt")


def test_a_site_whose_robots_txt_fails_is_left_alone(site, corpus):
    site.pages = {"/a/1": article(1), "/robots.txt": (500, {})}
    assert "robots.txt cannot be reached" in corpus(ok=False).error
    assert {path for path, _ in site.asked} == {"/robots.txt"}


def test_a_rerun_asks_only_for_what_is_missing(site, corpus, monkeypatch):
    site.pages = {"/a/1": article(1), "/a/2": (404, {}), "/a/3": (503, {}), "/a/4": article(4)}
    with monkeypatch.context() as patch:
        page = fetching.Fetcher.page
        patch.setattr(fetching.Fetcher, "page", lambda *at: interrupt() if at[1].endswith("4") else page(*at))
        assert corpus(ok=False).status == 130
    assert not Path("set.csv").exists()
    site.pages["/a/3"], site.asked = article(3), []
    corpus()
    assert [path for path, _ in site.asked] == ["/robots.txt", "/a/3", "/a/4"]
    assert len(tiny.read_csv("set.csv")) == 3


def test_a_redirect_is_followed_within_its_section_and_a_date_is_waited_for(site, corpus):
    site.pages = {"/": article(0), "/a/caf%C3%A9": article(1), "/a/gone": (302, {"Location": "/"})}
    site.pages["/a/moved"] = (301, {"Location": "/a/café".encode().decode("latin-1")})
    site.pages["/a/busy"] = [(429, {"Retry-After": "Thu, 01 Jan 1970 00:01:40 GMT"}), article(2)]
    corpus(paths=["/a/gone", "/a/moved", "/a/busy"])
    assert dropped() == {"gone": "redirected out of its section"} and site.asked[-1] == ("/a/busy", 100)


def interrupt():
    raise KeyboardInterrupt


def test_saved_pages_state_their_url_or_lie_in_their_section(cli):
    pages = {
        "one.html": article(1, head='<link rel="canonical" href="https://news.example/sport/one">'),
        "two.htm": "<!-- saved from url=(0030)https://news.example/tech/two -->" + article(2),
        "food/three.html": article(3),
        "four.html": article(4),
    }
    for name, page in pages.items():
        Path("saved", name).parent.mkdir(parents=True, exist_ok=True)
        Path("saved", name).write_text(page, encoding="utf-8")
    cli("corpus", "--input=saved", "--output=set.jsonl")
    assert [row["label"] for row in tiny.read_jsonl("set.jsonl")] == ["food", "sport", "tech"]
    assert dropped() == {"four.html": "no label for its section"}


def test_the_deepest_section_decides():
    sections = Sections({"news": "general", "tech": "tech", "news/world": "world", "money": "business"})
    urls = ["x.example/news/tech/a", "x.example/news/world/a", "x.example/world/tech", "money.x.example/2024/a"]
    assert [sections.label(f"https://{url}") for url in urls] == ["tech", "world", None, "business"]
