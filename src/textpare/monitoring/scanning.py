"""One pass over the new rows, which keeps only their sums and a sample."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from textpare.data.answer_columns import IS_UNREADABLE, unreadable_counts
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.known_words import KnownWords
from textpare.monitoring.tally import ScoreTally, Tally
from textpare.notices import progress
from textpare.tasks.predictor import Predictor

_SAMPLED_ROWS = 20_000  # among which new words and examples are found


@dataclass
class Scan:
    """What the pass found. Blank rows are left out.

    Attributes:
        by_day: The sums over each day's rows.
        sample: Rows from all over the input, by their indices in it.
        unreadable: How many cells of each feature column could not be read.
    """

    by_day: dict[int, Tally] = field(default_factory=dict)
    sample: dict[int, Example] = field(default_factory=dict)
    unreadable: Counter[str] = field(default_factory=Counter)


def scan(model: Predictor, words: KnownWords, batches: Iterable[Sequence[Example]], days: np.ndarray) -> Scan:
    """`days` has each row's day."""
    result = Scan()
    is_sampled = np.random.default_rng(0).random(len(days)) < _SAMPLED_ROWS / len(days)
    start = 0
    with progress(None, "Monitoring", len(days)) as bar:
        for rows in batches:
            batch = Batch.of(rows, model.text_rules)
            indices = np.arange(start, start + len(batch))
            has_text = ~batch.is_blank
            for position in np.flatnonzero(is_sampled[indices] & has_text).tolist():
                result.sample[start + position] = batch[position]

            result.unreadable += unreadable_counts(model.side_columns(batch, [IS_UNREADABLE]), model.columns.features)
            is_unfamiliar = words.is_unfamiliar(batch)
            scores = model.quick_scores(batch)
            batch_days = days[indices]
            for day in np.unique(batch_days[has_text]).tolist():
                is_counted = (batch_days == day) & has_text
                score_tally = None if scores is None else ScoreTally.of(model.task, scores[is_counted])
                tally = Tally(int(is_counted.sum()), int(is_unfamiliar[is_counted].sum()), score_tally)
                result.by_day[day] = result.by_day[day] + tally if day in result.by_day else tally
            start += len(batch)
            bar.update(len(batch))
    return result
