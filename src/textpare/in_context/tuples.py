"""The (text, in-context, label space, score) tuples that the score predictor trains on."""

from collections.abc import Sequence
from dataclasses import dataclass

from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.in_context.decomposition.asking import Answer, Query, Question
from textpare.in_context.decomposition.candidates import Proposed
from textpare.in_context.decomposition.policies import FLAT
from textpare.in_context.decomposition.tuples import Explored, explore
from textpare.in_context.labels.space import Label
from textpare.in_context.model import InContextModel
from textpare.notices import progress

VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class ScoreTuples:
    """Labelled texts with their tuples, split by text, and every answer that the LLM gave about them."""

    train: Sequence[Explored | Proposed]
    validation: Sequence[Explored | Proposed]
    answers: dict[Question, Answer]


def build_tuples(model: InContextModel, max_texts: int | None) -> ScoreTuples:
    queries, truths = tuple_texts(model, max_texts)
    explored: Sequence[Explored | Proposed]
    answers: dict[Question, Answer] = {}
    if model.proposes:
        batches = chunks(progress(queries, "Building tuples"), model.batch_size)
        explored = list(map(Proposed, (one for batch in batches for one in model.walk(batch, FLAT)), truths))
    else:
        batch_size = model.batch_size if model.on_server else model.settings.concurrency
        explored, answers = explore(queries, truths, model.asker, model.method.width, model.method.depth, batch_size)
    explored = [text for text in explored if text.tuples()]
    require(len(explored) > 1, "The LLM failed on nearly every question, so there are no tuples to train on.")
    held = max(1, round(VALIDATION_SHARE * len(explored)))
    return ScoreTuples(explored[held:], explored[:held], answers)


def tuple_texts(model: InContextModel, max_texts: int | None, *, dry: bool = False) -> tuple[list[Query], list[Label]]:
    """A fifth of the pool's distinct texts, each with demonstrations from the other four fifths."""
    held, rest = model.pool.held_out(model.demonstrations.seed)
    texts = model.pool.take(held[:max_texts])
    labels = [row.label for row in texts.examples if row.label is not None]
    return model.queries(texts, model.method, pool=model.pool.take(rest), dry=dry), labels
