"""Whose turn it is: which row the person at the page is shown next."""

from collections.abc import Collection, Iterator
from itertools import chain

from textpare.data.provenance import LLM, PERSON, RANDOM
from textpare.labelling.answers import Answer
from textpare.labelling.label_file import LabelFile
from textpare.labelling.pile import Key
from textpare.labelling.plan import Guess, Offer, Plan


def next_offer(file: LabelFile, plan: Plan, held_elsewhere: Collection[Key]) -> Offer | None:
    """Return the next row, or None if none is left. It takes no model: without one, rows are drawn at random.

    Rows that other tabs are showing come last.
    """
    done_groups = {plan.groups.get(key) for key in chain(file.answers, file.skipped)} - {None}

    def is_new(key: Key) -> bool:
        return key not in file.answers and key not in file.skipped and plan.groups.get(key) not in done_groups

    def is_open_to_check(key: Key) -> bool:
        """The LLM's random rows are labelled again in their order, so that the person's are a random sample too."""
        answer = file.answers.get(key)
        return (
            answer is not None and (answer.labelled_by, answer.chosen_by) == (LLM, RANDOM) and key not in file.skipped
        )

    random_offers = (Offer(key, RANDOM) for key in file.pile.order if is_new(key) or is_open_to_check(key))
    chosen_offers = chain(_disputes(file, plan), (offer for offer in plan.offers if is_new(offer.key)))
    sources = (random_offers, chosen_offers) if _is_random_due(file) else (chosen_offers, random_offers)

    last_resort = None
    for offer in chain(*sources):
        if offer.key not in held_elsewhere:
            return offer
        last_resort = last_resort or offer
    return last_resort


def is_disputed(answer: Answer) -> bool:
    """Return whether the LLM labelled the row, and the model disagrees."""
    return answer.labelled_by == LLM and answer.chosen_by != RANDOM and answer.suggestion not in (None, answer.label)


def _disputes(file: LabelFile, plan: Plan) -> Iterator[Offer]:
    keys = [key for key, answer in file.answers.items() if is_disputed(answer) and key not in file.skipped]
    keys.sort(key=lambda key: -plan.verdicts[key].doubt if key in plan.verdicts else 0)
    for key in keys:
        answer = file.answers[key]
        yield Offer(key, answer.chosen_by, Guess(answer.suggestion))


def _is_random_due(file: LabelFile) -> bool:
    marks = [answer.chosen_by for answer in file.answers.values() if answer.labelled_by == PERSON and answer.chosen_by]
    return file.pile.is_random_due(marks.count(RANDOM), len(marks))
