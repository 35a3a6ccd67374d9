"""Which of a run's settings can change its result, and which its checkpoint is bound to."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textpare.presets import DEFAULT_SHARE

DEFAULT_SEED = 42
SOURCES = ("train", "validation", "test", "unlabelled")
# The flags that only monitor or limit a run, and cannot change its result.
INCIDENTAL = {
    "data.max_calls",
    "data.timeout",
    "trainer.logger",
    "trainer.enable_progress_bar",
    "trainer.enable_checkpointing",
    "trainer.log_every_n_steps",
}
# The arguments of the data and the model that may differ when a run resumes. The rows are compared by their hash.
_FREE_ON_RESUMING = {*SOURCES, "max_test_rows", "max_calls", "concurrency", "timeout", "base_url"}
_PATH_FLAGS = {*SOURCES, "from_run", "backbone", "embedder", "llm", "spacy_pipeline"}
_SHARE_FLAGS = ("data.validation_share", "data.test_share")


def binding(config: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that a checkpoint is bound to, by flag. The rest may change when a run resumes."""
    settings = {f"{part}.class_path": config[part]["class_path"] for part in ("model", "data")}
    for part in ("model", "data"):
        for name, value in config[part]["init_args"].items():
            if name not in _FREE_ON_RESUMING:
                settings[f"{part}.{name}"] = value
    # A checkpoint stores a share that was not given as `DEFAULT_SHARE`. Where giving that value would draw other rows,
    # the checkpoint's hash of the rows catches the difference.
    for flag in _SHARE_FLAGS:
        if flag in settings and settings[flag] is None:
            settings[flag] = DEFAULT_SHARE
    settings["seed_everything"] = config["seed_everything"]
    return settings


def absolute_paths(flags: Mapping[str, Any]) -> dict[str, str]:
    """Return an absolute path for each of these flags that names a file or a folder on this machine."""
    paths = {}
    for name in _PATH_FLAGS & flags.keys():
        is_on_server = name == "llm" and flags.get("base_url")
        if flags[name] and not is_on_server:
            path = Path(flags[name]).expanduser()
            if path.exists():
                paths[name] = str(path.resolve())
    return paths
