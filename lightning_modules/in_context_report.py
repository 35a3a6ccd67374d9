"""What an in-context fit found: the methods that `icl` tried, or the learned policy beside the fixed ones."""

from dataclasses import replace
from functools import partial

import numpy as np

from textpare.data.example import Example
from textpare.datamodules.in_context import InContextData
from textpare.datamodules.score_tuples import ScoreTuples
from textpare.decomposition.policies import FLAT, TRAINING_FREE
from textpare.decomposition.walker import walk
from textpare.lightning_modules.finished import Finished
from textpare.models import in_context_folder
from textpare.models.in_context import InContextModel, as_prediction
from textpare.models.score_network import ScoreNetwork
from textpare.models.selection import Selection


def finish_in_context(data: InContextData, scorer: ScoreNetwork | None) -> Finished:
    model = data.selection.model if data.selection else replace(data.model, scorer=scorer)
    finished = Finished("in_context", model, partial(in_context_folder.save, model), [], [], data.auto)
    if data.selection:
        return _with_trials(finished, data.selection)
    return _with_policies(finished, model, data.tuples) if data.tuples else finished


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
    texts = tuples.validation
    policies = list(texts[0].walks)
    best = min(policies, key=lambda policy: sum(text.loss(policy) for text in texts))
    learned = walk([text.query for text in texts], model.policy(model.method), model.asker, tuples.answers)
    predictions = []
    for text, one in zip(texts, learned, strict=True):
        chosen = {"flat": FLAT, "free": TRAINING_FREE, "best_fixed": best, "oracle": min(policies, key=text.loss)}
        baselines = {name: text.walks[policy].label for name, policy in chosen.items()}
        predictions.append(as_prediction(one, status=one.status, baselines=baselines))
    metrics = {
        "tuples/texts": len(tuples.train) + len(texts),
        "tuples/count": sum(len(text.tuples()) for text in tuples.train + texts),
        "tuples/split_share": float(np.mean([len(one.steps[0][0]) > 1 for one in learned])),
    }
    note = (
        f"The score predictor trained on {metrics['tuples/count']:,} tuples from {metrics['tuples/texts']:,} texts. "
        f"It splits {metrics['tuples/split_share']:.0%} of the {len(texts):,} validation texts, where the best fixed "
        f"policy is {best}."
    )
    held_out = [Example(text.query.row.text, text.truth, text.query.row.text_pair) for text in texts]
    return replace(finished, held_out=held_out, predictions=predictions, metrics=metrics, notes=[note])
