"""Build a labelled, balanced dataset from article URLs or saved pages. An article's label is the section in its URL."""

import shlex
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from textpare.commands.flags import Parser, column_choice
from textpare.corpus.sections import Sections
from textpare.data.formats.writer import check_output, open_writer
from textpare.errors import TextpareError, require
from textpare.notices import first_few, warn
from textpare.reporting.summary import program

if TYPE_CHECKING:
    from textpare.corpus.articles import Article

_DELAY_LIMIT = 10**6  # in seconds; it rules out absurd delays, and infinity
_SHOWN_LABELS = 20


def parser() -> Parser:
    parser = Parser("corpus", __doc__)
    parser.add_files("a list of URLs (.txt, or a table with a url column), or a folder of saved .html pages")
    parser.add_argument(
        "--labels",
        metavar="F",
        help="a YAML file with each label's sections, such as `sports: [sport, football]`; default: the first folder "
        "of a URL's path is its label",
    )
    parser.add_argument("--delay", type=float, default=1.0, metavar="S", help="seconds between requests to a host (1)")
    parser.add_argument("--min_words", type=int, default=50, metavar="N", help="drop shorter articles (50)")
    parser.add_argument(
        "--per_class",
        type=int,
        metavar="N",
        help="the most articles that a class keeps; default: as many as the smallest class has",
    )
    parser.add_argument("--seed", type=int, default=42, metavar="N", help="for choosing which articles a class keeps")
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    require(0 <= flags.delay < _DELAY_LIMIT, "--delay is a number of seconds, 0 or more.")
    require(flags.per_class is None or flags.per_class > 0, "--per_class must be 1 or more.")
    source = Path(flags.input).expanduser()
    output = Path(flags.output).expanduser()
    output_stem = Path(output.name.removesuffix(".gz")).stem
    dropped_file = output.with_name(f"{output_stem}.dropped.csv")
    check_output(output, [source], overwrite=flags.overwrite)
    check_output(dropped_file, [source], overwrite=flags.overwrite or not output.exists())
    sections = Sections.read(Path(flags.labels).expanduser()) if flags.labels else Sections()

    articles = _curated_articles(source, sections, flags)
    kept = [article for article in articles if not article.dropped]
    dropped = [article for article in articles if article.dropped]
    _write_articles(dropped_file, dropped, ("url", "label", "dropped"))
    reason_counts = Counter(article.dropped for article in dropped)
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in reason_counts.most_common())
    require(kept, f"No article is left: {reasons or 'the list is empty'}. {dropped_file} has each one's cause.")
    _write_articles(output, kept, ("text", "label", "url"))

    label_counts = Counter(article.label for article in kept)
    class_sizes = [f"{label} ({count:,})" for label, count in label_counts.items()]
    print(f"Wrote {len(kept):,} articles to {output}: {first_few(class_sizes, _SHOWN_LABELS)}.")
    if dropped:
        print(f"Dropped {len(dropped):,}, listed in {dropped_file}: {reasons}.")
    unused_labels = {label for label in (sections.labels or {}).values() if label not in label_counts}
    if unused_labels:
        warn(f"No article has the labels {first_few(sorted(unused_labels), _SHOWN_LABELS)}.")
    temporary_failures = sum(article.passing for article in articles)
    if temporary_failures:
        warn(
            f"{temporary_failures:,} pages could not be fetched for now. The same command with --overwrite asks only "
            "for those."
        )
    print(f"Next: {program()} fit --config classifier --data.train {shlex.quote(str(output))}")


def _curated_articles(source: Path, sections: Sections, flags: Namespace) -> Sequence["Article"]:
    """Read or fetch all the articles. Each that is left out of the dataset has the reason in its `dropped`."""
    warnings.filterwarnings("ignore", "SOCKS support")  # which trafilatura looks for, and we do not use
    try:
        from textpare.corpus.articles import fetch_articles, read_urls, saved_articles
        from textpare.corpus.curation import curate
    except ImportError as error:
        raise TextpareError("Install textpare's `corpus` extra (pip install trafilatura protego).") from error

    if source.is_dir():
        articles = list(saved_articles(source, sections))
    else:
        urls = read_urls(source, column_choice(flags).hints())
        articles = fetch_articles(urls, sections, flags.delay)
    return curate(articles, flags.min_words, flags.per_class, flags.seed)


def _write_articles(path: Path, articles: Sequence["Article"], columns: Sequence[str]) -> None:
    with open_writer(path, dict.fromkeys(columns)) as write:
        write([vars(article) for article in articles])
