"""Fitting a cascade's blends, decision rules and thresholds, once its scorers are trained."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from textpare.cascade.blend import Blend, Scores, take_rows
from textpare.cascade.cascade import Cascade
from textpare.cascade.column_join import TEXT_ALONE, ColumnJoin
from textpare.cascade.out_of_fold import OutOfFoldScores, Truth, out_of_fold
from textpare.cascade.scorer import Scorer, ScorerOutput, StageResult
from textpare.cascade.stage import Stage, known_scores
from textpare.cascade.threshold import SENDS_NO_ROW, LossBudget, Threshold
from textpare.data.batch import Batch
from textpare.data.prediction import Prediction
from textpare.data.row_weights import drawn_by_weight, weights_at
from textpare.tasks.task import Task

_BIAS = "label bias"  # the member that stands for a correction, while a blend is fitted


@dataclass(frozen=True, kw_only=True)
class StageSpec:
    """A stage before it is fitted. `name`, `scorer` and `blend_name` are as in `Stage`.

    Attributes:
        members: The names of the scores to blend: this scorer's own, and usually the previous stage's blend.
        fixed_blend: A blend to use as it is, in place of one fitted on `members`.
        biased_member: A member whose bias towards some labels is to be taken out, as far as that helps.
        baselines: The names of the scores whose own answers are reported.
        entry_threshold: Which rows reach this stage: a given threshold on the previous stage, one fitted within a
            budget, or None for all.
        column_join: Adds the scores of the feature columns to that blend, which is then of the text alone.
    """

    name: str
    scorer: Scorer
    blend_name: str
    members: tuple[str, ...] = ()
    fixed_blend: Blend | None = None
    biased_member: str | None = None
    baselines: tuple[str, ...] = ()
    entry_threshold: Threshold | LossBudget | None = None
    column_join: ColumnJoin | None = None


@dataclass(frozen=True)
class StageTrial:
    """What came of trying one more stage on held-out rows.

    Attributes:
        stage: The stage with its scorer's output for the first of those rows, if it is worth adding.
        metrics: Additions to metrics.json.
        notes: Lines for the summary.
    """

    stage: tuple[StageSpec, ScorerOutput] | None
    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


# Tries a further stage. It takes the held-out rows, in random order, and the last stage with its result for them.
StageCandidate = Callable[[Batch, Stage, StageResult], StageTrial]


def fit_cascade(specs: Sequence[StageSpec], table: OutOfFoldScores, task: Task) -> Cascade:
    """Fit each stage's blend and decision rules, from the first to the last, and then the thresholds, backwards."""
    table = table.where(task.knows(table.labels))
    stages: list[Stage] = []
    results: list[StageResult] = []
    for spec, output in zip(specs, table.outputs, strict=True):
        earlier = results[-1].take(np.arange(len(output))) if results else None
        # With no rows to fit it on, a stage keeps the decision rule of the one before.
        starting_rule = stages[-1].decision_rule if stages else task
        stage = _fit_stage(spec, output, earlier, table.truth(task, len(output)), starting_rule, task)
        stages.append(stage)
        results.append(stage.apply(output, earlier))
    fair_results = [result.take(np.flatnonzero(table.is_fair[: len(result.rows)])) for result in results]
    return Cascade(_with_thresholds(specs, stages, fair_results))


def _fit_blends(spec: StageSpec, scores: Scores, truth: Truth, task: Task) -> tuple[Blend, Blend | None]:
    """Return a stage's `blend` and its `text_blend`."""
    blend = spec.fixed_blend or _fit_members(spec, scores, truth, task)
    if spec.column_join is None:
        return blend, None
    joined = spec.column_join.joined(blend, scores, truth.targets, task, truth.weights)
    return joined.calibrated(scores, truth.targets, task, truth.is_fair, truth.weights), blend


def _fit_members(spec: StageSpec, scores: Scores, truth: Truth, task: Task) -> Blend:
    targets, is_fair, row_weights = truth
    members = {name: scores[name] for name in spec.members}
    bias = task.label_bias(scores[spec.biased_member]) if spec.biased_member else None
    if bias is None:
        return Blend.fit_fairly(members, targets, task, is_fair, row_weights)
    # The correction is fitted as one more member, the same for every row, and then becomes the offsets.
    members[_BIAS] = np.broadcast_to(-bias, (len(targets), task.width))
    blend = Blend.fit_fairly(members, targets, task, is_fair, row_weights)
    weights = dict(blend.weights)
    offsets = np.array(blend.offsets) - bias * weights.pop(_BIAS)
    return Blend(weights, offsets.tolist())


def cross_validated_blend(
    spec: StageSpec, output: ScorerOutput, earlier: StageResult | None, table: OutOfFoldScores, task: Task
) -> np.ndarray:
    """Return a stage's blended scores of the table's first rows, each from a blend fitted on the other folds."""
    scores = known_scores(output, earlier)
    truth = table.truth(task, len(output))

    def fit_and_score(is_training: np.ndarray, scored: np.ndarray) -> np.ndarray:
        is_training = is_training & output.answered
        blend, _ = _fit_blends(spec, take_rows(scores, is_training), truth.where(is_training), task)
        return blend.scores(take_rows(scores, scored))

    blended = out_of_fold(table.folds[: len(output)], fit_and_score)
    return np.where(output.answered[:, None], blended, earlier.blended) if earlier else blended


def cross_validated_predictions(
    specs: Sequence[StageSpec],
    table: OutOfFoldScores,
    task: Task,
    batch: Batch,
    predict: Callable[[Cascade, Batch, Sequence[ScorerOutput]], list[Prediction]],
) -> list[Prediction]:
    """Answer the table's first rows, which `batch` holds, each by a cascade that was fitted on the other folds.

    `predict` takes a cascade, some of the rows, and its scorers' outputs for those.
    """

    def fit_and_predict(is_training: np.ndarray, scored: np.ndarray) -> np.ndarray:
        cascade = fit_cascade(specs, table.where(is_training), task)
        return np.array(predict(cascade, batch.take(scored), table.take(scored).outputs), object)

    return list(out_of_fold(table.folds, fit_and_predict, np.arange(len(batch))))


def _fit_stage(
    spec: StageSpec, output: ScorerOutput, earlier: StageResult | None, truth: Truth, starting_rule: Task, task: Task
) -> Stage:
    scores = take_rows(known_scores(output, earlier), output.answered)
    truth = truth.where(output.answered)
    blend, text_blend = _fit_blends(spec, scores, truth, task)

    fair_rows = np.flatnonzero(truth.is_fair)
    rule_rows = fair_rows[drawn_by_weight(weights_at(truth.weights, fair_rows), len(fair_rows))]
    scores = take_rows(scores, rule_rows)
    targets = truth.targets[rule_rows]
    scores[spec.blend_name] = blend.scores(scores)
    if text_blend:
        scores[TEXT_ALONE] = text_blend.scores(scores)
    decision_rule = starting_rule.fitted(scores[spec.blend_name], targets)
    baselines = {
        name: decision_rule if name == spec.blend_name else task.fitted(scores[name], targets)
        for name in spec.baselines
    }
    return Stage(
        name=spec.name,
        scorer=spec.scorer,
        blend=blend,
        blend_name=spec.blend_name,
        decision_rule=decision_rule,
        baselines=baselines,
        text_blend=text_blend,
    )


def _with_thresholds(
    specs: Sequence[StageSpec], stages: Sequence[Stage], results: Sequence[StageResult]
) -> tuple[Stage, ...]:
    """Fit each threshold against the scores that a row gets from all the later stages, with their own thresholds."""
    fitted = [stages[-1]]
    later_scores = results[-1].blended
    later_stages_count = False  # whether any of them gives its own scorer some weight
    for index in reversed(range(len(stages) - 1)):
        stage = stages[index]
        next_output = results[index + 1].output
        later_stages_count |= any(stages[index + 1].blend.weights.get(name) for name in next_output.scores)
        scores = results[index].blended[: len(later_scores)]
        is_answered = next_output.answered[: len(later_scores)]

        entry_threshold = specs[index + 1].entry_threshold
        if not isinstance(entry_threshold, LossBudget):
            threshold = entry_threshold
        elif not is_answered.any():
            threshold = None
        elif not later_stages_count:
            threshold = Threshold(entry_threshold.measure, SENDS_NO_ROW)
        else:
            threshold = entry_threshold.fit(scores, later_scores, stage.decision_rule, is_answered)

        stage = replace(stage, threshold=threshold)
        fitted.insert(0, stage)
        later_scores = np.where(stage.is_unsure(scores)[:, None], later_scores, scores)
    return tuple(fitted)
