"""Answering a question about groups by their members' probabilities."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textpare.in_context.decomposition.asking import Answer, Asker, Question
from textpare.in_context.labels.space import Partition, Texts, joined


class SummingAsker(Asker):
    """A small model knows a label far better than a lettered group, so it is asked for the label. Without
    log-probabilities the group is that of its answer."""

    def ask(self, questions: Sequence[Question]) -> list[Answer]:
        answers = super().ask([(query, (joined(parts, query.space),)) for query, parts in questions])
        return [
            _summed(answer, parts, joined(parts, query.space).answers) if parts[1:] else answer
            for (query, parts), answer in zip(questions, answers, strict=True)
        ]


def _summed(answer: Answer, parts: Partition, labels: Sequence[object]) -> Answer:
    members = sums = None
    choice = next((part for part in parts if answer.choice in part), parts[-1])
    if answer.probabilities is not None:
        members = dict(zip(labels, answer.probabilities.tolist(), strict=True))
        sums = np.array([sum(chance for label, chance in members.items() if label in part) for part in parts])
        choice = parts[int(sums.argmax())]
    assert not isinstance(choice, Texts)
    trace = {"partition": list(map(str, parts)), "answer": str(choice), "narrowed_to": choice.extent}
    return replace(answer, choice=choice, probabilities=sums, members=members, trace=answer.trace | trace)
