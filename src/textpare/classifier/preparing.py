"""What comes before the network's training: the teacher, and the minimized rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from transformers import AutoConfig

from textpare.classifier.model import shown
from textpare.context.annotation import Annotator
from textpare.context.evidence import Mode
from textpare.context.minimizer import Minimizer
from textpare.context.recipe import EVIDENCE, Recipe
from textpare.data.dataset import Dataset
from textpare.data.example import Example
from textpare.data.label_values import label_texts, named_label
from textpare.errors import require
from textpare.linear.ensemble import CrossFit, LinearEnsemble
from textpare.linear.features import Batch
from textpare.linear.learning_curve import learning_curve
from textpare.linear.static import StaticVectors
from textpare.linear.trainer import LinearTrainer
from textpare.networks.encoder import embedding_table
from textpare.networks.pretrained import from_pretrained, load_tokenizer, position_limit, warn_of_unknown_tokens
from textpare.notices import inform, warn
from textpare.resources import ResourceTracker
from textpare.tasks.kinds import task_of
from textpare.tasks.task import Task
from textpare.text.budget import Budget

_NAMES_HELP_BELOW = 15  # rows a label


@dataclass(frozen=True)
class Settings:
    """The `--data` flags that shape the model. `MinimizedData` describes them."""

    recipe: Recipe
    max_tokens: int | None
    share_budget: bool
    evidence_mode: Mode | None
    blend: bool
    refit: bool
    spacy_pipeline: str
    network: bool
    static_vectors: bool
    cascade_loss: float | None
    stop_early: bool
    descriptions: dict[Any, str] | None

    def __post_init__(self) -> None:
        require(
            self.cascade_loss is None or 0 <= self.cascade_loss <= 100,
            "--data.cascade_loss is in points, from 0 to 100, or null.",
        )
        require(self.network or self.blend, "Without --data.network and --data.blend there is no model left.")

    @property
    def cascades(self) -> bool:
        return self.network and self.blend and self.cascade_loss is not None


@dataclass(frozen=True)
class Folded:
    """Some training rows, their folds, and the scores of teachers that did not see them."""

    places: np.ndarray
    folds: np.ndarray
    scores: dict[str, np.ndarray]


@dataclass
class Prepared:
    """A dataset with its fitted teacher and minimizer, and each split as the network reads it. The training rows end
    in `names`, which say what the labels are called. `frozen` has their vectors, where the probe saw them all;
    `seen` has the places of those that training read last, and their vectors then."""

    dataset: Dataset
    task: Task
    settings: Settings
    tracker: ResourceTracker
    minimizer: Minimizer
    teacher: LinearEnsemble
    names: list[Example]
    folded: Folded | None
    frozen: np.ndarray | None = None
    seen: tuple[np.ndarray, np.ndarray] | None = None
    minimized: dict[str, list[str]] = field(default_factory=dict)
    ids: dict[str, list[list[int]]] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)

    def rows(self, split: str) -> list[Example]:
        return [*getattr(self.dataset, split), *(self.names if split == "train" else ())]

    def minimize(self, split: str, batch: Batch | None = None, cross_fit: CrossFit | None = None) -> None:
        with self.tracker.phase("extraction"):
            minimized = self.minimizer.minimize_rows(
                batch or Batch.of(self.rows(split)), cached=True, cross_fit=cross_fit
            )
        with self.tracker.phase("tokenization"):
            self.minimized[split], self.ids[split] = (
                list(map(shown, minimized)),
                self.minimizer.budget.encode(minimized),
            )

    def targets(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's target, and whether training saw its label."""
        labels = [row.label for row in self.rows(split)]
        return self.task.targets(labels), self.task.knows(labels)


def check_dataset(dataset: Dataset, settings: Settings) -> None:
    require(dataset.columns.image is None, "The rows are images, and this preset reads texts. Use --config icl.")
    task = task_of(dataset)
    require(
        task.width,
        f"The labels are {task.noun}, and this preset trains a classifier. Use --config icl; or, if "
        f"{dataset.columns.label!r} is the wrong column, --data.label_column; or, if they are classes, --data.task "
        "classification.",
    )
    require(
        not settings.descriptions or (task.labels and not dataset.columns.pair),
        "--data.descriptions is for the classes or tags of single texts. For pairs, --config icl reads it.",
    )
    _name_rows(dataset, task, settings)


def token_budget(backbone: str, recipe: Recipe, max_tokens: int | None, dataset: Dataset) -> Budget:
    tokenizer, limit = load_tokenizer(backbone), position_limit(from_pretrained(AutoConfig, backbone))
    sides = 2 if dataset.columns.pair else 1
    max_tokens = min(sides * recipe.default_tokens(limit), limit or 512) if max_tokens is None else max_tokens
    require(max_tokens <= (limit or max_tokens), f"{backbone} reads at most {limit} tokens: lower --data.max_tokens.")
    warn_of_unknown_tokens(tokenizer, dataset.texts("train"), backbone)
    budget = Budget(tokenizer.backend_tokenizer, max_tokens)
    if sides > 1:
        require(
            budget.separator is not None, f"The tokenizer of {backbone} has no form for pairs. Use another backbone."
        )
        require(
            budget.room_for(sides) >= 4, f"{max_tokens} tokens leave no room for two texts: raise --data.max_tokens."
        )
    return budget


def prepare(dataset: Dataset, settings: Settings, backbone: str, tracker: ResourceTracker) -> Prepared:
    task, selects = task_of(dataset), settings.network and EVIDENCE in settings.recipe.features
    with tracker.phase("loading"):
        budget = token_budget(backbone, settings.recipe, settings.max_tokens, dataset)
        table = embedding_table(backbone) if settings.blend and settings.static_vectors else None
    minimizer = Minimizer(settings.recipe, budget, settings.share_budget, Annotator(settings.spacy_pipeline))
    with tracker.phase("teacher"):
        inform("Fitting the linear baseline.")
        rows = dataset.train + (names := _name_rows(dataset, task, settings))
        static = None if table is None else StaticVectors.of_table(table, budget.tokenizer)
        trainer = LinearTrainer(Batch.of(rows), task.targets([row.label for row in rows]), task, static, len(names))
        teacher = trainer.teacher() if selects or settings.blend else trainer.baseline()
        cross_fit = minimizer.fit_evidence(trainer, teacher, settings.evidence_mode) if selects else None
        folded = Folded(trainer.held_rows, trainer.folds, trainer.held_out_scores(teacher)) if settings.blend else None
        curve = learning_curve(trainer, teacher) if settings.blend else {}
    prepared = Prepared(dataset, task, settings, tracker, minimizer, teacher, names, folded)
    prepared.metrics = {f"teacher/{name}": weight for name, weight in teacher.mix.weights.items()} | curve
    if settings.network:
        with tracker.phase("extraction"):
            minimizer.fit(trainer.batch.texts.raw)
        prepared.minimize("train", trainer.batch, cross_fit)
        prepared.minimize("validation")
        prepared.metrics |= _report_minimizing(prepared, trainer.batch.whole)
    return prepared


def _name_rows(dataset: Dataset, task: Task, settings: Settings) -> list[Example]:
    """Where a label has few rows its name is as good as one more, and a description always is."""
    described = {
        named_label(key, task.labels, "descriptions"): text for key, text in (settings.descriptions or {}).items()
    }
    few = settings.blend and not dataset.columns.pair and len(dataset.train) < _NAMES_HELP_BELOW * len(task.labels)
    return [Example(text, task.label_for(name)) for name, text in label_texts(task.labels if few else (), described)]


def _report_minimizing(prepared: Prepared, texts: list[str]) -> dict[str, float]:
    minimizer = prepared.minimizer
    before, after = (
        sum(len(text.encode(errors="replace")) for text in rows) for rows in (texts, prepared.minimized["train"])
    )
    tokens, fallbacks = sum(map(len, prepared.ids["train"])) / len(texts), minimizer.counts["fallbacks"]
    mode = f" ({minimizer.evidence_mode})" if EVIDENCE in minimizer.recipe.features else ""
    inform(f"Minimized with {minimizer.recipe}{mode}: {tokens:.0f} tokens a row, {after / before:.0%} of the size.")
    if fallbacks:
        warn(f"{fallbacks:,} texts had none of the recipe's features, and fell back to their leading tokens.")
    return {
        "data/bytes": before,
        "data/pared_bytes": after,
        "data/mean_tokens": tokens,
        "data/fallback_rows": fallbacks,
        "data/cached_extraction_s": minimizer.annotator.saved_seconds,
    }
