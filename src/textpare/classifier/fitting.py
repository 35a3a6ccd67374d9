"""What comes before and after the network's training: the teacher, the pared rows, and the blend."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from transformers import AutoConfig

from textpare.classifier.cascade import fit_threshold
from textpare.classifier.model import MinimizedClassifier, SecondStage
from textpare.classifier.stored_network import Logits
from textpare.context.annotation import Annotator
from textpare.context.evidence import Mode
from textpare.context.minimizer import Minimizer
from textpare.context.recipe import EVIDENCE, Recipe
from textpare.data.dataset import Dataset
from textpare.errors import require
from textpare.linear.blend import Blend, blended_loss
from textpare.linear.static import StaticVectors
from textpare.linear.teacher import CrossFit, Teacher
from textpare.linear.trainer import TeacherTrainer
from textpare.networks.encoder import embedding_table
from textpare.networks.pretrained import from_pretrained, load_tokenizer, position_limit, warn_of_unknown_tokens
from textpare.notices import inform, warn
from textpare.resources import Ledger
from textpare.runs.finished import Finished
from textpare.tasks.task import Task
from textpare.text.budget import Budget
from textpare.text.splitting import SplitTexts

_FEWEST_ROWS = 300
_ROWS_TO_STOP_BY = 100

Scorer = Callable[[list[list[int]]], np.ndarray]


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

    def __post_init__(self) -> None:
        require(
            self.cascade_loss is None or 0 <= self.cascade_loss <= 100,
            "--data.cascade_loss is in points, from 0 to 100, or null.",
        )
        require(self.network or self.blend, "Without --data.network and --data.blend there is no model left.")

    @property
    def cascades(self) -> bool:
        return self.network and self.blend and self.cascade_loss is not None


@dataclass
class Prepared:
    """A dataset with its fitted teacher and minimizer, and each split as the network reads it."""

    dataset: Dataset
    task: Task
    settings: Settings
    ledger: Ledger
    minimizer: Minimizer
    teacher: Teacher
    texts: dict[str, SplitTexts]
    pared: dict[str, list[str]] = field(default_factory=dict)
    ids: dict[str, list[list[int]]] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)

    def split(self, name: str) -> SplitTexts:
        if name not in self.texts:
            self.texts[name] = SplitTexts.of(self.dataset.texts(name))
        return self.texts[name]

    def pare(self, split: str, cross_fit: CrossFit | None = None) -> None:
        with self.ledger.phase("extraction"):
            self.pared[split] = self.minimizer.pare(self.split(split), cached=True, cross_fit=cross_fit)
        with self.ledger.phase("tokenization"):
            self.ids[split] = self.minimizer.budget.encode(self.pared[split])

    def targets(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's target, and whether training saw its label."""
        labels = self.dataset.labels_in(split)
        return self.task.targets(labels), self.task.knows(labels)


def check_dataset(dataset: Dataset, task: Task) -> None:
    columns = dataset.columns
    require(columns.image is None, "The rows are images, and this preset reads texts. Use --config icl.")
    require(
        task.labels,
        f"The labels are {task.noun}, and this preset trains a classifier. Use --config icl, or, if they are "
        "classes, pass --data.task classification.",
    )
    require(
        columns.pair is None,
        "The rows are pairs of texts, and this preset reads one text. Use --config icl, or join them with "
        f"--data.text_column {columns.text[0]},{columns.pair}.",
    )


def token_budget(backbone: str, recipe: Recipe, max_tokens: int | None, texts: list[str]) -> Budget:
    tokenizer, limit = load_tokenizer(backbone), position_limit(from_pretrained(AutoConfig, backbone))
    max_tokens = recipe.default_tokens(limit) if max_tokens is None else max_tokens
    require(max_tokens <= (limit or max_tokens), f"{backbone} reads at most {limit} tokens: lower --data.max_tokens.")
    warn_of_unknown_tokens(tokenizer, texts, backbone)
    return Budget(tokenizer.backend_tokenizer, max_tokens)


def prepare(dataset: Dataset, task: Task, settings: Settings, backbone: str, ledger: Ledger) -> Prepared:
    texts, selects = dataset.texts("train"), settings.network and EVIDENCE in settings.recipe.features
    with ledger.phase("loading"):
        budget = token_budget(backbone, settings.recipe, settings.max_tokens, texts)
        table = embedding_table(backbone) if settings.blend and settings.static_vectors else None
    minimizer = Minimizer(settings.recipe, budget, settings.share_budget, Annotator(settings.spacy_pipeline))
    with ledger.phase("teacher"):
        inform("Fitting the linear baseline.")
        static = None if table is None else StaticVectors.of_table(table, budget.tokenizer)
        trainer = TeacherTrainer(texts, task.targets(dataset.labels_in("train")), task, static)
        teacher = trainer.teacher() if selects or settings.blend else trainer.baseline()
        cross_fit = minimizer.fit_evidence(trainer, teacher, settings.evidence_mode) if selects else None
    prepared = Prepared(dataset, task, settings, ledger, minimizer, teacher, {"train": trainer.texts})
    prepared.metrics = {f"teacher/{name}": weight for name, weight in teacher.mix.weights.items()}
    if settings.network:
        with ledger.phase("extraction"):
            minimizer.fit(texts)
        prepared.pare("train", cross_fit)
        prepared.pare("validation")
        prepared.metrics |= _report_paring(prepared, texts)
    del prepared.texts["train"]
    return prepared


def held_out_loss(prepared: Prepared, logits: Scorer, share: float) -> float:
    """The loss that the model would have if it were finished now, on this share of the validation rows."""
    return blended_loss(*_held_out(prepared, logits, share), prepared.task)


def is_needless(prepared: Prepared, logits: Scorer) -> bool:
    """Whether leaving every row with the first stage would now cost no more than half of what the cascade may lose."""
    if len(prepared.dataset.validation) < _ROWS_TO_STOP_BY:
        return False
    (scores, targets), task = _held_out(prepared, logits, 1 / 3), prepared.task
    full = Blend.fit(scores, targets, task).scores(scores)
    return 100 * task.regrets(scores["teacher"], full).mean() <= (prepared.settings.cascade_loss or 0) / 2


def finish(prepared: Prepared, network: Logits | None, *, calibrate: bool) -> Finished[MinimizedClassifier]:
    """Fit the blend and the cascade on the validation rows. Only then may the teacher learn from them."""
    dataset, task, settings = prepared.dataset, prepared.task, prepared.settings
    model, read = MinimizedClassifier(task, prepared.teacher), None
    with prepared.ledger.phase("calibration"):
        scores = prepared.teacher.scores(texts := prepared.split("validation"))
        if network:
            read = prepared.pared["validation"], _checked_logits(prepared, network)
            model.second = _second_stage(prepared, network, scores | {"network": read[1]}, calibrate=calibrate)
        predictions = model.compared(texts, scores, read)
    known = prepared.targets("validation")[1]
    refitted = settings.blend and settings.refit and bool(known.any())
    if refitted:
        rows = dataset.train + [dataset.validation[at] for at in np.flatnonzero(known)]
        with prepared.ledger.phase("teacher"):
            targets = task.targets([row.label for row in rows])
            trainer = TeacherTrainer([row.text for row in rows], targets, task, model.teacher.static)
            model.teacher = prepared.minimizer.teacher = trainer.teacher(model.teacher.mix)
    weights = {f"blend/{name}": weight for name, weight in model.second.blend.weights.items()} if model.second else {}
    return Finished("classifier", model, dataset.validation, predictions, refitted, weights | prepared.metrics)


def _held_out(prepared: Prepared, logits: Scorer, share: float) -> tuple[dict[str, np.ndarray], np.ndarray]:
    targets, known = prepared.targets("validation")
    rows = np.random.default_rng(0).permutation(np.flatnonzero(known))[: max(_FEWEST_ROWS, round(share * known.sum()))]
    with prepared.ledger.phase("validation"):
        scores = {"network": logits([prepared.ids["validation"][row] for row in rows])}
        if prepared.settings.blend:
            scores["teacher"] = prepared.teacher.scores(prepared.split("validation").take(rows))["teacher"]
    return scores, targets[rows]


def _checked_logits(prepared: Prepared, network: Logits) -> np.ndarray:
    logits = network.logits(prepared.ids["validation"])
    require(
        np.isfinite(logits).all() and np.isfinite(network.logits(prepared.ids["train"][:8])).all(),
        "Training diverged: the network's outputs are not numbers. Lower --model.learning_rate or, in half "
        "precision, pass --trainer.precision 32-true; and name another --run.",
    )
    return logits


def _second_stage(
    prepared: Prepared, network: Logits, scores: dict[str, np.ndarray], *, calibrate: bool
) -> SecondStage:
    (targets, known), task, settings = prepared.targets("validation"), prepared.task, prepared.settings
    blend, threshold = Blend({"network": 1.0}), None
    if settings.blend or calibrate:
        members = ["network", "teacher"] if settings.blend else ["network"]
        blend = Blend.fit({name: scores[name][known] for name in members}, targets[known], task)
    if settings.cascades and known.any():
        threshold = fit_threshold(scores["teacher"], blend.scores(scores), task, settings.cascade_loss or 0.0)
        threshold = threshold if blend.weights["network"] else 0.0
    return SecondStage(prepared.minimizer, network, blend, threshold)


def _report_paring(prepared: Prepared, texts: list[str]) -> dict[str, float]:
    minimizer = prepared.minimizer
    before, after = (
        sum(len(text.encode(errors="replace")) for text in rows) for rows in (texts, prepared.pared["train"])
    )
    tokens, fallbacks = sum(map(len, prepared.ids["train"])) / len(texts), minimizer.counts["fallbacks"]
    mode = f" ({minimizer.evidence_mode})" if EVIDENCE in minimizer.recipe.features else ""
    inform(f"Pared with {minimizer.recipe}{mode}: {tokens:.0f} tokens a row, {after / before:.0%} of the size.")
    if fallbacks:
        warn(f"{fallbacks:,} texts had none of the recipe's features, and fell back to their leading tokens.")
    return {
        "data/bytes": before,
        "data/pared_bytes": after,
        "data/mean_tokens": tokens,
        "data/fallback_rows": fallbacks,
        "data/cached_extraction_s": minimizer.annotator.saved_seconds,
    }
