"""The score predictor's training data: what each partition led to, at every node that inference can reach."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from textpare.data.streaming import chunks
from textpare.in_context.decomposition.asking import Answer, Asker, Query, Question
from textpare.in_context.decomposition.policies import Fixed
from textpare.in_context.decomposition.walker import Walk, walk
from textpare.in_context.labels.space import Label, Partition
from textpare.notices import progress


@dataclass(frozen=True)
class Explored:
    """One labelled text, walked under every fixed policy. With `expects`, a score is a walk's expected value."""

    query: Query
    truth: Label
    walks: dict[Fixed, Walk]
    expects: bool = False

    def loss(self, policy: Fixed) -> float:
        return self.loss_of(self.walks[policy])

    def loss_of(self, one: Walk) -> float:
        label = one.best_guess() if self.expects else one.label
        assert label is not None
        return self.query.space.loss(label, self.truth)

    def tuples(self) -> dict[Partition, float]:
        """With the text and its demonstrations, these are the paper's tuples (Eq. 4): the loss after asking about a
        partition and then for the answer within the chosen part. A walk that a server fault spoiled gives none."""
        found: dict[Partition, float] = {}
        for policy, one in self.walks.items():
            if one.status in ("ok", "bad_reply"):
                for parts, _ in one.steps[max(0, len(policy.widths) - 1) :]:
                    found.setdefault(parts, self.loss(policy))
        return found


def fixed_policies(width: int, depth: int) -> list[Fixed]:
    """Every way to split up to `depth - 1` times, the shortest first."""
    return [Fixed(widths) for splits in range(depth) for widths in product(range(2, width + 1), repeat=splits)]


def explore(
    queries: Sequence[Query], truths: Sequence[Label], asker: Asker, width: int, depth: int, batch_size: int
) -> tuple[list[Explored], dict[Question, Answer]]:
    """Also returns every answer, with which any other policy can walk these rows for nothing."""
    memo: dict[Question, Answer] = {}
    explored = []
    with progress(None, "Building tuples", len(queries)) as bar:
        for batch in chunks(zip(queries, truths, strict=True), batch_size):
            walks = {
                policy: walk([query for query, _ in batch], policy, asker, memo)
                for policy in fixed_policies(width, depth)
            }
            for row, (query, truth) in enumerate(batch):
                explored.append(
                    Explored(query, truth, {policy: found[row] for policy, found in walks.items()}, asker.expects)
                )
            bar.update(len(batch))
    return explored, memo
