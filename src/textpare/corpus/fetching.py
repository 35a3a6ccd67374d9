"""Fetching pages politely: as robots.txt allows (RFC 9309), and with a pause between requests to a host."""

import time
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from urllib.parse import urljoin, urlsplit

import requests
from protego import Protego

from textpare.notices import inform
from textpare.version import __version__

MAX_PAGE_BYTES = 20 * 2**20

_AGENT = "textpare"  # our name in robots.txt and in the User-Agent header
_MAX_REDIRECTS = 5
_MAX_ATTEMPTS = 3  # at one request, if the server is busy or the connection fails
_TIMEOUT_SECONDS = 30  # to connect, and between two pieces of a reply
_MAX_DOWNLOAD_SECONDS = 4 * _TIMEOUT_SECONDS  # for a whole reply
_MAX_WAIT_SECONDS = 120  # a host that asks for a longer wait than this, and than its usual pause, is left for a rerun
_BLOCK_BYTES = 2**14  # how much of a reply is read between two checks of its size and time


class NotFetched(Exception):
    """A page could not be fetched. The message is the reason.

    Attributes:
        permanent: False where a later try could succeed.
    """

    def __init__(self, reason: str, *, permanent: bool = True) -> None:
        super().__init__(reason)
        self.permanent = permanent


@dataclass(frozen=True)
class _Response:
    """A server's whole reply.

    Attributes:
        status: The HTTP status code.
        redirect_url: The absolute URL that the reply redirects to, if it does.
        content_type: The Content-Type header in lower case, or "".
        content: The body.
    """

    status: int
    redirect_url: str | None
    content_type: str
    content: bytes


class Fetcher:
    """Fetches pages, with `delay` seconds between requests to a host, or longer on a Crawl-delay or Retry-After."""

    def __init__(self, delay: float) -> None:
        self.delay = delay
        self._rules_by_origin: dict[str, Protego | None] = {}  # None where robots.txt cannot be reached
        self._delay_by_host: dict[str | None, float] = {}
        self._next_request_time: dict[str | None, float] = {}  # by host, on the monotonic clock

    def page(self, url: str) -> tuple[str, bytes | str]:
        """Return a page's URL after any redirects, and its HTML, which is decoded if the server names its encoding."""
        for _ in range(_MAX_REDIRECTS + 1):
            if not self._robots_rules(url).can_fetch(url, _AGENT):
                raise NotFetched("disallowed by robots.txt", permanent=False)
            response = self._get(url)
            if response.redirect_url is None:
                break
            url = response.redirect_url
        if response.status != HTTPStatus.OK:
            is_gone = response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
            raise NotFetched(f"HTTP {response.status}", permanent=is_gone)
        if response.content_type and "html" not in response.content_type:
            raise NotFetched("not HTML")
        charset = response.content_type.partition("charset=")[2].strip("\"'; ")
        try:
            return url, response.content.decode(charset)
        except (LookupError, ValueError):  # no charset, an unknown one, or the wrong one
            return url, response.content

    def _robots_rules(self, url: str) -> Protego:
        """Return the robots.txt rules of a URL's site, which are fetched on the first visit."""
        site = origin(url)
        if site not in self._rules_by_origin:
            self._rules_by_origin[site] = self._fetch_robots_rules(f"{site}/robots.txt")
            self._apply_crawl_delay(urlsplit(site).hostname, self._rules_by_origin[site])
        rules = self._rules_by_origin[site]
        if rules is None:
            raise NotFetched("robots.txt cannot be reached", permanent=False)
        return rules

    def _fetch_robots_rules(self, url: str) -> Protego | None:
        """Fetch a robots.txt. A site without one allows everything. Return None for a site that fails to serve it."""
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                response = self._get(url)
                if response.redirect_url is None:
                    break
                url = response.redirect_url
        except NotFetched:
            return None
        if response.status != HTTPStatus.OK:
            return Protego.parse("")
        return Protego.parse(response.content.decode("utf-8-sig", "replace"))

    def _apply_crawl_delay(self, host: str | None, rules: Protego | None) -> None:
        """Lengthen the pause between a host's requests to the Crawl-delay in its rules, from the next request on."""
        crawl_delay = rules.crawl_delay(_AGENT) if rules else None
        pause = max(self.delay, crawl_delay or 0, self._delay_by_host.get(host, 0))
        self._delay_by_host[host] = pause
        if pause > self.delay:
            inform(f"{host} asks for {pause:,g} seconds between requests.")
        self._next_request_time[host] = max(self._next_request_time.get(host, 0), time.monotonic() + pause)

    def _get(self, url: str) -> _Response:
        """Request a URL without following redirects. Try again if the server is busy or the connection fails."""
        host = urlsplit(origin(url)).hostname
        usual_pause = self._delay_by_host.get(host, self.delay)
        failure = ""
        for attempt in range(_MAX_ATTEMPTS):
            self._wait_for_turn(host, longest_wait=max(_MAX_WAIT_SECONDS, usual_pause))
            pause = usual_pause
            try:
                with _request(url) as reply:
                    if not _is_worth_retrying(reply.status_code):
                        return _read_reply(reply)
                    failure = f"HTTP {reply.status_code}"
                    backoff = usual_pause * 2**attempt
                    pause = max(backoff, _retry_seconds(reply.headers.get("Retry-After", "")))
            except (requests.RequestException, ValueError):
                failure = "connection failed"
            finally:
                self._next_request_time[host] = time.monotonic() + pause
        raise NotFetched(failure, permanent=False)

    def _wait_for_turn(self, host: str | None, longest_wait: float) -> None:
        wait = self._next_request_time.get(host, 0) - time.monotonic()
        if wait > longest_wait:
            raise NotFetched("the site asks to come back later", permanent=False)
        time.sleep(max(0.0, wait))


def origin(url: str) -> str:
    """Return a URL's scheme, host and port, as in `https://example.com`. Raise `NotFetched` if it is no web address."""
    try:
        address = urlsplit(url)
    except ValueError:
        raise NotFetched("not a web address") from None
    if address.scheme not in ("http", "https") or not address.hostname:
        raise NotFetched("not a web address")
    return f"{address.scheme}://{address.netloc.lower()}"


def _request(url: str) -> requests.Response:
    headers = {"User-Agent": f"{_AGENT}/{__version__}"}
    return requests.get(url, headers=headers, timeout=_TIMEOUT_SECONDS, stream=True, allow_redirects=False)


def _is_worth_retrying(status: int) -> bool:
    return status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def _retry_seconds(retry_after: str) -> float:
    """Return the wait that a Retry-After header asks for, in seconds or as a date. Anything else counts as 0."""
    date = parsedate_tz(retry_after)
    if date:
        return mktime_tz(date) - time.time()
    return int(retry_after) if retry_after.isdecimal() else 0


def _read_reply(reply: requests.Response) -> _Response:
    """Download a streamed reply, and give up on one that is too large or too slow."""
    content = bytearray()
    deadline = time.monotonic() + _MAX_DOWNLOAD_SECONDS
    for block in reply.iter_content(_BLOCK_BYTES):
        content += block
        is_too_large = len(content) > MAX_PAGE_BYTES
        if is_too_large or time.monotonic() > deadline:
            raise NotFetched("too large or too slow", permanent=is_too_large)
    redirect_url = None
    if reply.is_redirect:
        redirect_url = urljoin(reply.url, requests.Session().get_redirect_target(reply))
    return _Response(
        status=reply.status_code,
        redirect_url=redirect_url,
        content_type=reply.headers.get("Content-Type", "").lower(),
        content=bytes(content),
    )
