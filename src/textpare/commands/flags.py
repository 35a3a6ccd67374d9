"""Flags that several verbs share."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from textpare.data.formats.cells import parse_score
from textpare.data.formats.columns import ColumnChoice
from textpare.errors import TextpareError, require

# The parts that a saved model names but does not hold, and that may have moved since it was fitted.
LOCATIONS = {
    "llm": "where the model's LLM is, if not under its saved name",
    "embedder": "where the model's embedder is, if not under its saved name",
    "base_url": "the LLM's server, if not at its saved address",
    "spacy_pipeline": "where the model's spaCy pipeline is, if not under its saved name",
}
_ANSWER_SWITCHES = {
    "out_of_scope": "leave a row unanswered if it is unlike all training rows",
    "explain": "add the column explanation: the words and columns for and against the answer",
    "show_stage": "add the column stage: which model answered (linear, network or llm)",
    "show_text": "add the column pared_text: the minimized text, as the network or the LLM read it",
    "probabilities": "add the column probabilities: a JSON object with each label's probability",
    "trace": "add the column trace: the LLM's questions, replies and tokens",
    "vectors": "add the column vector: the text's embedding, for clustering and search",
}


class _AddShare(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        label, _, number = value.rpartition("=")
        share = parse_score(number)
        if not label or share is None or not 0 <= share <= 1:
            raise TextpareError(f"{flag} takes a label and a number from 0 to 1, as in spam=0.9, not {value!r}.")
        setattr(namespace, self.dest, getattr(namespace, self.dest) | {label: share})


class Parser(argparse.ArgumentParser):
    """A verb's parser. It raises a TextpareError for a wrong flag, and has a method for each group of shared flags."""

    def __init__(self, verb: str, description: str | None, **options: Any) -> None:
        super().__init__(f"textpare {verb}", description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise TextpareError(f"{message}. See `{self.prog} --help`.")

    def add_data_flag(self, name: str, description: str, **options: Any) -> None:
        """Add `--NAME`, which can also be spelled `--data.NAME`, as in `fit`."""
        options.setdefault("metavar", "X")
        self.add_argument(f"--{name}", f"--data.{name}", help=description, **options)

    def add_switch(self, name: str, description: str) -> None:
        """Add a flag that is true by default and takes true or false as its value, as `fit`'s flags do."""
        self.add_data_flag(name, description, type=_boolean, default=True, metavar="true|false")

    def add_shares(self, name: str, description: str) -> None:
        """Add a flag that takes LABEL=P, and can be repeated. Its value is a dict."""
        self.add_argument(
            f"--{name}", action=_AddShare, default={}, metavar="LABEL=P", help=f"{description}; repeat it for several"
        )

    def add_model(self) -> None:
        self.add_argument(
            "--run", required=True, metavar="DIR", help="a run folder, its model/ folder, an export, or hf://owner/name"
        )

    def add_answering(self) -> None:
        """Add the flags that say how to answer, and which columns to add."""
        self.add_argument(
            "--min_confidence", type=float, default=0.0, metavar="P", help="abstain below this confidence"
        )
        self.add_shares("min_recall", "answer this label often enough to find this share of its rows")
        self.add_switch("cascade", "false sends every row to the network or the LLM, and not only the unsure ones")
        for name, description in _ANSWER_SWITCHES.items():
            self.add_argument(f"--{name}", action="store_true", help=description)

    def add_columns(self, *, labelled: bool) -> None:
        self.add_data_flag("text_column", "the text's column, a path such as data.text, or several to join: a,b")
        self.add_data_flag("pair_column", "the second text's column")
        self.add_data_flag("image_column", "the image's column")
        if labelled:
            self.add_data_flag("label_column", "the label's column")

    def add_files(
        self, source: str = "a table, a .txt of lines, or a folder of .txt or images", other_outputs: str = ""
    ) -> None:
        """Add --input, whose help is `source`, and --output, with the flags that go with them."""
        self.add_argument("--input", required=True, metavar="F", help=source)
        self.add_reading()
        self.add_argument(
            "--output", required=True, metavar="F", help=f".csv, .tsv, .jsonl, .json, .parquet or .xlsx{other_outputs}"
        )
        self.add_argument("--overwrite", action="store_true", help="replace the output if it is there")

    def add_reading(self) -> None:
        """Add the flags that say how to read the input file."""
        self.add_data_flag("encoding", "the input's encoding, such as cp1250; default: detected", metavar="E")
        self.add_switch("header", "false if the first row is data; the columns are then named 1, 2 and so on")

    def add_pile(self) -> None:
        """Add the flags that `suggest` and `label` share, but for the files of the pile and the output."""
        self.add_argument(
            "--labelled", nargs="+", action="extend", default=[], metavar="F", help="rows that have labels already"
        )
        self.add_argument(
            "--random_share", type=float, metavar="P", help="of the rows, to draw at random for scoring; default: 0.2"
        )
        self.add_argument("--find", metavar="LABEL", help="screen the pile for this label, the likeliest rows first")
        self.add_data_flag("text_column", "the text's column, a path such as data.text, or several to join: a,b")
        self.add_data_flag("pair_column", "the second text's column")
        self.add_data_flag("label_column", "the label's column in --labelled")
        self.add_features()
        self.add_data_flag(
            "task",
            "classification, multi_label or regression; default: inferred from any labels, or classification",
            choices=("classification", "multi_label", "regression"),
        )
        self.add_backbone()

    def add_features(self) -> None:
        self.add_data_flag(
            "feature_columns", "columns of numbers, categories, booleans or dates to learn from too: a,b"
        )

    def add_backbone(self) -> None:
        self.add_argument(
            "--backbone", "--model.backbone", metavar="ID", help="the encoder that embeds the texts; default: MiniLM"
        )

    def add_locations(self) -> None:
        """Add the flags for opening a saved model: where its outside parts are, its device, and a cap on LLM calls."""
        for name, description in LOCATIONS.items():
            self.add_data_flag(name, description)
        self.add_data_flag("retriever", "your own retriever's class, if the model was fitted with it elsewhere")
        self.add_argument(
            "--accelerator", "--trainer.accelerator", metavar="X", help="cpu, cuda or mps; default: the best"
        )
        self.add_data_flag("max_calls", "stop before more LLM calls than this; a rerun resumes", type=int, metavar="N")


def _boolean(word: str) -> bool:
    if word.lower() not in ("true", "false", "yes", "no"):
        raise argparse.ArgumentTypeError(f"takes true or false, not {word!r}")
    return word.lower() in ("true", "yes")


def locations(flags: argparse.Namespace) -> dict[str, Any]:
    """Return the values of the flags that `Parser.add_locations` adds, by name."""
    return {name: getattr(flags, name) for name in [*LOCATIONS, "retriever", "max_calls", "accelerator"]}


def column_choice(flags: argparse.Namespace) -> ColumnChoice:
    """Return the columns that the flags name, and how to read the file. A verb need not have every column's flag."""
    roles = ("text", "pair", "label", "image", "group", "time")
    columns = {role: getattr(flags, f"{role}_column", None) for role in roles}
    features = getattr(flags, "feature_columns", None)
    return ColumnChoice(**columns, features=features, flag="--", encoding=flags.encoding, header=flags.header)


def study_parser(verb: str, description: str | None) -> Parser:
    """Return a parser with the flags that `search` and `compare` share."""
    parser = Parser(verb, description, epilog="Every other flag is one of `fit`'s, such as --data.train F.")
    parser.add_argument("-c", "--config", action="append", default=[], metavar="FILE|PRESET", help="as in `fit`")
    parser.add_argument("--run", metavar="DIR", help=f"the folder for the trials; default: runs/<data's name>-{verb}")
    parser.add_argument("--workers", type=int, metavar="N", help="trials at a time; default: one on each GPU, or 1")
    return parser


def check_study_flags(flags: argparse.Namespace) -> None:
    require(flags.workers is None or flags.workers > 0, "--workers must be 1 or more.")
    require(not flags.run or not Path(flags.run).expanduser().is_file(), f"--run {flags.run} is a file. Name a folder.")
