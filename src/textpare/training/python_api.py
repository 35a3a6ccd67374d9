"""`textpare.fit`: the `fit` command as a Python function, which also takes rows in memory."""

import json
import logging
import os
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textpare.data.formats.frames import frame_table, texts_as_frame
from textpare.data.formats.table import Table
from textpare.errors import TextpareError, os_errors, require
from textpare.notices import WARNING, inform, progress, quiet_libraries, showing, warn
from textpare.reporting.summary import score_lines
from textpare.tasks.predictor import Predictor

if TYPE_CHECKING:
    from textpare.training.run_steps import FinishedRun

Config = str | Path | Sequence[str | Path] | None

_ONE_FIT_AT_A_TIME = threading.RLock()  # fits share the process's random generators, environment and loggers


def fit(
    train: Any = None,
    *,
    config: Config = None,
    run: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    validation: Any = None,
    test: Any = None,
    unlabelled: Any = None,
) -> Predictor:
    """Train as `textpare fit` does, and return the model, whose `metrics` are the run's. Threads take turns.

    Args:
        train: A pandas or Polars frame, an Arrow table, a Hugging Face dataset, a list of dicts, or what
            `--data.train` takes. A preset such as `quickstart` names its own.
        config: A preset or a YAML file, or several to stack. Default: `classifier` or, with `data.from_run`, that
            run's settings.
        run: The run folder. Default: a new one under runs/.
        overrides: The command's flags without their dashes, as in `{"model.backbone": "roberta-base"}`.
        validation: The validation rows, in any of those forms. Default: drawn from `train`.
        test: The same for the test rows.
        unlabelled: A pile of texts without labels to learn from, in any of those forms or as a list of texts.
    """
    sources = {"train": train, "validation": validation, "test": test, "unlabelled": texts_as_frame(unlabelled)}
    with _ONE_FIT_AT_A_TIME, showing(logging.INFO):
        return fit_rows(sources, config, run, overrides or {})


def fit_rows(
    sources: dict[str, Any], config: Config, run: str | Path | None, overrides: Mapping[str, Any]
) -> Predictor:
    """Do the work of `fit`. `sources` has each split's rows, or their path, or None."""
    sources = _by_split(sources)
    tables = {}
    source_flags = {}
    for split, rows in sources.items():
        if isinstance(rows, str | os.PathLike):
            source_flags[f"data.{split}"] = os.fspath(rows)
        else:
            tables[split] = frame_table(rows, f"`{split}`")
            source_flags[f"data.{split}"] = "frame"  # a name for the run's folder
    flags = [_flag(key, value) for key, value in _checked_overrides({**overrides, **source_flags})]
    configs = [config] if isinstance(config, str | os.PathLike) else config or []
    config_names = [os.fspath(name) for name in configs]

    with _ONE_FIT_AT_A_TIME, _restoring_environment(), os_errors():
        from textpare.training.linear_fit import LinearFit

        linear_fit = LinearFit.parse(config_names, flags, run)
        fitted = linear_fit.run(tables) if linear_fit else _fit_under_lightning(config_names, flags, tables, run)
    notes = []
    for note in fitted.notes:
        if note.startswith(WARNING):  # which the estimators show too
            warn(note)
        else:
            notes.append(note)
    inform("\n".join([*notes, *score_lines(fitted.model.metrics)]))
    return fitted.model


def _fit_under_lightning(
    config_names: list[str], flags: list[str], tables: Mapping[str, Table], run: str | Path | None
) -> "FinishedRun":
    """Leave the caller's random generators and warning filters as they were.

    The libraries are imported first, since they add warning filters of their own that must stay.
    """
    from lightning.pytorch.utilities.seed import isolate_rng

    from textpare.training.fit import run_fit
    from textpare.training.lightning_cli import TextpareCLI

    with warnings.catch_warnings(), isolate_rng(include_cuda=False):
        warnings.simplefilter("ignore", FutureWarning)
        cli = TextpareCLI("fit", config_names, flags, tables)
        _check_one_process(cli.trainer_settings)
        fitted = run_fit(cli, run)
    assert fitted is not None
    return fitted


def _by_split(sources: dict[str, Any]) -> dict[str, Any]:
    """Return the splits that are given. A Hugging Face `DatasetDict` as `train` brings its own."""
    given = {split: rows for split, rows in sources.items() if rows is not None}
    train = sources["train"]
    is_dataset_dict = isinstance(train, Mapping) and hasattr(train, "cast_column") and "train" in train
    if not is_dataset_dict:
        return given
    brought = {split: train[split] for split in sources if split in train}
    return brought | given | {"train": train["train"]}


def _checked_overrides(overrides: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each flag's name and value. A class comes before its arguments, which choosing it would reset."""
    for key, value in sorted(overrides.items(), key=lambda item: "." in item[0]):
        key = key.lstrip("-")
        require(
            key.partition(".")[0] in ("data", "model", "trainer", "seed_everything") and not key.endswith(".help"),
            f"There is no setting {key!r}. An override is seed_everything, or begins with data., model. or trainer.",
        )
        yield key, value


def _flag(key: str, value: Any) -> str:
    """Return an override as the command line would spell it."""

    def as_json_value(item: Any) -> Any:
        if isinstance(item, type):
            return f"{item.__module__}.{item.__qualname__}"
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if hasattr(item, "tolist"):
            return item.tolist()
        raise TextpareError(
            f"The override {key} holds a {type(item).__name__}, which a run's config cannot. Give its class, or "
            "{'class_path': …, 'init_args': {…}}."
        )

    value = json.loads(json.dumps(value, default=as_json_value))
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"--{key}={text}"


def _check_one_process(settings: Mapping[str, Any]) -> None:
    devices = settings["devices"]
    is_one_device = len(devices) == 1 if isinstance(devices, list) else str(devices) == "1"
    require(
        is_one_device and settings["num_nodes"] == 1 and settings["strategy"] == "auto",
        "Several devices need several processes, each of which would run your program again. Leave trainer.devices "
        "at 1, or use the command: textpare fit.",
    )


@contextmanager
def _restoring_environment() -> Iterator[None]:
    """Quiet the libraries within the block, and leave the caller's environment as it was."""
    environment = dict(os.environ)
    try:
        quiet_libraries()
        progress(None, "").close()  # tqdm's import, before a library's own import of it warns
        yield
    finally:
        for name in set(os.environ) - set(environment):
            del os.environ[name]
        os.environ.update(environment)
