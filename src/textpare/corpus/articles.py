"""Getting articles' main texts and labels, from their URLs or from saved pages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag

import trafilatura

from textpare.cache import Store
from textpare.corpus.fetching import MAX_PAGE_BYTES, Fetcher, NotFetched, origin
from textpare.corpus.sections import Sections
from textpare.data.formats.cells import cell_text
from textpare.data.formats.columns import Hints, plain
from textpare.data.formats.table import open_table
from textpare.errors import require
from textpare.notices import first_few, progress
from textpare.storage import digest

_URL_COLUMNS = ("url", "urls", "link", "address", "text")  # in order of preference
_CANONICAL_URL_XPATH = '//link[@rel="canonical"]/@href | //meta[@property="og:url"]/@content'
_SAVED_FROM = re.compile(rb"saved from url=\(\d+\)(\S+)")  # the comment that browsers leave in a saved page
_SAVED_FROM_BYTES = 2000  # how much of a page's start is searched for that comment
_NO_LABEL = "no label for its section"


@dataclass(frozen=True)
class Article:
    """One page, whether or not it ends up in the labelled set.

    Attributes:
        url: The page's URL after any redirects or, for a saved page that states none, its file's name.
        label: The label of the page's section.
        text: The main text, without navigation, comments and tables.
        dropped: Why the page is not in the set, or "" if it is.
        passing: Whether the page was dropped for a temporary failure, so that a rerun tries it again. The
            cache of articles stores this field by name.
    """

    url: str
    label: str | None = None
    text: str = ""
    dropped: str = ""
    passing: bool = False


def read_urls(path: Path, hints: Hints) -> list[str]:
    """Return the URLs in a text file or in a table's URL column, without blank cells and comments that begin with #."""
    table = open_table(path, replace(hints, names=set(_URL_COLUMNS)))
    cells = []
    column = _named_url_column(table.columns)
    if column is None:  # in a table without a header, the first URL has been taken for its column's name
        urls_in_header = [name for name in table.columns if name.startswith(("http://", "https://"))]
        require(urls_in_header, f"{path} has no url column. Its columns: {first_few(map(repr, table.columns))}.")
        column = urls_in_header[0]
        cells.append(column)
    cells += [cell_text(row.get(column)).strip() for _, row in table]
    return [cell for cell in cells if cell and not cell.startswith("#")]


def _named_url_column(columns: Sequence[str]) -> str | None:
    for name in _URL_COLUMNS:
        for column in columns:
            if plain(column) == name:
                return column
    return None


def fetch_articles(urls: Sequence[str], sections: Sections, delay: float) -> list[Article]:
    """Return an article for each distinct URL, in order. Only those with a label are fetched.

    Texts and permanent failures are cached, so a rerun asks only for the rest.
    """
    articles, fetch_order = _plan_fetches(urls, sections)
    store = Store("articles")
    fetcher = Fetcher(delay)
    cached = store.get([digest(url) for url in fetch_order])
    for url in progress(fetch_order, "Fetching"):
        fields = cached.get(digest(url))
        if fields is None:
            fields = _fetch_fields(fetcher, url)
            if not fields.get("passing"):
                store.put({digest(url): fields})
        final_url = fields.get("url", url)
        if sections.label(final_url) != articles[url].label:  # as when a deleted article redirects to the front page
            fields = {"dropped": "redirected out of its section"}
        articles[url] = replace(articles[url], **fields)
    return list(articles.values())


def _plan_fetches(urls: Sequence[str], sections: Sections) -> tuple[dict[str, Article], list[str]]:
    """Return an article without a text for each distinct URL, and the URLs to fetch, in the order to fetch them."""
    articles: dict[str, Article] = {}
    urls_by_site: dict[str, list[str]] = {}
    for given_url in urls:
        try:
            site = origin(given_url)
        except NotFetched as failure:
            articles[given_url] = Article(given_url, dropped=str(failure))
            continue
        url = urldefrag(given_url).url
        if url in articles:
            continue
        site_urls = urls_by_site.setdefault(site, [])
        label = sections.label(url)
        if label:
            articles[url] = Article(url, label)
            site_urls.append(url)
        else:
            articles[url] = Article(url, label, dropped=_NO_LABEL)
    return articles, _interleave(urls_by_site.values())


def _interleave(urls_by_site: Iterable[list[str]]) -> list[str]:
    """Take one URL from each site in turn, so that the pause that one site needs is spent on the others."""
    rounds = zip_longest(*urls_by_site)
    return [url for url in chain.from_iterable(rounds) if url is not None]


def _fetch_fields(fetcher: Fetcher, url: str) -> dict[str, Any]:
    """Fetch a page, and return the fields of its `Article` that the outcome sets. The cache stores this dict."""
    try:
        final_url, html = fetcher.page(url)
    except NotFetched as failure:
        return {"dropped": str(failure), "passing": not failure.permanent}
    return {"url": final_url, "text": main_text(html)}


def saved_articles(folder: Path, sections: Sections) -> Iterator[Article]:
    """Yield an article for each HTML file under a folder.

    A page's section is in the URL that it states or, failing that, in its path under the folder.
    """
    pages = sorted(page for page in folder.rglob("*") if page.suffix.lower() in (".html", ".htm") and page.is_file())
    require(pages, f"The folder {folder} has no .html files.")
    for page in progress(pages, "Reading"):
        name = page.relative_to(folder).as_posix()
        if page.stat().st_size > MAX_PAGE_BYTES:
            yield Article(name, dropped="too large")
            continue
        html = page.read_bytes()
        url = _stated_url(html)
        label = sections.label(url) if url else None
        if not label:
            label = sections.label(f"/{name}")
        if label:
            yield Article(url or name, label, main_text(html))
        else:
            yield Article(url or name, label, dropped=_NO_LABEL)


def main_text(html: bytes | str) -> str:
    """Extract a page's main text, or "" if it has none."""
    return trafilatura.extract(html, include_comments=False, include_tables=False) or ""


def _stated_url(html: bytes) -> str | None:
    """Return the first web address that a page gives as its own, or that the browser which saved it noted."""
    candidates = []
    tree = trafilatura.load_html(html)
    if tree is not None:
        candidates += [str(url) for url in tree.xpath(_CANONICAL_URL_XPATH)]
    candidates += [url.decode(errors="replace") for url in _SAVED_FROM.findall(html[:_SAVED_FROM_BYTES])]
    for url in candidates:
        try:
            origin(url)
        except NotFetched:
            continue
        return url
    return None
