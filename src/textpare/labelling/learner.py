"""One round of the labelling loop: learn from the labels so far, and choose the rows to label next."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from textpare.data.example import Example
from textpare.data.label_sets import TASKS_WITH_NAMED_LABELS, label_names_of
from textpare.data.label_values import label_texts
from textpare.data.provenance import DIVERSE, UNSURE
from textpare.labelling.choosing import choose, nearness, weights_by_margin
from textpare.labelling.curve import learning_curve
from textpare.labelling.features import FeatureSpace, RowFeatures
from textpare.labelling.model import KernelModel, rounded
from textpare.labelling.pile import Key
from textpare.labelling.plan import Guess, Lesson, Offer, Plan, Verdict, copy_groups
from textpare.linear.label_errors import label_error_probabilities
from textpare.linear.static import StaticVectors
from textpare.networks.embedder import Embedder
from textpare.networks.encoder import embedding_table
from textpare.networks.pretrained import DEFAULT_BACKBONE, warn_of_unknown_tokens
from textpare.tasks.kinds import TASKS
from textpare.tasks.task import Task

_MOST_LEARNED_ROWS = 3_000  # a solve's time grows with their cube
_FEWEST_LABELS_FOR_MARGINS = 30  # before that, what the model is unsure of is noise


class Learner:
    """Makes a plan of each lesson, and keeps its work on the pile from one to the next.

    Attributes:
        model: That of the last lesson, if its labels were enough for one.
    """

    def __init__(self, backbone: str | None = None, rows_a_round: int | None = None) -> None:
        """With `rows_a_round`, a round reads only so many more rows of the sample, so that a first plan comes soon."""
        self.backbone = backbone or DEFAULT_BACKBONE
        self.rows_a_round = rows_a_round
        self.model: KernelModel | None = None
        self._embeddings: dict[tuple[str, str | None], np.ndarray] = {}
        self._groups: dict[Key, bytes] = {}
        self._sample_keys: list[Key] = []

    def plan(self, lesson: Lesson) -> Plan:
        self._read_sample(lesson)
        self._group_copies(lesson)
        learned = _thinned(lesson.labelled)
        name_rows = _name_rows(lesson, has_pairs=self._space.has_pairs)
        self.model = self._fit(lesson, name_rows, list(learned.values()))
        offers = self._offers(lesson, name_rows, _guiding_rows(list(learned.values())))

        verdicts = {}
        curve = None
        if self.model and learned:
            verdicts = dict(zip(learned, _verdicts(self.model, list(learned.values())), strict=True))
            curve = learning_curve(self.model, self._space.sample)
        return Plan(self._groups, offers, verdicts, curve, is_final=len(self._sample_keys) >= len(lesson.sample))

    def features(self, rows: Sequence[Example]) -> RowFeatures:
        return self._space.features(rows, self._embed(rows))

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder.as_published(self.backbone)

    @cached_property
    def _static(self) -> StaticVectors:
        return StaticVectors.of_table(embedding_table(self.backbone), self._embedder.tokenizer.backend_tokenizer)

    def _embed(self, rows: Sequence[Example]) -> np.ndarray:
        new_rows = [row for row in rows if (row.text, row.text_pair) not in self._embeddings]
        if new_rows:
            for row, embedding in zip(new_rows, self._embedder.embed(new_rows, cached=True), strict=True):
                self._embeddings[row.text, row.text_pair] = embedding
        return np.stack([self._embeddings[row.text, row.text_pair] for row in rows])

    def _read_sample(self, lesson: Lesson) -> None:
        """Fit the features on the sample, unless they are. If the whole pile is in reserve, its next rows serve."""
        sample = lesson.sample or lesson.next_random
        most_rows = len(self._sample_keys) + self.rows_a_round if self.rows_a_round else None
        keys = list(islice(sample, most_rows))
        if keys == self._sample_keys:
            return
        rows = [sample[key] for key in keys]
        if not self._sample_keys:
            tokenizer = self._embedder.tokenizer.backend_tokenizer
            warn_of_unknown_tokens(tokenizer, [row.whole for row in rows], self.backbone, "--backbone")
        self._space = FeatureSpace(rows, self._embed(rows), self._static, lesson.feature_kinds)
        self._coverage = nearness(self._space.sample.positions, self._space.sample.positions)
        self._sample_keys = keys

    def _group_copies(self, lesson: Lesson) -> None:
        rows = lesson.sample | lesson.next_random | lesson.skipped | lesson.labelled
        if not rows.keys() <= self._groups.keys():
            self._groups = copy_groups(rows)

    def _fit(self, lesson: Lesson, name_rows: list[Example], rows: list[Example]) -> KernelModel | None:
        task = _task_of(lesson, name_rows + rows)
        return KernelModel.fit(self.features(name_rows + rows), task, len(name_rows)) if task else None

    def _offers(self, lesson: Lesson, name_rows: list[Example], guiding_rows: list[Example]) -> list[Offer]:
        taken_groups = {self._groups[key] for key in (*lesson.labelled, *lesson.skipped)}
        candidates = []
        for index, key in enumerate(self._sample_keys):
            if key in lesson.sample and self._groups[key] not in taken_groups:
                taken_groups.add(self._groups[key])
                candidates.append(index)

        sample = self._space.sample
        covered = np.zeros(len(sample), np.float32)
        if guiding_rows:
            guiding_positions = self._space.positions(self._embed(guiding_rows))
            covered = nearness(guiding_positions, sample.positions).max(axis=0)
        weights = np.ones(len(sample), np.float32)
        chosen_by = DIVERSE
        guide = self._fit(lesson, name_rows, guiding_rows) if len(guiding_rows) >= _FEWEST_LABELS_FOR_MARGINS else None
        if guide and guide.rule.confidence_varies:
            weights = weights_by_margin(guide.rule.margins(guide.scores(sample)))
            chosen_by = UNSURE
        chosen = choose(self._coverage, covered, weights, candidates, lesson.count)

        guesses: Sequence[Guess | None] = [None] * len(chosen)
        if self.model and chosen:
            guesses = self.model.guesses(sample.take(np.array(chosen)), self._space)
        return [Offer(self._sample_keys[index], chosen_by, guess) for index, guess in zip(chosen, guesses, strict=True)]


def _thinned(labelled: dict[Key, Example]) -> dict[Key, Example]:
    """Return the rows or, if they are too many to learn from, some at even steps."""
    keys = list(labelled)
    positions = np.linspace(0, len(keys) - 1, min(len(keys), _MOST_LEARNED_ROWS)).round().astype(int)
    return {keys[position]: labelled[keys[position]] for position in positions.tolist()}


def _guiding_rows(rows: list[Example]) -> list[Example]:
    """Return the labelled rows that guide the choice: the chosen ones, and random ones only where those are the most.

    Picks keep away from the rows that guide them. Left out of the model, such a row is then lonelier than a new row
    would be, and a score on it comes out some five points too low.
    """
    chosen_rows = [row for row in rows if row.is_chosen]
    other_rows = [row for row in rows if not row.is_chosen]
    return chosen_rows + other_rows[len(chosen_rows) :]


def _name_rows(lesson: Lesson, *, has_pairs: bool) -> list[Example]:
    """Return a training row for each label's name and description, so that there are guesses from the start."""
    if has_pairs:
        return []
    task = TASKS[lesson.task]()
    return [Example(text, task.label_for(name)) for name, text in label_texts(lesson.label_names, lesson.descriptions)]


def _task_of(lesson: Lesson, rows: Sequence[Example]) -> Task | None:
    """Return the task of the labels that these rows have, or None if they all have the same."""
    labels = [row.label for row in rows]
    if len(set(labels)) < 2:
        return None
    names = {name for row in rows for name in label_names_of(row)} if lesson.task in TASKS_WITH_NAMED_LABELS else ()
    return TASKS[lesson.task].of(sorted(names), labels)


def _verdicts(model: KernelModel, rows: Sequence[Example]) -> list[Verdict]:
    targets = model.rule.targets([row.label for row in rows])
    doubts = label_error_probabilities(model.rule, model.left_out_scores, targets)
    suggestions = map(rounded, model.rule.answers(model.left_out_scores))
    return list(map(Verdict, suggestions, doubts.tolist()))
