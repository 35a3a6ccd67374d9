"""The (text, demonstrations, label space, score) tuples that the score predictor trains on."""

from collections.abc import Sequence
from dataclasses import dataclass

from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.in_context.decomposition.asking import Answer, Query, Question
from textpare.in_context.decomposition.candidates import Proposed
from textpare.in_context.decomposition.policies import FLAT
from textpare.in_context.decomposition.tuples import Explored, explore
from textpare.in_context.labels.space import Label
from textpare.in_context.prompter import Prompter
from textpare.notices import progress

VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class ScoreTuples:
    """Labelled texts with their tuples, split by text, and every answer that the LLM gave about them."""

    train: Sequence[Explored | Proposed]
    validation: Sequence[Explored | Proposed]
    answers: dict[Question, Answer]


def build_tuples(prompter: Prompter, max_texts: int | None) -> ScoreTuples:
    """Ask the LLM about some of the pool's texts under every fixed policy or, in generation, for candidates."""
    queries, labels = tuple_queries(prompter, max_texts)
    texts: Sequence[Explored | Proposed]
    answers: dict[Question, Answer] = {}
    if prompter.asker.writes_candidates:
        walks = []
        for batch in chunks(progress(queries, "Building tuples"), prompter.batch_size):
            walks += prompter.walk(batch, FLAT)
        texts = [Proposed(walk, label) for walk, label in zip(walks, labels, strict=True)]
    else:
        method = prompter.method
        batch_size = prompter.batch_size if prompter.on_server else prompter.settings.concurrency
        texts, answers = explore(queries, labels, prompter.asker, method.width, method.depth, batch_size)

    texts = [text for text in texts if text.tuples()]
    require(len(texts) > 1, "The LLM failed on nearly every question, so there are no tuples to train on.")
    validation_count = max(1, round(VALIDATION_SHARE * len(texts)))
    return ScoreTuples(texts[validation_count:], texts[:validation_count], answers)


def tuple_queries(prompter: Prompter, max_texts: int | None, *, dry: bool = False) -> tuple[list[Query], list[Label]]:
    """Return a fifth of the pool's distinct texts, with demonstrations from the other four fifths, and their labels."""
    pool = prompter.pool
    held_out, rest = pool.held_out(prompter.demonstrations.seed)
    rows = pool.take(held_out[:max_texts])
    queries = prompter.queries(rows, prompter.method, pool=pool.take(rest), dry=dry)
    return queries, [row.label for row in rows.examples]
