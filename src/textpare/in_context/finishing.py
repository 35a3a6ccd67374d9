"""The last step of an in-context fit: judging the trained score predictor on its validation texts."""

from dataclasses import replace

import numpy as np
from scipy import stats

from textpare.in_context.decomposition.candidates import Proposed, pick
from textpare.in_context.decomposition.method import NEVER
from textpare.in_context.decomposition.policies import FLAT, TRAINING_FREE
from textpare.in_context.decomposition.score_network import ScoreNetwork
from textpare.in_context.decomposition.tuples import Explored
from textpare.in_context.decomposition.walker import Walk, walk
from textpare.in_context.fitting import Consultation
from textpare.in_context.model import MODEL_KIND, LLMOnlyModel
from textpare.in_context.options import LLMOptions
from textpare.in_context.prompter import Prompter
from textpare.in_context.tuples import ScoreTuples
from textpare.runs.fit_result import FitResult
from textpare.tasks.predictor import Predictor

_MARGIN_SHARES = (0, 0.1, 0.3)  # of the flat question's loss: the margins that `--data.cautious` tries
_SIGNIFICANCE = 0.05 / len(_MARGIN_SHARES)
_FEWEST_TEXTS_TO_JUDGE_BY = 10


def finish(
    consultation: Consultation, options: LLMOptions, score_predictor: ScoreNetwork | None
) -> FitResult[Predictor]:
    """Return the fit's model. Only the policy `driven` has a `score_predictor`."""
    if consultation.icl_result:
        return consultation.icl_result
    prompter = replace(consultation.prompter, score_predictor=score_predictor)
    tuples = consultation.tuples
    if tuples is None or score_predictor is None:
        return FitResult(kind=MODEL_KIND, model=LLMOnlyModel(prompter=prompter))
    if prompter.asker.writes_candidates:
        return _judge_picking(prompter, score_predictor, tuples, only_if_better=options.auto)
    if options.cautious:
        prompter = _with_cautious_margin(prompter, tuples)
    return _judge_policy(prompter, tuples)


def _with_cautious_margin(prompter: Prompter, tuples: ScoreTuples) -> Prompter:
    """Set how much a split must promise: the margin that gained most, if any clearly beat the flat question."""
    texts = [text for text in tuples.validation if isinstance(text, Explored)]
    best_gain = 0.0
    best_margin = NEVER
    if len(texts) >= _FEWEST_TEXTS_TO_JUDGE_BY:
        flat_losses = np.array([text.loss(FLAT) for text in texts])
        for share in _MARGIN_SHARES:
            margin = float(share * flat_losses.mean())
            policy = prompter.policy(replace(prompter.method, margin=margin))
            walks = walk([text.query for text in texts], policy, prompter.asker, tuples.answers)
            gains = flat_losses - [text.loss_of(text_walk) for text, text_walk in zip(texts, walks, strict=True)]
            is_significant = gains.mean() > stats.t.isf(_SIGNIFICANCE, len(gains) - 1) * stats.sem(gains)
            if is_significant and gains.mean() >= best_gain:
                best_gain = float(gains.mean())
                best_margin = margin
    return replace(prompter, method=replace(prompter.method, margin=best_margin))


def _judge_picking(
    prompter: Prompter, score_predictor: ScoreNetwork, tuples: ScoreTuples, *, only_if_better: bool
) -> FitResult[Predictor]:
    """Compare the predictor's pick among written candidates with the first candidate.

    With `only_if_better`, the predictor is kept only if it gains more than a standard error.
    """
    texts = [text for text in tuples.validation if isinstance(text, Proposed)]

    def losses(walks: list[Walk]) -> np.ndarray:
        answers = [text_walk.label or "" for text_walk in walks]
        return np.array(
            [prompter.asker.root.loss(answer, text.truth) for answer, text in zip(answers, texts, strict=True)]
        )

    first_walks = [text.walk for text in texts]
    picked_walks = [replace(text.walk) for text in texts]
    pick(picked_walks, score_predictor.predict_losses)
    gains = losses(first_walks) - losses(picked_walks)

    metrics, note = _describe_tuples(tuples)
    note += f" On {len(texts):,} validation texts its pick gains {gains.mean():+.4f} in {prompter.scheme.metric}."
    shipped_walks = picked_walks
    if only_if_better and gains.mean() <= gains.std() / np.sqrt(len(gains)):
        # A server's first candidate is a call of its own. A local model's is the best beam, which needs the others.
        candidates = 1 if prompter.on_server else prompter.method.candidates
        method = replace(prompter.method, policy="flat", candidates=candidates)
        prompter = replace(prompter, score_predictor=None, method=method)
        shipped_walks = first_walks
        note += " That is no clear gain, so the model answers with the first candidate."
    return FitResult(
        kind=MODEL_KIND,
        model=LLMOnlyModel(prompter=prompter),
        held_out=[replace(text.query.row, label=text.truth) for text in texts],
        predictions=[replace(text_walk.prediction(), trace=text_walk.trace) for text_walk in shipped_walks],
        metrics=metrics,
        notes=[note],
    )


def _judge_policy(prompter: Prompter, tuples: ScoreTuples) -> FitResult[Predictor]:
    """Compare the learned policy with the fixed ones, whose answers for the validation texts are all known.

    `best_fixed` is the best of those on these texts, and `oracle` takes the best for each text.
    """
    asker = prompter.asker
    texts = [text for text in tuples.validation if isinstance(text, Explored)]
    policies = list(texts[0].walks)
    best_fixed = min(policies, key=lambda policy: sum(text.loss(policy) for text in texts))
    learned_walks = walk([text.query for text in texts], prompter.policy(prompter.method), asker, tuples.answers)

    predictions = []
    for text, learned_walk in zip(texts, learned_walks, strict=True):
        oracle = min(policies, key=text.loss)
        baseline_policies = {"flat": FLAT, "free": TRAINING_FREE, "best_fixed": best_fixed, "oracle": oracle}
        baselines = {
            name: text.walks[policy].prediction(expected=asker.uses_expected_score).prediction
            for name, policy in baseline_policies.items()
        }
        predictions.append(replace(learned_walk.prediction(expected=asker.uses_expected_score), baselines=baselines))

    first_partitions = [learned_walk.steps[0][0] for learned_walk in learned_walks]
    split_share = float(np.mean([len(parts) > 1 for parts in first_partitions]))
    metrics, note = _describe_tuples(tuples)
    note += (
        f" It splits {split_share:.0%} of the {len(texts):,} validation texts, where the best fixed policy is "
        f"{best_fixed}."
    )
    if prompter.method.margin == NEVER:
        note += " No gain from splitting was clear of the noise, so it asks one flat question (--data.cautious)."
    return FitResult(
        kind=MODEL_KIND,
        model=LLMOnlyModel(prompter=prompter),
        held_out=[replace(text.query.row, label=text.truth) for text in texts],
        predictions=predictions,
        metrics=metrics | {"tuples/split_share": split_share},
        notes=[note],
    )


def _describe_tuples(tuples: ScoreTuples) -> tuple[dict[str, float], str]:
    """Return their counts, as metrics and as a sentence."""
    texts = [*tuples.train, *tuples.validation]
    tuple_count = sum(len(text.tuples()) for text in texts)
    note = f"The score predictor trained on {tuple_count:,} tuples from {len(texts):,} texts."
    return {"tuples/texts": len(texts), "tuples/count": tuple_count}, note
