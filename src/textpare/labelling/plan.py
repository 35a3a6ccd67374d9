"""What the learner is told, and what it makes of that. Both are plain values, which pass between processes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from textpare.data.example import Example, TaskName
from textpare.data.feature_kinds import FeatureColumn
from textpare.data.near_copies import input_group_keys
from textpare.data.pile import SAMPLE_ROWS
from textpare.data.provenance import LIKELY, RANDOM
from textpare.labelling.pile import Key, Pile
from textpare.labelling.stopping import Screening

_SAMPLE_STEP = 1_000  # the sample grows by this many rows each time that so many are done
_RANDOM_STEP = 200  # the same for the random rows that are checked for near-copies ahead of their turn


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """The state of the labelling.

    Attributes:
        task: The kind of label.
        label_names: The classes or tags, even those that no row has yet.
        descriptions: What some of them mean.
        labelled: The labelled rows, the earliest first.
        skipped: Rows that have no label, and are not to be offered again.
        sample: Rows of the pile to learn its shape from, and to choose among.
        next_random: The rows that are drawn at random next, after any that have been.
        count: How many rows to choose.
        feature_kinds: How each of the rows' feature columns is read.
    """

    task: TaskName
    label_names: list[str]
    descriptions: Mapping[str, str] = field(default_factory=dict)
    labelled: dict[Key, Example]
    skipped: dict[Key, Example]
    sample: dict[Key, Example]
    next_random: dict[Key, Example]
    count: int
    feature_kinds: tuple[FeatureColumn, ...] = ()


def pile_sample(pile: Pile, done_count: int) -> dict[Key, Example]:
    """Return a lesson's `sample`. It changes seldom, so that the learner can keep its work on it."""
    size = SAMPLE_ROWS + min(SAMPLE_ROWS, done_count // _SAMPLE_STEP * _SAMPLE_STEP)
    return pile.examples(pile.choosable(size))


def next_random_rows(pile: Pile, done: Collection[Key], count: int = 0) -> dict[Key, Example]:
    """Return a lesson's `next_random`, with a good many more than `count` rows that are not done."""
    open_positions = (position for position, key in enumerate(pile.order) if key not in done)
    position = next(islice(open_positions, 2 * count, None), len(pile.order))
    return pile.examples(pile.order[: (position // _RANDOM_STEP + 2) * _RANDOM_STEP])


def copy_groups(rows: Mapping[Key, Example]) -> dict[Key, bytes]:
    """Return an id for each row, which it shares with its near-copies."""
    return dict(zip(rows, input_group_keys(rows.values()), strict=True))


@dataclass(frozen=True)
class Guess:
    """The model's answer for a row.

    Attributes:
        label: A class, a list of tags, or a score.
        ranking: The likeliest classes or tags, in order.
        words: The words that speak `for` the answer and `against` it.
    """

    label: Any
    ranking: list[str] = field(default_factory=list)
    words: dict[str, list[str]] = field(default_factory=dict)


class Offer(NamedTuple):
    """A row to label. A random one has no guess, which might sway its label and so the score."""

    key: Key
    chosen_by: str
    guess: Guess | None = None

    def as_marked_in(self, pile: Pile) -> "Offer":
        """Return it with the row's `chosen_by` in the pile, if any. A draw among chosen rows is no random sample."""
        if self.chosen_by == LIKELY:  # nor are the likeliest among random rows
            return self
        mark = pile.earlier_mark(self.key) or self.chosen_by
        return Offer(self.key, mark, None if mark == RANDOM else self.guess)


class Verdict(NamedTuple):
    """What the other rows say of a labelled one: its likeliest label, and the probability that its own is wrong."""

    suggestion: Any
    doubt: float


class Point(NamedTuple):
    """The score after so many labels, with its 95% interval."""

    labels: int
    score: float
    low: float
    high: float


@dataclass(frozen=True)
class Curve:
    """The score against the labels so far.

    Attributes:
        metric: The score's name, as in metrics.json.
        points: The last is of all the labels.
        scored_rows: The number of random rows behind every point.
        gain: What as many labels again are forecast to gain, on the scale of `Task.regrets`.
    """

    metric: str
    points: list[Point]
    scored_rows: int
    gain: float


@dataclass(frozen=True)
class Plan:
    """What the learner made of a lesson.

    Attributes:
        groups: The `copy_groups` of all the lesson's rows.
        offers: The rows to label next, the best first. None is a copy of another, or of a row that is done.
        verdicts: On the labelled rows.
        curve: None until there are enough random rows.
        is_final: False if the learner has read only a part of the sample so far, and should be asked again.
        screening: Under `--find`, how far that has come.
    """

    groups: dict[Key, bytes]
    offers: list[Offer] = field(default_factory=list)
    verdicts: dict[Key, Verdict] = field(default_factory=dict)
    curve: Curve | None = None
    is_final: bool = True
    screening: Screening | None = None
