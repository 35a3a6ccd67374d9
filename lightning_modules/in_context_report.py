"""What an in-context fit found: the methods that `icl` tried, or the learned policy beside the fixed ones."""

from dataclasses import replace
from functools import partial

import numpy as np

from textpare.datamodules.in_context import InContextData
from textpare.datamodules.score_tuples import ScoreTuples
from textpare.in_context.decomposition.candidates import Proposed
from textpare.in_context.decomposition.candidates import pick
from textpare.in_context.decomposition.policies import FLAT
from textpare.in_context.decomposition.policies import TRAINING_FREE
from textpare.in_context.decomposition.tuples import Explored
from textpare.in_context.decomposition.walker import walk
from textpare.runs.finished import Finished
from textpare.in_context import saving as in_context_folder
from textpare.in_context.model import InContextModel
from textpare.in_context.model import as_prediction
from textpare.in_context.decomposition.score_network import ScoreNetwork
from textpare.in_context.selection import Selection


def finish_in_context(data: InContextData, scorer: ScoreNetwork | None) -> Finished:
    model = data.selection.model if data.selection else replace(data.model, scorer=scorer)
    if data.tuples and scorer and model.scheme.metric:
        return _with_candidates(model, scorer, data.tuples, data.picks_if_better)
    finished = _finished(model, data.auto)
    if data.selection:
        return _with_trials(finished, data.selection)
    return _with_policies(finished, model, data.tuples) if data.tuples else finished


def _finished(model: InContextModel, learned_from_validation: bool) -> Finished:
    return Finished("in_context", model, partial(in_context_folder.save, model), [], [], learned_from_validation)


def _tuple_counts(tuples: ScoreTuples) -> tuple[dict[str, float], str]:
    texts = [*tuples.train, *tuples.validation]
    count = sum(len(text.tuples()) for text in texts)
    note = f"The score predictor trained on {count:,} tuples from {len(texts):,} texts."
    return {"tuples/texts": len(texts), "tuples/count": count}, note


def _with_candidates(
    model: InContextModel, scorer: ScoreNetwork, tuples: ScoreTuples, only_if_better: bool
) -> Finished:
    """On the tuples' validation texts. `icl` keeps the predictor only if it gains over a standard error there."""
    texts = [text for text in tuples.validation if isinstance(text, Proposed)]
    firsts, picks = [text.walk for text in texts], [replace(text.walk) for text in texts]
    pick(picks, scorer.predict_losses)
    first, picked = (
        np.array([model.root.loss(one.label or "", text.truth) for one, text in zip(walks, texts, strict=True)])
        for walks in (firsts, picks)
    )
    metrics, note = _tuple_counts(tuples)
    gains = first - picked
    note += f" On {len(texts):,} validation texts its pick gains {gains.mean():+.4f} in {model.scheme.metric}."
    if only_if_better and gains.mean() <= gains.std() / np.sqrt(len(gains)):
        # A server's first candidate is a call of its own. A local model's is the best beam, which needs the others.
        wanted = 1 if model.settings.base_url else model.method.candidates
        method = replace(model.method, policy="flat", candidates=wanted)
        model, picks = replace(model, scorer=None, method=method), firsts
        note += " That is no clear gain, so the model answers with the first candidate."
    return replace(
        _finished(model, False),
        held_out=[replace(text.query.row, label=text.truth) for text in texts],
        predictions=[as_prediction(one, status=one.status, trace=one.trace) for one in picks],
        metrics=metrics,
        notes=[note],
    )


def _with_trials(finished: Finished, selection: Selection) -> Finished:
    model, metrics = selection.model, dict[str, float]()
    name, title, loss = ("accuracy", "accuracy", "Brier score") if model.labels else ("mse", "MSE", "")
    notes = ["Methods on held-out training rows:", f"  {'':<26}{'rows':>6}{title:>10}{loss:>13}{'tokens a row':>14}"]
    for trial in selection.trials:
        right = [
            model.label(output) == row.label for output, row in zip(trial.outputs, selection.held_out, strict=False)
        ]
        value = float(np.mean(right if model.labels else trial.losses))
        found = {name: value, "rows": len(right), "loss": float(trial.losses.mean()), "tokens": trial.tokens}
        found["shipped"] = int(trial.method == model.method)
        metrics |= {f"selection/{trial.method.name}/{key}": number for key, number in found.items()}
        brier = f"{found['loss']:.4f}" if model.labels else ""
        mark = "  <- shipped" if found["shipped"] else ""
        notes.append(f"  {trial.method.name:<26}{len(right):>6}{value:>10.4f}{brier:>13}{trial.tokens:>14.0f}{mark}")
    return replace(
        finished, held_out=selection.held_out, predictions=selection.predictions, metrics=metrics, notes=[*notes, ""]
    )


def _with_policies(finished: Finished, model: InContextModel, tuples: ScoreTuples) -> Finished:
    """On the tuples' validation texts, where every policy's answer is known: the best fixed one there, and the oracle,
    which takes the best policy for each row."""
    texts = [text for text in tuples.validation if isinstance(text, Explored)]
    policies = list(texts[0].walks)
    best = min(policies, key=lambda policy: sum(text.loss(policy) for text in texts))
    learned = walk([text.query for text in texts], model.policy(model.method), model.asker, tuples.answers)
    predictions = []
    for text, one in zip(texts, learned, strict=True):
        chosen = {"flat": FLAT, "free": TRAINING_FREE, "best_fixed": best, "oracle": min(policies, key=text.loss)}
        baselines = {name: text.walks[policy].label for name, policy in chosen.items()}
        predictions.append(as_prediction(one, status=one.status, baselines=baselines))
    metrics, note = _tuple_counts(tuples)
    metrics["tuples/split_share"] = float(np.mean([len(one.steps[0][0]) > 1 for one in learned]))
    note += (
        f" It splits {metrics['tuples/split_share']:.0%} of the {len(texts):,} validation texts, where the best fixed "
        f"policy is {best}."
    )
    held_out = [replace(text.query.row, label=text.truth) for text in texts]
    return replace(finished, held_out=held_out, predictions=predictions, metrics=metrics, notes=[note])
