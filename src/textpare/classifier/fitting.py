"""The last step of a classifier's fit, once the network is trained: its cascade, and what goes with that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textpare.cascade.blend import Blend
from textpare.cascade.cascade import Cascade
from textpare.cascade.column_join import TEXT_ALONE
from textpare.cascade.fitting import StageCandidate, StageSpec, StageTrial, cross_validated_predictions, fit_cascade
from textpare.cascade.out_of_fold import FOLDS
from textpare.cascade.outcomes import held_out_outcomes, held_out_quick_scores, recall_evidence
from textpare.cascade.scorer import ScorerOutput
from textpare.cascade.threshold import LossBudget
from textpare.classifier.held_out import HeldOutRows, score_held_out_rows
from textpare.classifier.model import MinimizedClassifier
from textpare.classifier.neighbours import Neighbours, Voters
from textpare.classifier.network_scorer import (
    NEIGHBOUR_VOTES,
    NETWORK_BLEND,
    NETWORK_SCORES,
    NETWORK_STAGE,
    NETWORK_VECTORS,
    NetworkScorer,
)
from textpare.classifier.out_of_scope_fitting import fit_detector
from textpare.classifier.trained_network import TrainedNetwork
from textpare.classifier.training_inputs import TrainingInputs
from textpare.data.batch import Batch
from textpare.data.prediction import Outcomes, Prediction
from textpare.data.row_weights import weights_at, weights_of
from textpare.errors import require
from textpare.linear.columns.model import ColumnModel
from textpare.linear.columns.trainer import ColumnTrainer
from textpare.linear.ensemble import LINEAR_MODEL, LinearEnsemble
from textpare.linear.scorer import LinearScorer
from textpare.linear.teaching import StudentTrainer
from textpare.linear.trainer import LinearTrainer
from textpare.resources import ResourceTracker
from textpare.runs.fit_result import FitResult

_ROWS_TOO_MANY_TO_OVERFIT = 2_000  # past this, a decision rule's score on its own held-out rows is fair
_ROWS_CHECKED_FOR_DIVERGENCE = 8


@dataclass(frozen=True)
class _FittedCascade:
    """A cascade, with its predictions for the held-out rows and the evidence for `--min_confidence` thresholds."""

    cascade: Cascade
    held_out: HeldOutRows
    predictions: list[Prediction]
    outcomes: Outcomes | None


def fit_classifier(
    inputs: TrainingInputs,
    network: TrainedNetwork | None,
    tracker: ResourceTracker,
    further_stage: StageCandidate | None = None,
) -> FitResult[MinimizedClassifier]:
    """Fit the cascade and the out-of-scope detector on held-out rows. Only then may any part learn from those rows.

    `further_stage`, such as an LLM, is added after the network if those rows show that it helps.
    """
    with tracker.phase("calibration"):
        network_scorer = _network_scorer(inputs, network) if network else None
        held_out = score_held_out_rows(inputs, network, network_scorer)
        linear_scorer = LinearScorer(inputs.linear_model, column_model=inputs.columns.model if inputs.columns else None)
        specs = [linear_scorer.stage_spec(tuple(inputs.validation_scores), inputs.column_join)]
        if network and network_scorer:
            _check_not_diverged(inputs, network, held_out.table.outputs[-1])
            specs.append(_network_spec(inputs, network, network_scorer, held_out.table.outputs[-1]))
        fitted = _fit_and_predict(inputs, specs, held_out)
        detector = fit_detector(inputs, network, held_out, fitted.cascade, fitted.predictions)

        trial = StageTrial(None)
        if further_stage:
            fitted, trial = _try_further_stage(inputs, specs, fitted, further_stage)

    cascade = fitted.cascade
    linear_model = inputs.linear_model
    validation_rows = np.flatnonzero(inputs.task.knows(inputs.validation.labels))
    learns_from_validation = inputs.settings.blend and inputs.settings.refit and len(validation_rows) > 0
    if learns_from_validation:
        with tracker.phase("teacher"):
            linear_model = _refitted_linear_model(inputs, validation_rows)
        column_model = _refitted_column_model(inputs, validation_rows, tracker)
        cascade = cascade.with_scorer(0, LinearScorer(linear_model, column_model=column_model))

    metrics = inputs.metrics | trial.metrics
    if network and network_scorer:
        weights = cascade.stages[1].blend.weights
        neighbours = network_scorer.neighbours if weights.get(NEIGHBOUR_VOTES) else None
        if neighbours and learns_from_validation:
            neighbours = _neighbours_with_validation(inputs, network, held_out, validation_rows)
        minimizer = replace(network_scorer.minimizer, linear_model=linear_model)
        cascade = cascade.with_scorer(1, NetworkScorer(minimizer, network.backend, neighbours))
        metrics |= {f"blend/{name}": weight for name, weight in weights.items()}
        if network.stopped_early:
            metrics["network/stopped_early"] = 1

    table = fitted.held_out.table
    # Where the rows were cross-validated, a frozen encoder stood in for the network. No bound can rest on that.
    bounding_table = replace(table, outputs=table.outputs[:1]) if inputs.dataset.few_labels else table
    model = MinimizedClassifier(
        cascade=cascade,
        recall_evidence=recall_evidence(cascade, bounding_table),
        detector=detector,
        columns=inputs.dataset.columns,
    )
    return FitResult(
        kind="classifier",
        model=model,
        held_out=fitted.held_out.batch,
        predictions=fitted.predictions,
        held_out_from_training=inputs.dataset.few_labels,
        learned_from_validation=learns_from_validation,
        metrics=metrics,
        notes=inputs.notes + _cross_validation_note(inputs) + trial.notes,
        outcomes=fitted.outcomes,
        quick_scores=held_out_quick_scores(cascade, table),
        learned_rows=inputs.labelled.take(range(len(inputs.dataset.train))).followed_by(inputs.validation),
    )


def _network_scorer(inputs: TrainingInputs, network: TrainedNetwork) -> NetworkScorer:
    neighbours = None
    lacks_old_voters = inputs.earlier is not None and not inputs.earlier.voters
    if network.training_vectors and inputs.settings.blend and inputs.task.can_vote and not lacks_old_voters:
        neighbours = Neighbours.of(_voters(inputs, network), inputs.task.width)
    return NetworkScorer(inputs.for_network.prediction_minimizer, network.backend, neighbours)


def _voters(inputs: TrainingInputs, network: TrainedNetwork) -> Voters:
    """Return the training rows that vote. In an update, the old ones come first."""
    assert network.training_vectors is not None
    parts = []
    if inputs.earlier:
        for old_column, column in inputs.earlier.columns_in(inputs.task.labels).items():
            old = inputs.earlier.voters[old_column]
            parts.append(old._replace(targets=np.full(len(old.targets), column)))
    new = network.training_vectors.of_first_rows(inputs.new_row_count)
    parts.append(Voters(new.vectors, inputs.train_targets[new.rows], weights_at(inputs.train_weights, new.rows)))
    return Voters.joined(parts)


def _check_not_diverged(inputs: TrainingInputs, network: TrainedNetwork, held_out_output: ScorerOutput) -> None:
    # The held-out rows alone would not do: there may be none, or the frozen encoder may have scored them.
    training_logits = network.backend.logits(inputs.for_network.train.token_ids[:_ROWS_CHECKED_FOR_DIVERGENCE])
    require(
        np.isfinite(held_out_output.scores[NETWORK_SCORES]).all() and np.isfinite(training_logits).all(),
        "Training diverged: the network's outputs are not numbers. Lower --model.learning_rate or, in half "
        "precision, pass --trainer.precision 32-true; and name another --run.",
    )


def _network_spec(
    inputs: TrainingInputs, network: TrainedNetwork, scorer: NetworkScorer, output: ScorerOutput
) -> StageSpec:
    settings = inputs.settings
    own_scores = tuple(output.scores)
    return StageSpec(
        name=NETWORK_STAGE,
        scorer=scorer,
        blend_name=NETWORK_BLEND,
        members=(*own_scores, LINEAR_MODEL) if settings.blend else own_scores,
        fixed_blend=None if settings.blend or network.calibrate else Blend({NETWORK_SCORES: 1.0}),
        baselines=(NETWORK_SCORES, TEXT_ALONE) if inputs.column_join else (NETWORK_SCORES,),
        column_join=inputs.column_join,
        entry_threshold=LossBudget(settings.cascade_loss or 0.0) if settings.cascades else None,
    )


def _fit_and_predict(
    inputs: TrainingInputs, specs: Sequence[StageSpec], held_out: HeldOutRows, *, cross_validate: bool = False
) -> _FittedCascade:
    """With `cross_validate`, or where the decision rule could overfit, each fold is answered by a fit on the others."""

    def predict(cascade: Cascade, batch: Batch, outputs: Sequence[ScorerOutput]) -> list[Prediction]:
        return MinimizedClassifier(cascade=cascade).compared(batch, outputs)

    task = inputs.task
    cascade = fit_cascade(specs, held_out.table, task)
    could_overfit = task.rule_can_overfit and FOLDS <= len(held_out.batch) <= _ROWS_TOO_MANY_TO_OVERFIT
    if cross_validate or could_overfit:
        predictions = cross_validated_predictions(specs, held_out.table, task, held_out.batch, predict)
    else:
        predictions = predict(cascade, held_out.batch, held_out.outputs)
    outcomes = None if could_overfit else held_out_outcomes(cascade, specs, held_out.table)
    return _FittedCascade(cascade, held_out, predictions, outcomes)


def _try_further_stage(
    inputs: TrainingInputs, specs: Sequence[StageSpec], fitted: _FittedCascade, candidate: StageCandidate
) -> tuple[_FittedCascade, StageTrial]:
    """Return the cascade with the candidate stage if that is worth adding, and otherwise as it was."""
    shuffled = np.random.default_rng(0).permutation(len(fitted.held_out.batch))  # a file may be sorted
    held_out = fitted.held_out.reordered(shuffled)
    last_result = fitted.cascade.blend_all(held_out.outputs)[-1]
    trial = candidate(held_out.batch, fitted.cascade.stages[-1], last_result)
    if trial.stage is None:
        return fitted, trial
    spec, output = trial.stage
    held_out = HeldOutRows(held_out.batch.take(range(len(output))), held_out.table.with_output(output))
    return _fit_and_predict(inputs, [*specs, spec], held_out, cross_validate=True), trial


def _refitted_linear_model(inputs: TrainingInputs, validation_rows: np.ndarray) -> LinearEnsemble:
    """Fit the linear model again, with the same blend of its members, on the training and the validation rows."""
    batch = inputs.labelled.followed_by(inputs.validation.take(validation_rows))
    model = inputs.linear_model
    gain = 0.0 if model.characters else None  # the members are chosen already
    if inputs.pile:
        return StudentTrainer(batch, inputs.pile, inputs.task, model.static, character_gain=gain).fit_like(model)
    return LinearTrainer(batch, inputs.task, model.static, character_gain=gain).fit_like(model)


def _refitted_column_model(
    inputs: TrainingInputs, validation_rows: np.ndarray, tracker: ResourceTracker
) -> ColumnModel | None:
    if inputs.columns is None:
        return None
    rows = [*inputs.dataset.train, *inputs.validation.take(validation_rows)]
    with tracker.phase("columns"):
        return ColumnTrainer(rows, inputs.dataset.feature_kinds, inputs.task).fit_like(inputs.columns.blend)


def _neighbours_with_validation(
    inputs: TrainingInputs, network: TrainedNetwork, held_out: HeldOutRows, validation_rows: np.ndarray
) -> Neighbours:
    rows = inputs.validation.take(validation_rows)
    vectors = held_out.table.outputs[-1].vectors[NETWORK_VECTORS][validation_rows]
    validation_voters = Voters(vectors, inputs.task.targets(rows.labels), weights_of(rows))
    return Neighbours.of(Voters.joined([_voters(inputs, network), validation_voters]), inputs.task.width)


def _cross_validation_note(inputs: TrainingInputs) -> list[str]:
    if not inputs.dataset.few_labels:
        return []
    frozen = ", with the encoder frozen" if inputs.network else ""
    return [f"No validation rows were set aside, so the training rows were cross-validated{frozen}."]
