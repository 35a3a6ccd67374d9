"""Loggers that write what Lightning's do, for a fit that does not import it."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from textpare.storage import write_text


@dataclass(frozen=True)
class PlainCSVLogger:
    folder: Path
    rows: list[dict[str, float]] = field(default_factory=list)

    @classmethod
    def in_next_version(cls, logs: Path) -> "PlainCSVLogger":
        folders = (logs / f"version_{number}" for number in count())
        return cls(next(folder for folder in folders if not folder.exists()))

    def log_hyperparams(self, config: Mapping[str, Any]) -> None:
        write_text(self.folder / "hparams.yaml", yaml.safe_dump(dict(config), allow_unicode=True))

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.rows.append({**metrics, "step": len(self.rows) if step is None else step})

    def save(self) -> None:
        if not self.rows:
            return
        with (self.folder / "metrics.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, sorted({name for row in self.rows for name in row}))
            writer.writeheader()
            writer.writerows(self.rows)


@dataclass(frozen=True)
class PlainWandbLogger:
    experiment: Any  # the W&B run

    def log_hyperparams(self, config: Mapping[str, Any]) -> None:
        self.experiment.config.update(config, allow_val_change=True)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.experiment.log(dict(metrics) if step is None else {**metrics, "trainer/global_step": step})

    def save(self) -> None:
        """W&B saves as it goes."""
