"""The entry point. It picks the verb before importing anything heavy, and turns a user's mistake into one message."""

import atexit
import gc
import logging
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from textpare.commands.streams import ForgivingStream
from textpare.errors import CapReached, TextpareError, missing_libraries, os_errors, suggestion
from textpare.notices import printable_lines, quiet_libraries, showing
from textpare.version import __version__

__all__ = ["main"]

_ALL_VERBS = {
    "suggest": "pick the next rows of a pile to label",
    "label": "label a pile in a page on this machine, or have an LLM do it",
    "fit": "train on labelled rows, evaluate, and save a run folder",
    "validate": "score a run or a checkpoint on its validation rows",
    "test": "score a run on its test rows, or on another labelled file",
    "predict": "add predictions to a file of raw texts",
    "monitor": "say whether new rows differ from those of the fit, and count their labels",
    "audit": "find wrong labels in a file",
    "minimize": "shorten a file's texts to the words that matter, and report the size saved",
    "export": "write a classifier as ONNX, or as a bundle that runs by itself",
    "serve": "answer HTTP requests with a model",
    "search": "find the best recipe for shortening your texts, and save its run",
    "compare": "fit every combination of some settings and seeds, and tabulate the scores",
    "report": "turn runs into a table, a CSV file and an HTML page",
    "corpus": "build a labelled dataset from article URLs or saved pages",
    "config": "list the presets, or copy one out to edit",
}
# The verbs whose code is there. A bundle has only `predict` and `serve`.
VERBS = {verb: summary for verb, summary in _ALL_VERBS.items() if find_spec(f"textpare.commands.{verb}")}

_EXIT_USER_ERROR = 2
_EXIT_CAP_REACHED = 3
_EXIT_INTERRUPTED = 130  # the shell's status for SIGINT
# Far above Python's own, with which importing torch and similar libraries spends much of its time collecting garbage.
_GC_THRESHOLDS = (100_000, 20, 20)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status.

    Without `arguments` it reads `sys.argv`, and also sets up the process's streams, signals and garbage collector.
    """
    owns_process = arguments is None
    if arguments is None:
        arguments = sys.argv[1:]
        sys.stdout = ForgivingStream(sys.stdout)
        sys.stderr = ForgivingStream(sys.stderr)
    verb, *flags = arguments or ["--help"]
    if verb == "--version":
        print(f"textpare {__version__}")
        return 0
    if verb in ("-h", "--help"):
        print(_help_text())
        return 0

    quiet_libraries()
    if owns_process:
        gc.set_threshold(*_GC_THRESHOLDS)
        atexit.register(gc.freeze)  # so that Python does not collect garbage on its way out
        signal.signal(signal.SIGTERM, _interrupt)
    try:
        _run_verb(verb, flags)
    except CapReached as stop:
        print(stop, file=sys.stderr)
        return _EXIT_CAP_REACHED
    except TextpareError as error:
        print(printable_lines(f"error: {error}"), file=sys.stderr)
        return _EXIT_USER_ERROR
    except KeyboardInterrupt:
        print("\nInterrupted. Repeat the same command to resume.", file=sys.stderr)
        return _EXIT_INTERRUPTED
    return 0


def _help_text() -> str:
    lines = [
        "usage: textpare VERB [flags]",
        "",
        "Train and run text classifiers with little compute and few labels.",
        "",
    ]
    lines += [f"  {verb:<10}{summary}" for verb, summary in VERBS.items()]
    closing = "`textpare VERB --help` lists a verb's flags."
    if "fit" in VERBS:
        closing += " To start: textpare fit --config quickstart"
    return "\n".join([*lines, "", closing])


def _run_verb(verb: str, flags: list[str]) -> None:
    if verb not in VERBS:
        raise TextpareError(f"There is no verb {verb!r}.{suggestion(verb, VERBS)} The verbs: {', '.join(VERBS)}.")
    with showing(logging.INFO), os_errors(), missing_libraries(), warnings.catch_warnings():
        if not sys.warnoptions:
            warnings.simplefilter("ignore", FutureWarning)  # between our libraries, and nothing a user can act on
        import_module(f"textpare.commands.{verb}").run(flags)


def _interrupt(*_: object) -> None:
    """Treat SIGTERM as Ctrl-C, so that half-written files are cleared away."""
    raise KeyboardInterrupt


if __name__ == "__main__":  # how a study starts its trials
    raise SystemExit(main())
