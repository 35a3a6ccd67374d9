"""Label a pile in a page on this machine, or have an LLM do it. The same command resumes."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from textpare.commands.flags import Parser, column_choice
from textpare.commands.suggest import open_pile
from textpare.data.label_values import label_key
from textpare.errors import TextpareError, first_line, require, suggestion
from textpare.listening import check_port, free_address
from textpare.notices import counted, inform
from textpare.reporting.summary import program

if TYPE_CHECKING:
    from textpare.labelling.label_file import LabelFile
    from textpare.labelling.llm_labeller import LLMLabeller
    from textpare.labelling.screening import Screener

_DEFAULT_HOST = "127.0.0.1"
_DEFAULT_PORT = 8001  # beside `serve`'s
_OTHER_LABEL = "other"
# The flags that become `LLMSettings`, each with its type and its help.
_LLM_SETTINGS: dict[str, tuple[Callable[[str], Any], str]] = {
    "base_url": (str, "an OpenAI-compatible server; its key is read from OPENAI_API_KEY"),
    "context_tokens": (int, "the LLM's context window; default: a local model's own, or 4096"),
    "concurrency": (int, "requests at once to a server, or rows in a local batch; default: 8"),
    "timeout": (float, "seconds to wait for a server's reply; default: 120"),
    "reasoning_effort": (str, "how long a server's reasoning model thinks, such as low"),
}
_LLM_FLAGS = ("max_calls", "descriptions", "instruction", "dry_run", "answering", *_LLM_SETTINGS)


def parser() -> Parser:
    parser = Parser("label", __doc__, epilog="Beyond loopback the page needs a token: TEXTPARE_TOKEN, or a new one.")
    parser.add_argument("--input", required=True, metavar="F", help="the pile: a table, a .txt of lines, or a folder")
    parser.add_reading()
    parser.add_argument("--output", required=True, metavar="F", help=".csv, .tsv, .jsonl, .json, .parquet or .xlsx")
    parser.add_data_flag("labels", "the classes or tags, as '[a, b]'; more can be added in the page")
    parser.add_pile()
    parser.add_argument("--host", help=f"default: {_DEFAULT_HOST}, for this machine alone")
    parser.add_argument("--port", type=int, help=f"default: {_DEFAULT_PORT}; 0 takes a free one")

    parser.add_data_flag("llm", "label with this LLM, and no page: a Hugging Face id, or its name at --base_url")
    parser.add_data_flag("max_calls", "how many rows the LLM is to have labelled in all", type=int, metavar="N")
    parser.add_data_flag("descriptions", "what each label means, for the LLM, as '{a: what a is, b: what b is}'")
    parser.add_data_flag("instruction", "what the task is, in your words, for the LLM")
    parser.add_argument("--dry_run", action="store_true", default=None, help="state the LLM calls and tokens, and stop")
    parser.add_data_flag("answering", "score (the default) or generate", choices=("score", "generate"))
    parser.add_switch("chat_template", "false for a local base model whose tokenizer has a chat template")
    for name, (value_type, description) in _LLM_SETTINGS.items():
        parser.add_data_flag(name, description, type=value_type)
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    _check_flags(flags)

    from textpare.labelling.earlier_labels import read_earlier_labels
    from textpare.labelling.label_file import LabelFile
    from textpare.labelling.label_names import checked_name
    from textpare.labelling.screening import Screener

    descriptions = _parse_yaml(flags.descriptions, "descriptions", dict, "'{a: what a is, b: what b is}'")
    names = [checked_name(name) for name in _label_names(flags.labels) or descriptions or ()]
    output = Path(flags.output).expanduser().resolve()
    pile, labelled = open_pile(flags, output, overwrite=True)
    require(
        Path(flags.input).expanduser().resolve() not in output.parents,
        f"The output {flags.output} would become a part of the pile. Put it outside {flags.input}.",
    )
    earlier = read_earlier_labels(labelled, column_choice(flags), pile, flags.task)
    if flags.find is not None:
        names = _with_sought_label(
            checked_name(flags.find), names, has_others=bool(earlier.labelled) or output.exists()
        )

    if flags.dry_run:
        file = LabelFile(output, pile, earlier.task, names, earlier)
        print(_llm_labeller(flags, file, descriptions).plan())
        return
    with LabelFile.opened(output, pile, earlier.task, names, earlier) as file:
        screener = None if flags.find is None else Screener.of(pile, flags.find, file.task, flags.backbone)
        if flags.llm:
            lines = _label_with_llm(flags, file, descriptions, screener)
        else:
            lines = _label_in_page(flags, file, screener)
        if screener:
            lines.append(screener.progress(file.progress().labelled).describe())
    if file.answers:
        lines = [f"{flags.output} has {counted(len(file.answers), 'labelled row')}.", *lines]
        lines.append(f"Next: {_fit_command(flags, file)}")
    print("\n".join(lines) or "No row was labelled.")


def _check_flags(flags: Namespace) -> None:
    if not flags.llm:
        for name in _LLM_FLAGS:
            require(getattr(flags, name) is None, f"--{name} is for an LLM. Name one with --llm.")
        require(flags.chat_template, "--chat_template is for an LLM. Name one with --llm.")
        check_port(flags.port or 0)
        return
    require(flags.host is None and flags.port is None, "--llm labels with no page: leave out --host and --port.")
    require(flags.max_calls is not None, "--llm needs --max_calls N: how many rows it is to label.")
    require(flags.max_calls > 0, "--max_calls must be 1 or more.")
    require(flags.concurrency is None or flags.concurrency > 0, "--concurrency must be 1 or more.")


def _label_names(text: str | None) -> list[str]:
    """Read --labels. Its brackets may be left out."""
    if text is not None and not text.lstrip().startswith("["):
        text = f"[{text}]"
    return _parse_yaml(text, "labels", list, "'[a, b]'") or []


def _with_sought_label(sought: str, names: list[str], *, has_others: bool) -> list[str]:
    """Return the labels with that of --find, and with one for the other rows unless there is some."""
    names = names or [sought]
    is_named = label_key(sought) in map(label_key, names)
    require(is_named, f"--find {sought!r} is not one of --labels.{suggestion(sought, names)}")
    return names if len(names) > 1 or has_others else [*names, _OTHER_LABEL]


def _parse_yaml(text: str | None, flag: str, kind: type, example: str) -> Any:
    """Read a flat list or mapping. Every value stays the text that was typed, even `no` or `01`."""
    if text is None:
        return None
    advice = f"--{flag} must be like {example}, with quotes around a name that has a comma, a colon or a bracket"
    try:
        value = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise TextpareError(f"{advice} ({first_line(error)}).") from error
    require(isinstance(value, kind), f"{advice}.")
    items = value.values() if isinstance(value, dict) else value
    require(all(isinstance(item, str) for item in items), f"{advice}.")
    return value


def _label_in_page(flags: Namespace, file: "LabelFile", screener: "Screener | None") -> list[str]:
    from textpare.labelling.advice import score_sentence
    from textpare.labelling.server import serve_page
    from textpare.labelling.session import Session

    def announce(url: str) -> None:
        print(f"Label at {url} and press Ctrl-C here when you are done. Each answer is saved at once.", flush=True)

    address = free_address(flags.host or _DEFAULT_HOST, _DEFAULT_PORT if flags.port is None else flags.port)
    session = Session(file, screener.progress(file.progress().labelled) if screener else None)
    serve_page(session, address, flags.backbone, _fit_command(flags, file), announce, screener)
    return [score_sentence(session.plan.curve)] if session.plan.curve else []


def _llm_labeller(flags: Namespace, file: "LabelFile", descriptions: dict[str, str] | None) -> "LLMLabeller":
    from textpare.in_context.llm.settings import LLMSettings
    from textpare.labelling.llm_labeller import LLMLabeller

    given = {name: getattr(flags, name) for name in ("answering", "chat_template", *_LLM_SETTINGS)}
    settings = LLMSettings(flags.llm, **{name: value for name, value in given.items() if value is not None})
    return LLMLabeller.of(file, settings, flags.max_calls, flags.instruction, descriptions)


def _label_with_llm(
    flags: Namespace, file: "LabelFile", descriptions: dict[str, str] | None, screener: "Screener | None"
) -> list[str]:
    from textpare.labelling.advice import score_sentence
    from textpare.labelling.learner import Learner
    from textpare.labelling.turns import is_disputed

    labeller = _llm_labeller(flags, file, descriptions)
    inform(labeller.plan())
    curve = labeller.run(screener or Learner(flags.backbone))
    usage = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in labeller.usage.items())
    lines = [f"{labeller.labelled_count:,} are model-labelled. A higher --max_calls adds more.", f"LLM: {usage}"]
    if curve:
        lines.append(score_sentence(curve))
    disputed_count = sum(map(is_disputed, file.answers.values()))
    if disputed_count:
        lines.append(
            f"The model disagrees with the LLM on {counted(disputed_count, 'chosen row')}. Without the LLM's flags, "
            "this command opens the page on those first."
        )
    return lines


def _fit_command(flags: Namespace, file: "LabelFile") -> str:
    from textpare.labelling.advice import fit_command

    paths = {"train": flags.output, "unlabelled": flags.input}
    return fit_command(program(), file, paths, {"model.backbone": flags.backbone})
