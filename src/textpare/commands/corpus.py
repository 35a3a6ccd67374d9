"""Build a labelled, balanced set from article URLs or saved pages. A label is the section in the URL."""

import shlex
import warnings
from collections import Counter
from pathlib import Path

from textpare.commands.flags import Parser, column_choice
from textpare.corpus.sections import Sections
from textpare.data.formats.writer import check_output, open_writer
from textpare.errors import TextpareError, require
from textpare.notices import some, warn
from textpare.reporting.summary import program


def parser() -> Parser:
    parser = Parser("corpus", __doc__)
    parser.add_files("a list of URLs (.txt, or a table with a url column), or a folder of saved .html pages")
    parser.add_argument(
        "--labels", metavar="F", help="YAML such as `sports: [sport, football]`; default: first folders"
    )
    parser.add_argument("--delay", type=float, default=1.0, metavar="S", help="seconds between requests to a host (1)")
    parser.add_argument("--min_words", type=int, default=50, metavar="N", help="drop shorter articles (50)")
    parser.add_argument(
        "--per_class", type=int, metavar="N", help="the most a class keeps; default: the smallest's size"
    )
    parser.add_argument("--seed", type=int, default=42, metavar="N", help="for the choice within a class")
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    require(0 <= flags.delay < 10**6, "--delay is a number of seconds, 0 or more.")
    require(flags.per_class is None or flags.per_class > 0, "--per_class must be 1 or more.")
    source, output = Path(flags.input).expanduser(), Path(flags.output).expanduser()
    dropped_file = output.with_name(f"{Path(output.name.removesuffix('.gz')).stem}.dropped.csv")
    check_output(output, [source], overwrite=flags.overwrite)
    check_output(dropped_file, [source], overwrite=flags.overwrite or not output.exists())
    sections = Sections.read(Path(flags.labels).expanduser()) if flags.labels else Sections()
    warnings.filterwarnings("ignore", "SOCKS support")  # which trafilatura looks for, and we do not use
    try:
        from textpare.corpus.articles import fetch_articles, read_urls, saved_articles
        from textpare.corpus.curation import curate
    except ImportError as error:
        raise TextpareError("Install textpare's `corpus` extra (pip install trafilatura protego).") from error

    found = (
        saved_articles(source, sections)
        if source.is_dir()
        else fetch_articles(read_urls(source, column_choice(flags).hints()), sections, flags.delay)
    )
    articles = curate(list(found), flags.min_words, flags.per_class, flags.seed)
    kept, dropped = ([vars(one) for one in articles if bool(one.dropped) == wanted] for wanted in (False, True))
    with open_writer(dropped_file, dict.fromkeys(("url", "label", "dropped"))) as write:
        write(dropped)
    reasons = ", ".join(
        f"{count:,} {reason}" for reason, count in Counter(one["dropped"] for one in dropped).most_common()
    )
    require(kept, f"No article is left: {reasons or 'the list is empty'}. {dropped_file} has each one's cause.")
    with open_writer(output, dict.fromkeys(("text", "label", "url"))) as write:
        write(kept)

    counts = Counter(one["label"] for one in kept)
    print(f"Wrote {len(kept):,} articles to {output}: {some((f'{name} ({n:,})' for name, n in counts.items()), 20)}.")
    if dropped:
        print(f"Dropped {len(dropped):,}, listed in {dropped_file}: {reasons}.")
    if empty := sorted(set((sections.labels or {}).values()) - set(counts)):
        warn(f"No article has the labels {some(empty, 20)}.")
    if passing := sum(one.passing for one in articles):
        warn(f"{passing:,} pages could not be had for now. The same command with --overwrite asks only for those.")
    print(f"Next: {program()} fit --config classifier --data.train {shlex.quote(str(output))}")
