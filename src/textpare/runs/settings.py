"""Which of a run's settings bear on what."""

from typing import Any

SOURCES = ("train", "validation", "test")
# How a run is watched or capped cannot change its result.
INCIDENTAL = {
    *("data.max_calls", "data.timeout", "trainer.logger", "trainer.enable_progress_bar"),
    *("trainer.enable_checkpointing", "trainer.log_every_n_steps"),
}
_FREE = {*SOURCES, "max_test_rows", "max_calls", "concurrency", "timeout", "base_url"}


def binding(config: dict[str, Any]) -> dict[str, Any]:
    """The settings that a checkpoint is bound to, by flag. The rest may change when a run resumes."""
    flat = {f"{part}.class_path": config[part]["class_path"] for part in ("model", "data")}
    for part in ("model", "data"):
        flat |= {f"{part}.{name}": value for name, value in config[part]["init_args"].items() if name not in _FREE}
    return flat | {"seed_everything": config["seed_everything"]}
