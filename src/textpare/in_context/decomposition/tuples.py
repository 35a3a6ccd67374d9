"""The score predictor's training data: the loss that each partition led to, at every step that a walk can reach."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from textpare.data.prediction import OK
from textpare.data.streaming import chunks
from textpare.in_context.decomposition.asking import BAD_REPLY, Answer, Asker, Query, Question
from textpare.in_context.decomposition.policies import Fixed
from textpare.in_context.decomposition.walker import Walk, walk
from textpare.in_context.labels.space import Label, Partition
from textpare.notices import progress


@dataclass(frozen=True)
class Explored:
    """One labelled text, walked under every fixed policy.

    Attributes:
        truth: The text's label.
        walks: The walk under each policy, the policies with the fewest splits first.
        uses_expected_score: Whether a walk is judged by its expected score, and not by the LLM's own answer.
    """

    query: Query
    truth: Label
    walks: dict[Fixed, Walk]
    uses_expected_score: bool = False

    def loss(self, policy: Fixed) -> float:
        """Return the loss that a fixed policy had on this text."""
        return self.loss_of(self.walks[policy])

    def loss_of(self, row_walk: Walk) -> float:
        """Return the loss of any finished walk of this text."""
        label = row_walk.best_guess() if self.uses_expected_score else row_walk.label
        assert label is not None
        return self.query.space.loss(label, self.truth)

    def tuples(self) -> dict[Partition, float]:
        """Return, for each partition, the loss after asking about it and then for the label within the chosen part.

        With the text and its demonstrations, these are the paper's tuples (Eq. 4).
        """
        losses: dict[Partition, float] = {}
        for policy, row_walk in self.walks.items():
            if row_walk.status not in (OK, BAD_REPLY):  # a server's fault says nothing about the partition
                continue
            # An earlier split gets its loss from the shorter policy that ends with it.
            last_split_index = max(0, len(policy.widths) - 1)
            for parts, _ in row_walk.steps[last_split_index:]:
                losses.setdefault(parts, self.loss(policy))
        return losses


def fixed_policies(width: int, depth: int) -> list[Fixed]:
    """Return every policy that splits up to `depth - 1` times into 2 to `width` parts, the shortest first."""
    policies = []
    for split_count in range(depth):
        policies += [Fixed(widths) for widths in product(range(2, width + 1), repeat=split_count)]
    return policies


def explore(
    queries: Sequence[Query], truths: Sequence[Label], asker: Asker, width: int, depth: int, batch_size: int
) -> tuple[list[Explored], dict[Question, Answer]]:
    """Walk each labelled text under every fixed policy.

    Returns:
        The explored texts, and the answer to every question that was asked. With those answers as its memo, any other
        policy can walk these texts without calling the LLM.
    """
    policies = fixed_policies(width, depth)
    memo: dict[Question, Answer] = {}
    explored = []
    with progress(None, "Building tuples", len(queries)) as bar:
        for batch in chunks(zip(queries, truths, strict=True), batch_size):
            batch_queries = [query for query, _ in batch]
            batch_walks = {policy: walk(batch_queries, policy, asker, memo) for policy in policies}
            for index, (query, truth) in enumerate(batch):
                text_walks = {policy: batch_walks[policy][index] for policy in policies}
                explored.append(Explored(query, truth, text_walks, asker.uses_expected_score))
            bar.update(len(batch))
    return explored, memo
