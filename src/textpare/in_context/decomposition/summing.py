"""Choosing a part of a partition by summing the probabilities of its labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textpare.in_context.decomposition.asking import Answer, Asker, Question, index_of_part
from textpare.in_context.labels.space import Label, Partition


class SummingAsker(Asker):
    """Asks for the label in place of the part, and chooses the part whose labels' probabilities add up highest.

    A small model knows a label far better than a lettered group. Without log-probabilities, the chosen part is the one
    that holds the LLM's answer.
    """

    def ask(self, questions: Sequence[Question]) -> list[Answer]:
        label_questions: list[Question] = [(query, (query.space.joined(parts),)) for query, parts in questions]
        label_answers = super().ask(label_questions)
        answers = []
        for (query, parts), label_answer in zip(questions, label_answers, strict=True):
            if len(parts) == 1:
                answers.append(label_answer)
            else:
                labels = query.space.joined(parts).answers
                answers.append(_as_choice_of_part(label_answer, labels, parts))
        return answers


def _as_choice_of_part(label_answer: Answer, labels: Sequence[Label], parts: Partition) -> Answer:
    """Turn an answer that chose among `labels` into one that chooses among `parts`."""
    if label_answer.probabilities is None:
        label_probabilities = None
        part_probabilities = None
        chosen_part = parts[index_of_part(parts, label_answer.choice)]
    else:
        label_probabilities = dict(zip(labels, label_answer.probabilities.tolist(), strict=True))
        part_probabilities = _sum_by_part(label_probabilities, parts)
        chosen_part = parts[int(part_probabilities.argmax())]

    part_trace = {
        "partition": [str(part) for part in parts],
        "answer": str(chosen_part),
        "narrowed_to": chosen_part.extent,
    }
    return replace(
        label_answer,
        choice=chosen_part,
        probabilities=part_probabilities,
        label_probabilities=label_probabilities,
        trace=label_answer.trace | part_trace,
    )


def _sum_by_part(label_probabilities: dict[Label, float], parts: Partition) -> np.ndarray:
    """Return each part's total probability, shape (parts,)."""
    totals = []
    for part in parts:
        totals.append(sum(probability for label, probability in label_probabilities.items() if label in part))
    return np.array(totals)
