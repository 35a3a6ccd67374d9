"""Choosing, from the LLM's answers on held-out rows, which way of asking to ship, or to ship no LLM."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textpare.cascade.fitting import StageSpec, cross_validated_blend
from textpare.cascade.model import NO_LLM
from textpare.cascade.out_of_fold import OutOfFoldScores
from textpare.cascade.scorer import ScorerOutput, StageResult
from textpare.cascade.stage import Stage
from textpare.cascade.threshold import LossBudget, Threshold
from textpare.data.example import Example
from textpare.in_context.decomposition.method import Method
from textpare.in_context.decomposition.walker import Walk
from textpare.in_context.llm_scorer import LLM_BLEND, LLM_BUDGET, LLM_SCORES, LLM_STAGE, LLMScorer, llm_output
from textpare.in_context.prompter import Prompter
from textpare.in_context.race import WalksByMethod
from textpare.tasks.metrics import name_on
from textpare.tasks.task import Task

_ONE_SIDED_95 = 1.65  # standard errors
_TOLERATED_LOSS = 0.01  # what a cheaper method may add to the loss, as a share of it
# A cross-validated gain has paid for the blend's weights already, so an LLM that answers at random seldom shows any. In
# draws of 40 and 100 AG News rows, about 3% of such LLMs passed this many standard errors.
_CLEAR_GAIN = 0.5
_WIDEST_NOISE = 0.2  # a gain of this share of the loss counts, however few the rows
_NEGLIGIBLE = 0.001  # as a share of the loss of a model that knows nothing
_NAMES_EXPLAINED = "  fused: blended with the cheaper stages. 5_shot: with five labelled rows in the prompt."


@dataclass(frozen=True)
class Trial:
    """How one candidate did on the first held-out rows.

    Attributes:
        method: The way of asking, or None for no LLM.
        is_blended: Whether the LLM's answer is blended with the cheaper stages'.
        scores: The candidate's cross-validated scores.
        losses: Each row's squared error.
        tokens: The mean number of tokens that a row cost.
    """

    method: Method | None
    is_blended: bool
    scores: np.ndarray
    losses: np.ndarray
    tokens: float

    @property
    def shots(self) -> int:
        return self.method.shots if self.method else 0

    @property
    def name(self) -> str:
        """Its name in the summary and in metric keys, such as `fused_flat_5_shot`."""
        if self.method is None:
            return NO_LLM
        return f"fused_{self.method.name}" if self.is_blended else self.method.name


@dataclass(frozen=True)
class Selection:
    """The outcome of trying an LLM after a cascade's other stages.

    Attributes:
        trials: Every candidate, starting with no LLM.
        winner: The one to ship.
        prompter: Asks in the winner's way.
        stage: The LLM's stage with its output for the rows that it was tried on, unless no LLM won.
    """

    trials: list[Trial]
    winner: Trial
    prompter: Prompter
    stage: tuple[StageSpec, ScorerOutput] | None

    @property
    def row_count(self) -> int:
        """How many rows the finalists were tried on."""
        return len(self.winner.losses)


@dataclass(frozen=True, kw_only=True)
class MethodSelector:
    """Compares candidates for a cascade's LLM stage.

    Attributes:
        prompter: Asked the LLM.
        task: The cascade's task.
        examples: The labelled rows, in the order in which the LLM was asked about them.
        previous_stage: The stage that the LLM would follow.
        previous_result: Its out-of-fold result for those rows.
        ask_below: The user's own threshold on that stage's confidence, if any.
    """

    prompter: Prompter
    task: Task
    examples: Sequence[Example]
    previous_stage: Stage
    previous_result: StageResult
    ask_below: float | None

    def select(self, walks: WalksByMethod) -> Selection:
        row_count = max(map(len, walks.values()), default=len(self.examples))
        no_llm = self._trial(None, self.previous_result.blended[:row_count], tokens=0.0)
        llm_trials = [
            self._llm_trial(method, method_walks, is_blended=is_blended)
            for method, method_walks in walks.items()
            for is_blended in (False, True)
        ]
        trials = [no_llm, *llm_trials]
        finalists = [trial for trial in llm_trials if len(trial.losses) == row_count]
        if not finalists:
            return Selection(trials, no_llm, self.prompter, None)

        losses_of_guessing = self._losses(np.zeros_like(no_llm.scores))
        negligible = _NEGLIGIBLE * float(losses_of_guessing.mean())
        winner = best_way_of_asking(finalists, negligible)
        assert winner.method is not None
        output = llm_output(walks[winner.method], self.task)
        user_insists = bool(self.ask_below) and output.answered.any()  # by saying which rows the LLM is to see
        helps = all(gains_on(winner, other, negligible) for other in (no_llm, self._control(output)))
        if not helps and not user_insists:
            return Selection(trials, no_llm, self.prompter, None)

        prompter = replace(self.prompter, method=winner.method)
        spec = self._stage_spec(prompter, is_blended=winner.is_blended)
        return Selection(trials, winner, prompter, (spec, output))

    def _stage_spec(self, prompter: Prompter, *, is_blended: bool) -> StageSpec:
        entry_threshold: Threshold | LossBudget | None = None
        if self.ask_below is not None:
            entry_threshold = Threshold("confidence", self.ask_below)
        elif self.task.confidence_varies:
            entry_threshold = LLM_BUDGET
        return StageSpec(
            name=LLM_STAGE,
            scorer=LLMScorer(prompter, self.task),
            blend_name=LLM_BLEND,
            members=(LLM_SCORES, self.previous_stage.blend_name) if is_blended else (LLM_SCORES,),
            biased_member=LLM_SCORES,
            entry_threshold=entry_threshold,
        )

    def _llm_trial(self, method: Method, walks: Sequence[Walk], *, is_blended: bool) -> Trial:
        scores = self._cross_validated(llm_output(walks, self.task), is_blended=is_blended)
        tokens = np.array([max(walk.tokens, len(walk.steps)) for walk in walks])  # a server may report no tokens
        if self.ask_below is not None:
            earlier_scores = self.previous_result.blended[: len(walks)]
            is_asked = self.previous_stage.decision_rule.confidences(earlier_scores) < self.ask_below
            scores = np.where(is_asked[:, None], scores, earlier_scores)
            tokens = tokens * is_asked
        return self._trial(method, scores, tokens=float(tokens.mean()), is_blended=is_blended)

    def _control(self, output: ScorerOutput) -> Trial:
        """Try an LLM that gives every row the same scores.

        A new blend also calibrates the cheaper stages anew for just these rows, and that gain is not the LLM's.
        """
        llm_scores = output.scores[LLM_SCORES]
        constant = ScorerOutput({LLM_SCORES: np.broadcast_to(llm_scores.mean(axis=0), llm_scores.shape)})
        return self._trial(None, self._cross_validated(constant, is_blended=True), tokens=0.0)

    def _cross_validated(self, output: ScorerOutput, *, is_blended: bool) -> np.ndarray:
        spec = self._stage_spec(self.prompter, is_blended=is_blended)
        earlier = self.previous_result.take(np.arange(len(output)))
        table = OutOfFoldScores(self.examples[: len(output)], ())
        return cross_validated_blend(spec, output, earlier, table, self.task)

    def _trial(self, method: Method | None, scores: np.ndarray, *, tokens: float, is_blended: bool = False) -> Trial:
        return Trial(method, is_blended, scores, self._losses(scores), tokens)

    def _losses(self, scores: np.ndarray) -> np.ndarray:
        targets = self.task.targets([row.label for row in self.examples[: len(scores)]])
        return self.task.squared_errors(scores.astype(np.float64), targets)


def best_way_of_asking(finalists: Sequence[Trial], negligible: float) -> Trial:
    """Return the cheapest candidate that the rows show to be as good as the best.

    A hundred rows can seldom tell two methods apart, and "not clearly worse" would then ship a worse one to save
    tokens. So the burden of proof is on any departure from the default, which is the flat question with
    demonstrations, blended with the cheaper stages.
    """
    blended_flat = [trial for trial in finalists if trial.is_blended and trial.method and trial.method.policy == "flat"]
    default = max(blended_flat, key=lambda trial: trial.shots)
    best = min(finalists, key=lambda trial: _added_loss_at_worst(trial, default))
    tolerance = _TOLERATED_LOSS * best.losses.mean() + negligible
    as_good = [trial for trial in finalists if _added_loss_at_worst(trial, best) <= tolerance]
    return min(as_good, key=lambda trial: (trial.tokens, trial.losses.mean()))


def gains_on(trial: Trial, other: Trial, negligible: float) -> bool:
    """Say whether the trial's loss is lower than the other's by more than noise."""
    gains = other.losses - trial.losses
    noise = min(_CLEAR_GAIN * _standard_error(gains), _WIDEST_NOISE * float(trial.losses.mean()))
    return bool(gains.mean() > noise + negligible)


def _added_loss_at_worst(trial: Trial, other: Trial) -> float:
    """Return the upper 95% bound on how much higher the trial's loss is than the other's."""
    gaps = trial.losses - other.losses
    return float(gaps.mean()) + _ONE_SIDED_95 * _standard_error(gaps)


def _standard_error(values: np.ndarray) -> float:
    return float(values.std() / np.sqrt(len(values)))


def report_trials(selection: Selection, examples: Sequence[Example], task: Task) -> tuple[dict[str, float], list[str]]:
    """Return the metrics `selection/<candidate>/…`, and the same as the lines of a table."""
    metrics: dict[str, float] = {}
    metric_name = name_on(examples, task.llm_metric)
    lines = [f"  {'':<26}{'rows':>6}{metric_name:>10}{'squared error':>15}{'tokens a row':>14}"]
    for trial in selection.trials:
        row_count = len(trial.losses)
        labels = [row.label for row in examples[:row_count]]
        value = task.metrics(labels, task.answers(trial.scores))[task.llm_metric]
        loss = float(trial.losses.mean())
        is_shipped = trial is selection.winner
        figures = {
            metric_name: value,
            "rows": row_count,
            "loss": loss,
            "tokens": trial.tokens,
            "shipped": int(is_shipped),
        }
        metrics |= {f"selection/{trial.name}/{key}": figure for key, figure in figures.items()}
        mark = "  <- shipped" if is_shipped else ""
        lines.append(f"  {trial.name:<26}{row_count:>6}{value:>10.4f}{loss:>15.4f}{trial.tokens:>14.0f}{mark}")
    if len(selection.trials) > 1:
        lines += [_NAMES_EXPLAINED, _outcome(selection)]
    return metrics, lines


def _outcome(selection: Selection) -> str:
    if selection.stage is None:
        return "The LLM is left out: these rows show no clear gain from it."
    without_llm = selection.trials[0].losses.mean()
    with_llm = selection.winner.losses.mean()
    return f"The LLM is kept: their squared error is {with_llm:.4f} with it, and {without_llm:.4f} without."
