"""A batch of rows to label all at once, as `suggest` and an LLM take them: chosen rows, with random ones among them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from textpare.data.example import Example, TaskName
from textpare.data.provenance import RANDOM
from textpare.labelling.pile import Key, Pile
from textpare.labelling.plan import Lesson, Offer, Plan, copy_groups, next_random_rows, pile_sample

Planner = Callable[[Lesson], Plan]


@dataclass(frozen=True)
class Progress:
    """What has been done so far. The fields are those of a `Lesson`."""

    task: TaskName = "classification"
    label_names: list[str] = field(default_factory=list)
    labelled: dict[Key, Example] = field(default_factory=dict)
    skipped: dict[Key, Example] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)

    def lesson(self, pile: Pile, count: int) -> Lesson:
        done = self.labelled.keys() | self.skipped.keys()
        return Lesson(
            task=self.task,
            label_names=self.label_names,
            descriptions=self.descriptions,
            labelled=self.labelled,
            skipped=self.skipped,
            sample=pile_sample(pile, len(done) + count),
            next_random=next_random_rows(pile, done, count),
            count=count,
            feature_kinds=pile.feature_kinds,
        )


def next_batch(pile: Pile, progress: Progress, size: int, planner: Planner) -> list[Offer]:
    """Return `size` rows to label, or as many as are left. The planner is not asked if all are to be random."""
    is_random: list[bool] = []
    random_count = 0
    for position in range(size):
        is_random.append(pile.is_random_due(random_count, position))
        random_count += is_random[-1]
    lesson = progress.lesson(pile, size)
    done = progress.labelled | progress.skipped

    chosen: list[Offer] = []
    if all(is_random):
        groups = copy_groups(done | lesson.next_random)
    else:
        plan = planner(lesson)  # which chooses some to spare, for those that a random row is a copy of
        groups = plan.groups
        chosen = plan.offers

    # Random rows are drawn first, so that no choice bears on which they are.
    taken_groups = {groups[key] for key in done}

    def take(offers: list[Offer], count: int) -> list[Offer]:
        taken: list[Offer] = []
        for offer in offers:
            if len(taken) < count and groups[offer.key] not in taken_groups:
                taken_groups.add(groups[offer.key])
                taken.append(offer)
        return taken

    random_offers = [Offer(key, RANDOM) for key in lesson.next_random]
    drawn = take(random_offers, random_count)
    chosen = take(chosen, size - len(drawn))
    drawn += take(random_offers, size - len(drawn) - len(chosen))

    # They are spread evenly, so that a batch which is labelled only in part has its share.
    batch = []
    for wants_random in is_random[: len(drawn) + len(chosen)]:
        source = drawn if drawn and (wants_random or not chosen) else chosen
        batch.append(source.pop(0).as_marked_in(pile))
    return batch
