"""Fetching pages politely: as robots.txt allows (RFC 9309), and with a pause between requests to a host."""

import time
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import urljoin, urlsplit

import requests
from protego import Protego

from textpare.notices import inform
from textpare.version import __version__

AGENT = "textpare"
PAGE_BYTES = 20 * 2**20
_REDIRECTS, _ATTEMPTS, _TIMEOUT, _LONGEST_WAIT = 5, 3, 30, 120


class NotFetched(Exception):
    """`lasting` is false where a later try could succeed."""

    def __init__(self, reason: str, *, lasting: bool = True) -> None:
        super().__init__(reason)
        self.lasting = lasting


@dataclass(frozen=True)
class _Response:
    status: int
    location: str | None
    kind: str
    content: bytes


@dataclass
class Fetcher:
    """`delay` is in seconds. A site's Crawl-delay or Retry-After lengthens it."""

    delay: float
    _rules: dict[str, Protego | None] = field(default_factory=dict)
    _next: dict[str | None, float] = field(default_factory=dict)
    _delays: dict[str | None, float] = field(default_factory=dict)

    def page(self, url: str) -> tuple[str, bytes | str]:
        """The URL that it ends at, and the page's HTML: as text if the server names its encoding."""
        for _ in range(_REDIRECTS + 1):
            if not self._robots(url).can_fetch(url, AGENT):
                raise NotFetched("disallowed by robots.txt", lasting=False)
            response = self._get(url)
            if response.location is None:
                break
            url = response.location
        if response.status != 200:
            raise NotFetched(f"HTTP {response.status}", lasting=response.status in (404, 410))
        if response.kind and "html" not in response.kind:
            raise NotFetched("not HTML")
        try:
            return url, response.content.decode(response.kind.partition("charset=")[2].strip("\"'; "))
        except (LookupError, ValueError):
            return url, response.content

    def _robots(self, url: str) -> Protego:
        site = origin(url)
        if site not in self._rules:
            self._rules[site] = rules = self._read_robots(f"{site}/robots.txt")
            host, pause = urlsplit(site).hostname, max(self.delay, (rules and rules.crawl_delay(AGENT)) or 0)
            self._delays[host] = pause = max(pause, self._delays.get(host, 0))
            if pause > self.delay:
                inform(f"{host} asks for {pause:,g} seconds between requests.")
            self._next[host] = max(self._next.get(host, 0), time.monotonic() + pause)
        if (rules := self._rules[site]) is None:
            raise NotFetched("robots.txt cannot be reached", lasting=False)
        return rules

    def _read_robots(self, url: str) -> Protego | None:
        """A site without the file allows everything; one that fails to serve it, nothing."""
        try:
            for _ in range(_REDIRECTS + 1):
                response = self._get(url)
                if response.location is None:
                    break
                url = response.location
        except NotFetched:
            return None
        return Protego.parse(response.content.decode("utf-8-sig", "replace") if response.status == 200 else "")

    def _get(self, url: str) -> _Response:
        host, reason = urlsplit(origin(url)).hostname, ""
        for attempt in range(_ATTEMPTS):
            if (wait := self._next.get(host, 0) - time.monotonic()) > max(
                _LONGEST_WAIT, self._delays.get(host, self.delay)
            ):
                raise NotFetched("the site asks to come back later", lasting=False)
            time.sleep(max(0.0, wait))
            pause = self._delays.get(host, self.delay)
            try:
                headers = {"User-Agent": f"{AGENT}/{__version__}"}
                with requests.get(url, headers=headers, timeout=_TIMEOUT, stream=True, allow_redirects=False) as reply:
                    if reply.status_code != 429 and reply.status_code < 500:
                        return _read(reply)
                    reason, asked = f"HTTP {reply.status_code}", reply.headers.get("Retry-After", "")
                    pause = max(pause * 2**attempt, _seconds(asked))
            except (requests.RequestException, ValueError):
                reason = "connection failed"
            finally:
                self._next[host] = time.monotonic() + pause
        raise NotFetched(reason, lasting=False)


def origin(url: str) -> str:
    try:
        address = urlsplit(url)
    except ValueError:
        raise NotFetched("not a web address") from None
    if address.scheme not in ("http", "https") or not address.hostname:
        raise NotFetched("not a web address")
    return f"{address.scheme}://{address.netloc.lower()}"


def _seconds(retry_after: str) -> float:
    """The header gives seconds or a date."""
    if date := parsedate_tz(retry_after):
        return mktime_tz(date) - time.time()
    return int(retry_after) if retry_after.isdecimal() else 0


def _read(reply: requests.Response) -> _Response:
    content, end = bytearray(), time.monotonic() + 4 * _TIMEOUT
    for block in reply.iter_content(2**14):
        content += block
        if len(content) > PAGE_BYTES or time.monotonic() > end:
            raise NotFetched("too large or too slow", lasting=len(content) > PAGE_BYTES)
    location = urljoin(reply.url, requests.Session().get_redirect_target(reply)) if reply.is_redirect else None
    return _Response(reply.status_code, location, reply.headers.get("Content-Type", "").lower(), bytes(content))
