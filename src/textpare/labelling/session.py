"""What the people at the page can do: answer, skip, undo, and change the labels. None of it waits for the model."""

import threading
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from textpare.data.provenance import LIKELY, LLM, PERSON, RANDOM, UNSURE
from textpare.errors import TextpareError
from textpare.labelling import label_names
from textpare.labelling.answers import Answer, renamed, renamed_label
from textpare.labelling.journal import Change
from textpare.labelling.label_file import LabelFile
from textpare.labelling.pile import Key
from textpare.labelling.plan import Guess, Offer, Plan, copy_groups, next_random_rows
from textpare.labelling.stopping import Screening
from textpare.labelling.turns import next_offer
from textpare.storage import digest

_MOST_TABS = 20  # that are remembered
_MOST_UNDO_STEPS = 500


class Conflict(TextpareError):
    """Another tab has changed the row since this one was shown it."""


class _Step(NamedTuple):
    """What undoing an answer or a skip takes: the row as it was offered, and its state before and after."""

    offer: Offer
    was_given: bool  # by the loop, and not picked from a list
    answer_before: Answer | None
    was_skipped: bool
    answer_after: Answer | None


@dataclass
class _Tab:
    offer: Offer | None = None  # the row that the loop has given it
    steps: deque[_Step] = field(default_factory=lambda: deque(maxlen=_MOST_UNDO_STEPS))


class Session:
    """The labelling of one file, from any number of browser tabs. Hold `file.lock` around each call.

    Attributes:
        plan: The learner's latest. The first is made without it, and only knows the near-copies of the next rows.
        learner_problem: Why the learner has stopped, if it has.
        saving_problem: Why the output is behind the journal, if it is stuck so.
        has_changed: Set by each change, for the learner.
    """

    def __init__(self, file: LabelFile, screening: Screening | None = None) -> None:
        self.file = file
        progress = file.progress()
        done = progress.labelled | progress.skipped
        self.plan = Plan(copy_groups(done | next_random_rows(file.pile, done)), is_final=False, screening=screening)
        self.learner_problem = ""
        self.saving_problem = ""
        self.has_changed = threading.Event()
        self._tabs: dict[str, _Tab] = {}

    def current_offer(self, tab_id: str) -> Offer | None:
        """Return the row that the loop gives this tab. It stays the same until some tab answers or skips it."""
        tab = self._tab(tab_id)
        if tab.offer is None:
            held_elsewhere = {other.offer.key for other in self._tabs.values() if other.offer}
            offer = next_offer(self.file, self.plan, held_elsewhere)
            tab.offer = offer and offer.as_marked_in(self.file.pile)
        return tab.offer

    def held_offer(self, tab_id: str) -> Offer | None:
        return self._tab(tab_id).offer

    def checked_suggestion(self, value: Any) -> Any:
        """Return a guess that a tab says it showed, or None if that can be no label."""
        try:
            return None if value is None else label_names.checked_label(self.file, value)
        except TextpareError:
            return None

    def picked_offer(self, key: Key) -> Offer:
        """Return the offer of a row that the person has picked, from a search or among the earlier answers."""
        answer = self.file.answers.get(key)
        if answer is None:
            return Offer(key, LIKELY)
        # Among the person's random rows, one that they picked from the LLM's would not be random.
        chosen_by = UNSURE if (answer.labelled_by, answer.chosen_by) == (LLM, RANDOM) else answer.chosen_by
        verdict = self.plan.verdicts.get(key)
        return Offer(key, chosen_by, Guess(verdict.suggestion) if verdict and chosen_by != RANDOM else None)

    def version(self, key: Key) -> str:
        """Return what changes when the row's answer does. A tab sends back the one that it was shown."""
        answer = self.file.answers.get(key)
        return digest(answer.label, answer.labelled_by)[:16] if answer else ""

    def can_undo(self, tab_id: str) -> bool:
        return bool(self._tab(tab_id).steps)

    def answer(self, tab_id: str, offer: Offer, version: str, value: Any) -> None:
        label = label_names.checked_label(self.file, value)
        earlier = self.file.answers.get(offer.key)
        is_repeated = earlier is not None and (earlier.label, earlier.labelled_by) == (label, PERSON)
        if is_repeated:  # such as after a reply that never arrived
            self._let_go(offer.key)
            return
        self._check_version(offer.key, version)
        suggestion = self.checked_suggestion(offer.guess.label) if offer.guess else None
        answer = Answer(label, offer.chosen_by, PERSON, suggestion)
        self._take_step(tab_id, offer, Change({offer.key: answer}, {offer.key: False}))

    def skip(self, tab_id: str, offer: Offer) -> None:
        """Never offer the row again. Any label that it has stays."""
        self._take_step(tab_id, offer, Change(skips={offer.key: True}))

    def undo(self, tab_id: str) -> Offer:
        """Take back the tab's last answer or skip, and return that row's offer."""
        tab = self._tab(tab_id)
        if not tab.steps:
            raise TextpareError("There is nothing to undo. Earlier answers can be changed under Review.")
        step = tab.steps[-1]
        key = step.offer.key
        if self.file.answers.get(key) != step.answer_after:
            tab.steps.pop()
            raise Conflict("Another tab has changed that answer since, so it was not undone.")
        if step.answer_before:
            label_names.checked_label(self.file, step.answer_before.label)  # which may have been removed since
        self._commit(Change({key: step.answer_before}, {key: step.was_skipped}))
        tab.steps.pop()
        if step.was_given:
            tab.offer = step.offer
        return step.offer

    def add_label(self, name: str) -> None:
        self._commit(label_names.adding(self.file, label_names.checked_name(name)))

    def remove_label(self, name: str) -> None:
        self._commit(label_names.removing(self.file, name))

    def rename_label(self, old_name: str, typed: str) -> None:
        name = label_names.checked_name(typed)
        self._commit(label_names.renaming(self.file, old_name, name))

        def with_new_name(answer: Answer | None) -> Answer | None:
            return answer and renamed(answer, {old_name: name})

        for tab in self._tabs.values():
            if tab.offer and tab.offer.guess:
                guess = tab.offer.guess
                tab.offer = tab.offer._replace(guess=replace(guess, label=renamed_label(guess.label, {old_name: name})))
            for index, step in enumerate(list(tab.steps)):
                before = with_new_name(step.answer_before)
                tab.steps[index] = step._replace(answer_before=before, answer_after=with_new_name(step.answer_after))
        self.plan = replace(self.plan, verdicts={})

    def _tab(self, tab_id: str) -> _Tab:
        tab = self._tabs.pop(tab_id, None) or _Tab()
        self._tabs[tab_id] = tab  # last, as the latest in use
        if len(self._tabs) > _MOST_TABS:
            del self._tabs[next(iter(self._tabs))]
        return tab

    def _check_version(self, key: Key, version: str) -> None:
        if version != self.version(key):
            raise Conflict("Another tab has just labelled that row, and its answer stands. Change it under Review.")

    def _take_step(self, tab_id: str, offer: Offer, change: Change) -> None:
        key = offer.key
        answer_before = self.file.answers.get(key)
        was_skipped = key in self.file.skipped
        self._commit(change)
        tab = self._tab(tab_id)
        tab.steps.append(_Step(offer, offer is tab.offer, answer_before, was_skipped, self.file.answers.get(key)))
        self._let_go(key)

    def _let_go(self, key: Key) -> None:
        for tab in self._tabs.values():
            if tab.offer and tab.offer.key == key:
                tab.offer = None

    def _commit(self, change: Change) -> None:
        self.file.commit(change)
        self.has_changed.set()
