"""Articles' main texts, from their URLs or from saved pages."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from urllib.parse import urldefrag

import trafilatura

from textpare.cache import Store
from textpare.corpus.fetching import PAGE_BYTES, Fetcher, NotFetched, origin
from textpare.corpus.sections import Sections
from textpare.data.formats.cells import cell_text
from textpare.data.formats.columns import Hints, plain
from textpare.data.formats.table import open_table
from textpare.errors import require
from textpare.notices import progress, some
from textpare.storage import digest

_URL_COLUMNS = ("url", "urls", "link", "address", "text")
_SAVED_FROM = re.compile(rb"saved from url=\(\d+\)(\S+)")  # the mark that browsers leave
_NO_LABEL = "no label for its section"


@dataclass(frozen=True)
class Article:
    """`dropped` says why it is not in the set. `passing` marks a failure that a rerun tries again."""

    url: str
    label: str | None = None
    text: str = ""
    dropped: str = ""
    passing: bool = False


def read_urls(path: Path, hints: Hints) -> list[str]:
    table = open_table(path, replace(hints, names=set(_URL_COLUMNS)))
    column = next((column for name in _URL_COLUMNS for column in table.columns if plain(column) == name), None)
    headless = [name for name in table.columns if name.startswith(("http://", "https://"))]
    require(column or headless, f"{path} has no url column. Its columns: {some(map(repr, table.columns))}.")
    cells = [cell_text(row.get(column or headless[0])).strip() for _, row in table]
    return [cell for cell in headless[: column is None] + cells if cell and not cell.startswith("#")]


def fetch_articles(urls: Sequence[str], sections: Sections, delay: float) -> list[Article]:
    """In the order of the URLs. Texts and lasting failures are cached, so a rerun asks only for the rest."""
    articles: dict[str, Article] = {}
    by_site = defaultdict[str, list[str]](list)
    for url in urls:
        try:
            site, url = origin(url), urldefrag(url).url
        except NotFetched as failure:
            articles[url] = Article(url, dropped=str(failure))
            continue
        if url not in articles:
            label = sections.label(url)
            articles[url] = Article(url, label, dropped="" if label else _NO_LABEL)
            by_site[site] += [url] if label else []
    store, fetcher = Store("articles"), Fetcher(delay)
    in_turn = [url for url in chain(*zip_longest(*by_site.values())) if url]  # one site's pause is another's turn
    cached = store.get([digest(url) for url in in_turn])
    for url in progress(in_turn, "Fetching"):
        found = cached.get(digest(url))
        if found is None:
            try:
                end, html = fetcher.page(url)
                found = {"url": end, "text": main_text(html)}
            except NotFetched as failure:
                found = {"dropped": str(failure), "passing": not failure.lasting}
            if not found.get("passing"):
                store.put({digest(url): found})
        if sections.label(found.get("url", url)) != articles[url].label:  # as a deleted article is to the front page
            found = {"dropped": "redirected out of its section"}
        articles[url] = replace(articles[url], **found)
    return list(articles.values())


def saved_articles(folder: Path, sections: Sections) -> Iterator[Article]:
    """A page's section is in the URL that it states or, failing that, in its path under the folder."""
    pages = sorted(page for page in folder.rglob("*") if page.suffix.lower() in (".html", ".htm") and page.is_file())
    require(pages, f"The folder {folder} has no .html files.")
    for page in progress(pages, "Reading"):
        name = page.relative_to(folder).as_posix()
        if page.stat().st_size > PAGE_BYTES:
            yield Article(name, dropped="too large")
            continue
        html = page.read_bytes()
        url = _stated_url(html)
        label = (url and sections.label(url)) or sections.label(f"/{name}")
        yield Article(url or name, label, main_text(html) if label else "", "" if label else _NO_LABEL)


def main_text(html: bytes | str) -> str:
    return trafilatura.extract(html, include_comments=False, include_tables=False) or ""


def _stated_url(html: bytes) -> str | None:
    tree = trafilatura.load_html(html)
    stated = [] if tree is None else tree.xpath('//link[@rel="canonical"]/@href | //meta[@property="og:url"]/@content')
    for url in [*map(str, stated), *(mark.decode(errors="replace") for mark in _SAVED_FROM.findall(html[:2000]))]:
        try:
            origin(url)
        except NotFetched:
            continue
        return url
    return None
