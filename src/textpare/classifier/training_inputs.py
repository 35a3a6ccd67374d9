"""The first step of a fit, before the network trains: fitting the linear model, and minimizing the rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from textpare.cascade.blend import Scores, take_rows
from textpare.cascade.column_join import COLUMNS_ALONE, ColumnJoin
from textpare.cascade.model import as_one_text
from textpare.cascade.out_of_fold import FOLDS
from textpare.classifier.earlier_network import EarlierNetwork, rows_to_train_on
from textpare.classifier.self_training import PileTrial, try_pile
from textpare.classifier.settings import Settings, prediction_budget, token_budget
from textpare.context.annotation import Annotator
from textpare.context.minimizer import Minimizer
from textpare.data.batch import Batch
from textpare.data.dataset import Dataset
from textpare.data.example import Example
from textpare.data.label_values import label_texts
from textpare.data.row_weights import weights_of
from textpare.linear.columns.suspects import suspect_column_warnings
from textpare.linear.columns.trainer import ColumnTrainer, TrainedColumns
from textpare.linear.ensemble import LINEAR_MODEL, LinearEnsemble
from textpare.linear.features import CHARACTERS
from textpare.linear.learning_curve import learning_curve
from textpare.linear.members import least_character_gain
from textpare.linear.static import StaticVectors
from textpare.linear.teaching import TaughtPile
from textpare.linear.trainer import CrossFit, LinearTrainer
from textpare.networks.pretrained import warn_of_unknown_tokens
from textpare.networks.token_table import load_token_table
from textpare.notices import inform, warn
from textpare.resources import ResourceTracker
from textpare.tasks.kinds import task_of
from textpare.tasks.task import Task

_NAMES_HELP_BELOW = 15  # rows a label; with fewer, a label's name is as good as one more row


@dataclass(frozen=True)
class MinimizedRows:
    """Rows as the network reads them: each one's minimized text, and its token ids."""

    texts: list[str]
    token_ids: list[list[int]]

    @classmethod
    def of(
        cls, batch: Batch, minimizer: Minimizer, tracker: ResourceTracker, cross_fit: CrossFit | None = None
    ) -> "MinimizedRows":
        with tracker.phase("extraction"):
            minimized = minimizer.minimize_rows(batch, cached=True, cross_fit=cross_fit)
        with tracker.phase("tokenization"):
            return cls([as_one_text(texts) for texts in minimized], minimizer.budget.encode(minimized))


@dataclass(frozen=True)
class NetworkInputs:
    """The rows as training reads them, with their `minimizer`. The trained network may have a larger budget."""

    minimizer: Minimizer
    train: MinimizedRows
    validation: MinimizedRows
    prediction_minimizer: Minimizer
    validation_to_predict: MinimizedRows


@dataclass(frozen=True)
class CrossValidation:
    """The linear model's scores of some training rows, each from a fit on the other folds.

    Attributes:
        folds: The fold of every training row.
        rows: The indices of those that were scored.
        scores: Their scores, named as `LinearEnsemble.scores` names them.
        fair_count: How many of them are fair to score on. Those come first.
        targets_without: By fold, every training row's target for a fit that holds that fold out.
    """

    folds: np.ndarray
    rows: np.ndarray
    scores: dict[str, np.ndarray]
    fair_count: int
    targets_without: dict[int, np.ndarray]

    @classmethod
    def of(cls, trainer: LinearTrainer, scores: Scores, row_count: int) -> "CrossValidation":
        """The training rows are the trainer's first `row_count`, and `scores` are of its `scored_rows`."""
        fair_first = np.argsort(~trainer.is_fair, kind="stable")
        return cls(
            folds=trainer.folds[:row_count],
            rows=trainer.scored_rows[fair_first],
            scores=take_rows(scores, fair_first),
            fair_count=int(trainer.is_fair.sum()),
            targets_without={fold: trainer.targets_for(trainer.folds != fold)[:row_count] for fold in range(FOLDS)},
        )


@dataclass(frozen=True, kw_only=True)
class TrainingInputs:
    """All that the network's training and the rest of the fit start from.

    Attributes:
        labelled: The training rows, followed by any rows that are only a label's name or description.
        pile: The unlabelled rows with their made-up labels, if the linear model learned from them.
        train: What the network trains on: `labelled`, and the pile too if the labels are few. In an update it is
            the new rows, followed by a sample of the old.
        earlier: In an update, the network to go on training.
        new_row_count: How many of the rows of `train` that network has not learned from.
        validation: The validation rows.
        linear_model: Without a blend or evidence it is only the TF-IDF baseline.
        validation_scores: Its scores of the validation rows.
        cross_validation: Its scores of training rows that it did not see. Without a blend there are none.
        columns: The column model, if there are feature columns. Its scores are among those two.
        column_join: How its scores are added to the text's.
        network: None for the preset `fast`.
        metrics: What this step adds to metrics.json.
        notes: What it adds to the summary.
    """

    dataset: Dataset
    task: Task
    settings: Settings
    labelled: Batch
    pile: TaughtPile | None
    train: Batch
    earlier: EarlierNetwork | None
    new_row_count: int
    validation: Batch
    linear_model: LinearEnsemble
    validation_scores: dict[str, np.ndarray]
    cross_validation: CrossValidation | None
    columns: TrainedColumns | None
    column_join: ColumnJoin | None
    network: NetworkInputs | None
    metrics: dict[str, float]
    notes: list[str]

    @cached_property
    def train_targets(self) -> np.ndarray:
        return self.task.targets(self.train.labels)

    @cached_property
    def train_weights(self) -> np.ndarray | None:
        return weights_of(self.train)

    @property
    def for_network(self) -> NetworkInputs:
        """`network`, for code that runs only where there is one."""
        assert self.network is not None
        return self.network


def prepare(
    dataset: Dataset, settings: Settings, backbone: str, tracker: ResourceTracker, earlier: EarlierNetwork | None = None
) -> TrainingInputs:
    task = task_of(dataset)
    if settings.blend:
        task = task.for_imbalance(dataset.labels_in("train"), balanced=settings.balanced)
    with tracker.phase("loading"):
        minimizer = _unfitted_minimizer(dataset, settings, backbone) if settings.network else None
        table = load_token_table(backbone) if settings.blend and settings.static_vectors else None
        reader = minimizer.budget if minimizer else table
        if reader:
            warn_of_unknown_tokens(reader.tokenizer, dataset.texts("train"), backbone, "--model.backbone")

    with tracker.phase("teacher"):
        inform("Fitting the linear model.")
        name_rows = _name_rows(dataset, task, settings)
        labelled = Batch.of(dataset.train + name_rows)
        validation = Batch.of(dataset.validation)
        static = StaticVectors.of_table(table.embeddings, table.tokenizer) if table else None
        character_gain = _character_gain(labelled, task, settings)
        trainer = LinearTrainer(labelled, task, static, unscored_rows=len(name_rows), character_gain=character_gain)
        linear_model = trainer.fit_ensemble() if settings.blend or settings.selects_evidence else trainer.fit_baseline()
        metrics = learning_curve(trainer, linear_model) if settings.blend and not dataset.new_keys else {}

    trial = PileTrial()
    if settings.has_pile:
        trial = try_pile(dataset.unlabelled, trainer, linear_model, static, backbone, tracker)
        metrics |= trial.metrics
    pile = None
    if trial.student:
        trainer, linear_model = trial.student
        pile = trainer.pile
    # With many labels, a fine-tuned network outgrows the teacher, and its made-up labels would hold the network back.
    train = trainer.batch if dataset.few_labels else labelled

    with tracker.phase("teacher"):
        validation_scores = linear_model.scores(validation)
        metrics |= {f"teacher/{name}": weight for name, weight in linear_model.blend.weights.items()}

        cross_fit = None
        if minimizer and settings.selects_evidence:
            mode = settings.evidence_mode or (earlier.evidence_mode if earlier else None)
            minimizer, cross_fit = minimizer.with_evidence(trainer, linear_model, mode)
        fold_scores = trainer.out_of_fold_scores(linear_model) if settings.blend else {}

    notes = trial.notes + _character_notes(linear_model)
    columns = None
    column_join = None
    if dataset.feature_kinds:
        with tracker.phase("columns"):
            columns, column_join = _fit_columns(dataset, task, trainer, fold_scores[LINEAR_MODEL])
            fold_scores[COLUMNS_ALONE] = columns.out_of_fold_scores
            validation_scores[COLUMNS_ALONE] = columns.model.scores(validation)
            notes += suspect_column_warnings(columns.model.encoder, dataset.train, task)
    cross_validation = CrossValidation.of(trainer, fold_scores, len(train)) if settings.blend else None

    network = None
    new_row_count = len(train)
    if minimizer:
        with tracker.phase("extraction"):
            minimizer = minimizer.fitted(train.texts.raw)
        if earlier:
            indices, new_row_count = rows_to_train_on(train, dataset.new_keys, task.width)
            train = train.take(indices)
        network = _network_inputs(minimizer, train, cross_fit, validation, tracker)
        metrics |= _report_sizes(train, network, settings)
        if settings.predict_tokens:
            longer = replace(minimizer, budget=prediction_budget(backbone, minimizer.budget, settings.predict_tokens))
            longer_validation = MinimizedRows.of(validation, longer, tracker)
            network = replace(network, prediction_minimizer=longer, validation_to_predict=longer_validation)

    return TrainingInputs(
        dataset=dataset,
        task=task,
        settings=settings,
        labelled=labelled,
        pile=pile,
        train=train,
        earlier=earlier,
        new_row_count=new_row_count,
        validation=validation,
        linear_model=linear_model,
        validation_scores=validation_scores,
        cross_validation=cross_validation,
        columns=columns,
        column_join=column_join,
        network=network,
        metrics=metrics,
        notes=notes,
    )


def _network_inputs(
    minimizer: Minimizer, train: Batch, cross_fit: CrossFit | None, validation: Batch, tracker: ResourceTracker
) -> NetworkInputs:
    """Return the inputs of a network that predicts with the budget that it trains with."""
    minimized_train = MinimizedRows.of(train, minimizer, tracker, cross_fit)
    minimized_validation = MinimizedRows.of(validation, minimizer, tracker)
    return NetworkInputs(
        minimizer=minimizer,
        train=minimized_train,
        validation=minimized_validation,
        prediction_minimizer=minimizer,
        validation_to_predict=minimized_validation,
    )


def _fit_columns(
    dataset: Dataset, task: Task, trainer: LinearTrainer, text_scores: np.ndarray
) -> tuple[TrainedColumns, ColumnJoin]:
    """Fit the column model on the linear model's folds, whose out-of-fold scores are `text_scores`."""
    inform("Fitting the feature columns.")
    folds = trainer.folds[: len(dataset.train)]
    columns = ColumnTrainer(dataset.train, dataset.feature_kinds, task).fit(folds, trainer.scored_rows)
    targets, _, weights = trainer.truth
    return columns, ColumnJoin(columns.prior).fitted(text_scores, columns.out_of_fold_scores, targets, task, weights)


def _unfitted_minimizer(dataset: Dataset, settings: Settings, backbone: str) -> Minimizer:
    budget = token_budget(backbone, settings.recipe, settings.max_tokens, dataset)
    return Minimizer(settings.recipe, budget, settings.share_budget, Annotator(settings.spacy_pipeline))


def _character_gain(labelled: Batch, task: Task, settings: Settings) -> float | None:
    if settings.character_ngrams is False or not settings.blend:
        return None
    is_asked_for = bool(settings.character_ngrams)
    return least_character_gain(labelled.texts, task, is_asked_for=is_asked_for, is_for_speed=not settings.network)


def _character_notes(linear_model: LinearEnsemble) -> list[str]:
    notes = []
    if CHARACTERS in linear_model.mixed_weights:
        notes.append("The linear model reads character n-grams too. --data.character_ngrams false makes it faster.")
    if linear_model.has_character_baseline:
        notes.append("The TF-IDF baseline reads character n-grams, which do better here than words.")
    return notes


def _name_rows(dataset: Dataset, task: Task, settings: Settings) -> list[Example]:
    """Return a training row for each label's description and, where the labels have few rows, for each one's name."""
    has_few_rows = len(dataset.train) < _NAMES_HELP_BELOW * len(task.labels)
    named = task.labels if has_few_rows and settings.blend and not dataset.columns.pair else ()
    texts = label_texts(named, settings.descriptions_by_label(task))
    return [Example(text, task.label_for(name)) for name, text in texts]


def _report_sizes(train: Batch, network: NetworkInputs, settings: Settings) -> dict[str, float]:
    """Say what minimizing made of the training rows, and return that as the metrics `data/…`."""
    minimizer = network.minimizer
    bytes_before = sum(len(row.whole.encode(errors="replace")) for row in train)
    bytes_after = sum(len(text.encode(errors="replace")) for text in network.train.texts)
    mean_tokens = sum(map(len, network.train.token_ids)) / len(train)
    fallbacks = minimizer.counts["fallbacks"]

    mode = f" ({minimizer.evidence_mode})" if settings.selects_evidence else ""
    inform(
        f"Minimized with {minimizer.recipe}{mode}: {mean_tokens:.0f} tokens a row, {bytes_after / bytes_before:.0%} of "
        "the size."
    )
    if fallbacks:
        warn(f"{fallbacks:,} texts had none of the recipe's features, and fell back to their leading tokens.")
    return {
        "data/bytes": bytes_before,
        "data/pared_bytes": bytes_after,
        "data/mean_tokens": mean_tokens,
        "data/fallback_rows": fallbacks,
        "data/cached_extraction_s": minimizer.annotator.saved_seconds,
    }
