"""What an in-context fit found: the methods that `icl` tried, or the learned policy beside the fixed ones."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from textpare.in_context.decomposition.candidates import Proposed, pick
from textpare.in_context.decomposition.method import NEVER
from textpare.in_context.decomposition.policies import FLAT, TRAINING_FREE
from textpare.in_context.decomposition.score_network import ScoreNetwork
from textpare.in_context.decomposition.tuples import Explored
from textpare.in_context.decomposition.walker import walk
from textpare.in_context.fitting import Draft
from textpare.in_context.model import InContextModel
from textpare.in_context.selection import Selection
from textpare.in_context.tuples import ScoreTuples
from textpare.runs.fit_result import FitResult

_KIND = "in_context"
_MARGINS = np.array([0, 0.1, 0.3])  # times the flat question's loss
_RISK = 0.05 / len(_MARGINS)
_FEWEST_TEXTS = 10


def finish(
    draft: Draft, selection: Selection | None, tuples: ScoreTuples | None, scorer: ScoreNetwork | None
) -> FitResult:
    if selection:
        return _with_trials(selection) if selection.trials else FitResult(_KIND, selection.model)
    model = replace(draft.model, scorer=scorer)
    if tuples is None or scorer is None:
        return FitResult(_KIND, model)
    if model.proposes:
        return _with_candidates(model, scorer, tuples, draft.options.auto)
    return _with_policies(_cautious(model, tuples) if draft.options.cautious else model, tuples)


def _cautious(model: InContextModel, tuples: ScoreTuples) -> InContextModel:
    """The policy must promise a gain, before it splits, under which it clearly beat flat on the validation texts."""
    texts = [text for text in tuples.validation if isinstance(text, Explored)]
    flat, best = np.array([text.loss(FLAT) for text in texts]), (0.0, NEVER)
    for margin in _MARGINS * flat.mean() if len(texts) >= _FEWEST_TEXTS else ():
        policy = model.policy(replace(model.method, margin=margin))
        walks = walk([text.query for text in texts], policy, model.asker, tuples.answers)
        gains = flat - [text.loss_of(one) for text, one in zip(texts, walks, strict=True)]
        if gains.mean() > stats.t.isf(_RISK, len(gains) - 1) * stats.sem(gains):
            best = max(best, (float(gains.mean()), float(margin)))
    return replace(model, method=replace(model.method, margin=best[1]))


def _tuple_counts(tuples: ScoreTuples) -> tuple[dict[str, float], str]:
    texts = [*tuples.train, *tuples.validation]
    count = sum(len(text.tuples()) for text in texts)
    note = f"The score predictor trained on {count:,} tuples from {len(texts):,} texts."
    return {"tuples/texts": len(texts), "tuples/count": count}, note


def _with_candidates(
    model: InContextModel, scorer: ScoreNetwork, tuples: ScoreTuples, only_if_better: bool
) -> FitResult:
    """On the tuples' validation texts. `icl` keeps the predictor only if it gains over a standard error there."""
    texts = [text for text in tuples.validation if isinstance(text, Proposed)]
    firsts, picks = [text.walk for text in texts], [replace(text.walk) for text in texts]
    pick(picks, scorer.predict_losses)
    first, picked = (
        np.array([model.asker.root.loss(one.label or "", text.truth) for one, text in zip(walks, texts, strict=True)])
        for walks in (firsts, picks)
    )
    metrics, note = _tuple_counts(tuples)
    gains = first - picked
    note += f" On {len(texts):,} validation texts its pick gains {gains.mean():+.4f} in {model.scheme.metric}."
    if only_if_better and gains.mean() <= gains.std() / np.sqrt(len(gains)):
        # A server's first candidate is a call of its own. A local model's is the best beam, which needs the others.
        wanted = 1 if model.on_server else model.method.candidates
        method = replace(model.method, policy="flat", candidates=wanted)
        model, picks = replace(model, scorer=None, method=method), firsts
        note += " That is no clear gain, so the model answers with the first candidate."
    return FitResult(
        _KIND,
        model,
        held_out=[replace(text.query.row, label=text.truth) for text in texts],
        predictions=[replace(one.prediction(), trace=one.trace) for one in picks],
        metrics=metrics,
        notes=[note],
    )


def _with_trials(selection: Selection) -> FitResult:
    model, metrics = selection.model, dict[str, float]()
    name, title, loss = ("accuracy", "accuracy", "Brier score") if model.labels else ("mse", "MSE", "")
    notes = ["Methods on held-out training rows:", f"  {'':<26}{'rows':>6}{title:>10}{loss:>13}{'tokens a row':>14}"]
    for trial in selection.trials:
        answers = model.task.answers(trial.outputs)
        right = model.task.is_right([row.label for row in selection.held_out[: len(answers)]], answers)
        value = float(np.mean(right if model.labels else trial.losses))
        found = {name: value, "rows": len(right), "loss": float(trial.losses.mean()), "tokens": trial.tokens}
        found["shipped"] = int(trial.method.name == model.method.name)
        metrics |= {f"selection/{trial.method.name}/{key}": number for key, number in found.items()}
        brier = f"{found['loss']:.4f}" if model.labels else ""
        mark = "  <- shipped" if found["shipped"] else ""
        notes.append(f"  {trial.method.name:<26}{len(right):>6}{value:>10.4f}{brier:>13}{trial.tokens:>14.0f}{mark}")
    held_out, predictions = selection.held_out, selection.predictions
    return FitResult(
        _KIND, model, held_out, predictions, learned_from_validation=True, metrics=metrics, notes=[*notes, ""]
    )


def _with_policies(model: InContextModel, tuples: ScoreTuples) -> FitResult:
    """On the tuples' validation texts, where every policy's answer is known: the best fixed one there, and the oracle,
    which takes the best policy for each row."""
    texts = [text for text in tuples.validation if isinstance(text, Explored)]
    policies = list(texts[0].walks)
    best = min(policies, key=lambda policy: sum(text.loss(policy) for text in texts))
    learned = walk([text.query for text in texts], model.policy(model.method), model.asker, tuples.answers)
    predictions = []
    for text, one in zip(texts, learned, strict=True):
        chosen = {"flat": FLAT, "free": TRAINING_FREE, "best_fixed": best, "oracle": min(policies, key=text.loss)}
        baselines: dict[str, Any] = {
            name: text.walks[policy].prediction(expected=model.asker.expects).prediction
            for name, policy in chosen.items()
        }
        predictions.append(replace(one.prediction(expected=model.asker.expects), baselines=baselines))
    metrics, note = _tuple_counts(tuples)
    metrics["tuples/split_share"] = float(np.mean([len(one.steps[0][0]) > 1 for one in learned]))
    note += (
        f" It splits {metrics['tuples/split_share']:.0%} of the {len(texts):,} validation texts, where the best fixed "
        f"policy is {best}."
    )
    if model.method.margin == NEVER:
        note += " No gain from splitting was clear of the noise, so it asks one flat question (--data.cautious)."
    held_out = [replace(text.query.row, label=text.truth) for text in texts]
    return FitResult(_KIND, model, held_out, predictions, metrics=metrics, notes=[note])
