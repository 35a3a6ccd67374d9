"""robots.txt, rate limits, redirects and reruns, against a site on loopback."""

from pathlib import Path

from tests import tiny
from tests.corpus.pages import article, dropped
from textpare.corpus import fetching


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


def interrupt():
    raise KeyboardInterrupt


def test_a_rerun_asks_only_for_what_is_missing(site, corpus, monkeypatch):
    site.pages = {"/a/1": article(1), "/a/2": (404, {}), "/a/3": (503, {}), "/a/4": article(4)}
    with monkeypatch.context() as patch:
        page = fetching.Fetcher.page
        patch.setattr(
            fetching.Fetcher, "page", lambda *arguments: interrupt() if arguments[1].endswith("4") else page(*arguments)
        )
        assert corpus(ok=False).status == 130
    assert not Path("set.csv").exists()
    site.pages["/a/3"] = article(3)
    site.asked = []
    corpus()
    assert [path for path, _ in site.asked] == ["/robots.txt", "/a/3", "/a/4"]
    assert len(tiny.read_csv("set.csv")) == 3


def test_a_redirect_is_followed_within_its_section_and_a_date_is_waited_for(site, corpus):
    site.pages = {"/": article(0), "/a/caf%C3%A9": article(1), "/a/gone": (302, {"Location": "/"})}
    site.pages["/a/moved"] = (301, {"Location": "/a/café".encode().decode("latin-1")})
    site.pages["/a/busy"] = [(429, {"Retry-After": "Thu, 01 Jan 1970 00:01:40 GMT"}), article(2)]
    corpus(paths=["/a/gone", "/a/moved", "/a/busy"])
    assert dropped() == {"gone": "redirected out of its section"} and site.asked[-1] == ("/a/busy", 100)
