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

from textpare.commands.streams import Forgiving
from textpare.errors import CapReached, TextpareError, missing_libraries, os_errors, suggestion
from textpare.notices import quiet_libraries, showing
from textpare.version import __version__

__all__ = ["main"]

_ALL_VERBS = {
    "fit": "train on labelled rows, evaluate, and save a run folder",
    "validate": "score a run or a checkpoint on its validation rows",
    "test": "score a run on its test rows, or on another labelled file",
    "predict": "add predictions to a file of raw texts",
    "audit": "find wrong labels in a file",
    "minimize": "minimize a file's texts, and report the size saved",
    "export": "write a classifier as ONNX, or as a bundle that runs by itself",
    "serve": "answer HTTP requests with a model",
    "search": "find the best recipe, and leave it as a run folder",
    "compare": "fit a grid of settings and seeds",
    "report": "turn runs into a table, a CSV file and a page",
    "corpus": "build a labelled set from article URLs or saved pages",
    "config": "list the presets, or copy one out to edit",
}
# A bundle has the code of only two.
VERBS = {verb: summary for verb, summary in _ALL_VERBS.items() if find_spec(f"textpare.commands.{verb}")}
_HELP = "\n".join(
    [
        "usage: textpare VERB [flags]\n\nMake text tasks cheaper by making them smaller.\n",
        *(f"  {verb:<10}{summary}" for verb, summary in VERBS.items()),
        "\n`textpare VERB --help` lists a verb's flags."
        + " To start: textpare fit --config quickstart" * ("fit" in VERBS),
    ]
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    if arguments is None:
        sys.stdout, sys.stderr = Forgiving(sys.stdout), Forgiving(sys.stderr)
    verb, *flags = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if verb in ("-h", "--help", "--version"):
        print(f"textpare {__version__}" if verb == "--version" else _HELP)
        return 0
    quiet_libraries()
    if arguments is None:  # the process is ours. Importing torch and its kin spends much of its time collecting.
        gc.set_threshold(100_000, 20, 20)
        atexit.register(gc.freeze)
        signal.signal(signal.SIGTERM, _interrupt)
    try:
        if verb not in VERBS:
            raise TextpareError(f"There is no verb {verb!r}.{suggestion(verb, VERBS)} The verbs: {', '.join(VERBS)}.")
        with showing(logging.INFO), os_errors(), missing_libraries(), warnings.catch_warnings():
            if not sys.warnoptions:
                warnings.simplefilter("ignore", FutureWarning)  # between our libraries, and nothing a user can act on
            import_module(f"textpare.commands.{verb}").run(flags)
    except CapReached as stop:
        print(stop, file=sys.stderr)
        return 3
    except TextpareError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nInterrupted. Repeat the same command to resume.", file=sys.stderr)
        return 130
    return 0


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt  # so that what is half written is cleared away


if __name__ == "__main__":  # how a study starts its trials
    raise SystemExit(main())
