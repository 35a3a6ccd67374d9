"""What is learned of the LLM itself, from its answers about a few training rows: its likings, and its confusions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.in_context.decomposition.asking import Asker, Question, question_key
from textpare.in_context.labels.space import written
from textpare.in_context.model import InContextModel, make_asker
from textpare.notices import progress

ROWS = 48
_TRUST = 5  # the rows at which a question's own likings count as much as the flat question's


def calls(model: InContextModel, *, calibrate: bool) -> int:
    """At most."""
    steps = 1 if not calibrate or model.method.policy == "flat" else 2 + (model.asker.wording.groups != "summed")
    return min(ROWS, len(model.pool)) * steps


def study_llm(model: InContextModel, places: Sequence[int], *, calibrate: bool) -> InContextModel:
    """A liking is an answer's mean log-probability. The flat question's serve for any other that was not tried here."""
    rows = model.pool.take(places[:ROWS])
    queries, root, scheme = model.queries(rows, model.method), model.asker.root, model.scheme
    flat = _log_probabilities(model, [(query, (root,)) for query in queries])
    require(
        flat,
        "--data.calibrate and --data.grouping confused need log-probabilities, and this LLM gives none. A local one "
        "does with --data.answering score.",
    )
    logs = np.array(flat[question_key((root,))])
    if scheme.grouping == "confused":
        profiles = (logs - logs.mean(axis=0) - logs.mean(axis=1, keepdims=True) + logs.mean()).T
        profiles /= np.linalg.norm(profiles, axis=1, keepdims=True).clip(1e-9)
        scheme = replace(scheme, profiles=dict(zip(scheme.labels, profiles.round(4).tolist(), strict=True)))
    asker = make_asker(model.asker.llm, model.asker.wording, scheme, model.pool)
    if calibrate:
        asker.likings = {"": dict(zip(map(written, root.answers), logs.mean(axis=0).tolist(), strict=True))}
    if calibrate and model.method.policy != "flat" and len(parts := asker.root.split(2)) > 1:
        questions: list[Question] = [] if asker.wording.groups == "summed" else [(query, parts) for query in queries]
        for query, row in zip(queries, rows.examples, strict=True):
            questions += [(query, (part,)) for part in parts if row.label in part and len(part.answers) > 1]
        asked = {question_key(own): own for _, own in questions}
        for key, found in _log_probabilities(model, questions).items():
            names, trust = asker.names(asked[key]), len(found) / (len(found) + _TRUST)
            liking = trust * np.mean(found, axis=0) + (1 - trust) * asker.liking(asked[key])
            asker.likings[key] = dict(zip(names, liking.tolist(), strict=True))
    return replace(model, scheme=scheme, asker=asker)


def _log_probabilities(model: InContextModel, questions: Sequence[Question]) -> dict[str, list[np.ndarray]]:
    """By question, for each row that got some."""
    found = defaultdict(list)
    for batch in chunks(progress(questions, "Calibrating the LLM"), model.batch_size):
        for (_, parts), answer in zip(batch, Asker.ask(model.asker, batch), strict=True):
            if answer.probabilities is not None:
                found[question_key(parts)].append(np.log(answer.probabilities.clip(1e-12)))
    return found
