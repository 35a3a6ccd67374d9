"""A cascade as a trained model that users can call."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from textpare.cascade.cascade import SCORE_COLUMNS, Cascade
from textpare.cascade.recall import RecallEvidence, RecallRule
from textpare.cascade.scorer import ScorerOutput
from textpare.cascade.storage import save_cascade
from textpare.data.answer_columns import SIDE_COLUMNS, AnswerColumns, concatenated
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.label_values import named_label
from textpare.data.prediction import Prediction
from textpare.data.text_rows import TextRows
from textpare.errors import TextpareError
from textpare.tasks.bounds import RISK, rows_needed
from textpare.tasks.predictor import DEFAULTS, NO_RECALL, Options, Predictor
from textpare.tasks.task import Task
from textpare.text.cleaning import one_line
from textpare.text.splitting import text_sizes
from textpare.text.utf8 import slices_by_size
from textpare.threads import in_threads, thread_count

# Names of baselines, as the metric keys spell them.
FULL = "full"  # every row is sent through every stage
NO_LLM = "no_llm"  # the model without its LLM

_TEXTS_AT_ONCE = 64  # minimizing this many costs little more than minimizing one
# Work is counted in bytes of text.
_LEAST_SLICE_WORK = 50_000  # less is not worth a thread
_MOST_SLICE_WORK = 400_000  # in more, words recur more often, but the arrays outgrow the caches
_LINEAR_ROW_WORK = 100
_NETWORK_ROW_WORK = 2_000  # far less than a row costs the network, which shares out the rows of a lone slice itself


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CascadeModel(Predictor):
    """Answers rows through its cascade. The classifier and `icl` each add their own extras to this."""

    cascade: Cascade
    recall_evidence: RecallEvidence | None = None

    @property
    def task(self) -> Task:
        return self.cascade.stages[0].decision_rule

    @property
    def calls_llm(self) -> bool:
        return not all(scorer.is_self_contained for scorer in self.cascade.scorers)

    def answer_columns(self, rows: Sequence[Example], options: Options, names: Collection[str]) -> AnswerColumns:
        """Where the scores say all that is asked for, no `Prediction` is built, and the cores share the rows."""
        self.check(options)
        score_names = [name for name in names if name not in SIDE_COLUMNS]
        follows_from_scores = SCORE_COLUMNS.issuperset(score_names) and not options.out_of_scope
        if not rows or not follows_from_scores or self.calls_llm or self.columns.image:
            return super().answer_columns(rows, options, names)
        cascade = self._cascade_without_baselines.with_recall(self.recall_rules(options))

        def answer_slice(row_slice: slice) -> AnswerColumns:
            batch = Batch.of(rows[row_slice], self.text_rules)
            results = cascade.run(batch, send_all=not options.cascade)
            return cascade.columns(batch, results, score_names) | self.side_columns(batch, names)

        if all(scorer.runs_in_threads for scorer in cascade.scorers):
            return concatenated(list(in_threads(answer_slice, self._slices_for_threads(rows))))
        starts = range(0, len(rows), self.batch_size)
        return concatenated([answer_slice(slice(start, start + self.batch_size)) for start in starts])

    def answer(self, rows: Sequence[Example], options: Options = DEFAULTS) -> list[Prediction]:
        self.check(options)
        return self.under(options).run(Batch.of(rows, self.text_rules), send_all=not options.cascade)

    def check(self, options: Options) -> None:
        super().check(replace(options, min_recall={}))
        self.recall_rules(options)

    def under(self, options: Options) -> Self:
        """Return the model whose cascade keeps to the options' `min_recall`."""
        if not options.min_recall:
            return self
        return replace(self, cascade=self.cascade.with_recall(self.recall_rules(options)))

    def recall_rules(self, options: Options) -> list[RecallRule]:
        """Return the rules for the options' `min_recall`, or say why it cannot be promised."""
        rules = []
        for name, recall in options.min_recall.items():
            column = self.labels.index(named_label(name, self.labels, "min_recall"))
            if self.recall_evidence is None:
                raise TextpareError(NO_RECALL)
            rule = self.recall_evidence.rule(column, recall)
            if rule is None:
                raise TextpareError(_too_few_rows(self.labels[column], recall, self.recall_evidence.row_count(column)))
            rules.append(rule)
        return rules

    def quick_scores(self, batch: Batch) -> np.ndarray:
        return self._quick_cascade.run(batch, send_all=True)[-1].blended

    def run(self, batch: Batch, *, send_all: bool = False, known: Sequence[ScorerOutput] = ()) -> list[Prediction]:
        """Return the cascade's predictions. The arguments are those of `Cascade.run`."""
        results = self.cascade.run(batch, send_all=send_all, known=known)
        texts_read = [output.fields["text"] for output in known if "text" in output.fields]
        if texts_read:
            return self.cascade.predictions(batch, results, texts_read[0])
        texts_on_demand = _TextsOnDemand(batch, self.input_texts)
        return self.cascade.predictions(batch, results, [partial(texts_on_demand, row) for row in range(len(batch))])

    def input_texts(self, batch: Batch) -> list[str]:
        """Return what a later stage would read of each row, for the `text` of rows that never reached it."""
        return [as_one_text(texts) for texts in batch.by_row([one_line(text) for text in batch.texts.unmarked])]

    def stage_shares(self, predictions: Sequence[Prediction]) -> dict[str, float]:
        stages = self.cascade.stages
        shares = {}
        for index, (previous, stage) in enumerate(pairwise(stages), 1):
            if previous.threshold is not None or not stage.scorer.is_self_contained:
                from_here_on = {later.name for later in stages[index:]}
                reached = [prediction.stage in from_here_on for prediction in predictions]
                shares[share_key(stage.name)] = float(np.mean(reached))
        return shares

    def plan(self, sample: Sequence[Example], count: int, options: Options = DEFAULTS) -> str:
        self.check(options)
        if not self.calls_llm:
            return super().plan(sample, count, options)
        batch = Batch.of(sample, self.text_rules)
        send_all = not options.cascade
        before_llm = self.under(options).cascade.without_external_stages()
        index = len(before_llm.stages) - 1
        results = before_llm.run(batch, send_all=send_all)
        if len(results) > index:
            sent = self.cascade.passed_on(index, results[index], batch, send_all=send_all)
            if len(sent.rows):
                sent_count = round(count * len(sent.rows) / len(batch))
                return self.cascade.stages[index + 1].scorer.plan(batch.take(sent.rows), sent, sent_count)
        return f"Predictions: about 0 LLM calls. None of the first {len(batch):,} rows would go to the LLM."

    def warm_up(self) -> None:
        sample = Batch.of([self.example_row], self.text_rules)
        for scorer in self.cascade.scorers:
            scorer.warm_up(sample)

    def write_files(self, folder: Path) -> None:
        save_cascade(self.cascade, folder)
        if self.recall_evidence:
            self.recall_evidence.save(folder)

    @cached_property
    def _quick_cascade(self) -> Cascade:
        return self.cascade.quick().without_baselines()

    @cached_property
    def _cascade_without_baselines(self) -> Cascade:
        return self.cascade.without_baselines()

    def _slices_for_threads(self, rows: Sequence[Example]) -> list[slice]:
        """Cut the rows into even slices of work, so that each core gets as many."""
        texts = rows.texts if isinstance(rows, TextRows) else [row.text for row in rows]
        work = text_sizes(texts) + (_LINEAR_ROW_WORK if self.is_linear else _NETWORK_ROW_WORK)
        total_work = int(work.sum())
        threads = min(thread_count(), max(1, total_work // _LEAST_SLICE_WORK))
        slices_a_thread = math.ceil(total_work / _MOST_SLICE_WORK / threads)
        return slices_by_size(work, math.ceil(total_work / threads / slices_a_thread))


def _too_few_rows(label: str, recall: float, row_count: int) -> str:
    message = (
        f"A recall of {100 * recall:g}% for {label!r} would take {rows_needed(recall):,} held-out rows of it, and the "
        f"fit had {row_count:,}. Label more"
    )
    most_recall = math.floor(100 * RISK ** (1 / row_count)) / 100 if row_count else 0
    return f"{message}, or ask for at most {most_recall:g}." if most_recall else f"{message}."


def share_key(stage_name: str) -> str:
    """Return the key of the metric that says what share of the rows reached this stage."""
    return f"cascade/{stage_name}_share"


def as_one_text(texts: Sequence[str | None]) -> str:
    """Return a row's text, or a pair's two, as `Prediction.text` shows them."""
    return " | ".join(filter(None, texts))


@dataclass
class _TextsOnDemand:
    """Works out the text of a row in a batch when it is asked for, along with those of the next few rows."""

    batch: Batch
    input_texts: Callable[[Batch], list[str]]
    texts: dict[int, str] = field(default_factory=dict)

    def __call__(self, row: int) -> str:
        if row not in self.texts:
            rows = range(row, min(row + _TEXTS_AT_ONCE, len(self.batch)))
            self.texts.update(zip(rows, self.input_texts(self.batch.take(rows)), strict=True))
        return self.texts[row]
