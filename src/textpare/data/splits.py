"""Drawing seeded, stratified splits that keep copies of a text, and groups, together."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from textpare.data.example import Example
from textpare.errors import require

MIN_CLASS_ROWS = 3  # a rarer class stays whole in training


def draw(
    examples: Sequence[Example], shares: Mapping[str, float], seed: int, *, stratified: bool = True
) -> dict[str, list[Example]]:
    """Hold out about these shares of each class, of each range of scores, or of each row's rarest tag. The rest is
    `train`."""
    copies: dict[bytes, list[Example]] = defaultdict(list)
    for example in examples:
        copies[example.group_key].append(example)
    splits: dict[str, list[Example]] = {name: [] for name in ["train", *shares]}
    owed = dict.fromkeys(shares, 0.0)  # carried from class to class, so that small classes' fractions add up
    for stratum in _strata(list(copies.values()), seed, stratified):
        if len(stratum) >= MIN_CLASS_ROWS:
            rows = sum(map(len, stratum))
            for name, share in shares.items():
                owed[name] += share * rows
                if share and isinstance(stratum[0][0].label, tuple):  # even a rare tag is on each side
                    owed[name] = max(owed[name], min(map(len, stratum)) / 2)
                for group in stratum[:0:-1]:
                    if owed[name] < 0.5:
                        break
                    if len(group) <= 2 * owed[name]:
                        _take(stratum, group)
                        splits[name] += group
                        owed[name] -= len(group)
        splits["train"] += [example for group in stratum for example in group]
    for rows_of_split in splits.values():
        random.Random(seed).shuffle(rows_of_split)
    return splits


def next_fold(
    splits: Mapping[str, list[Example]], fold: int, seed: int, *, stratified: bool
) -> dict[str, list[Example]]:
    """As many validation rows again, none of which an earlier fold had. Those go to training."""
    train, validation, earlier = splits["train"], splits["validation"], list[Example]()
    for _ in range(fold):
        require(len(validation) < len(train), "There are too few rows for this --data.validation_fold.")
        earlier += validation
        drawn = draw(train, {"validation": len(splits["validation"]) / len(train)}, seed, stratified=stratified)
        train, validation = drawn["train"], drawn["validation"]
    return {**splits, "train": train + earlier, "validation": validation}


def _take(stratum: list[list[Example]], group: list[Example]) -> None:
    """Remove the group, which lies at or near the end."""
    del stratum[next(place for place in reversed(range(len(stratum))) if stratum[place] is group)]


def _strata(groups: list[list[Example]], seed: int, stratified: bool) -> list[list[list[Example]]]:
    shuffler = random.Random(seed)
    shuffler.shuffle(groups)
    if not stratified:
        return [groups]
    if groups and isinstance(groups[0][0].label, float):
        groups.sort(key=lambda group: float(group[0].label or 0))
        size = max(10, len(groups) // 10)
        ranges = [groups[start : start + size] for start in range(0, len(groups), size)]
        return [shuffler.sample(stratum, len(stratum)) for stratum in ranges]
    by_label = defaultdict(list)
    tags = Counter(tag for group in groups if isinstance(group[0].label, tuple) for tag in group[0].label)
    for group in groups:
        label = group[0].label
        by_label[min(label, key=tags.__getitem__, default=None) if isinstance(label, tuple) else label].append(group)
    return list(by_label.values())


def subsample(examples: list[Example], rows: int | None, seed: int, *, stratified: bool = True) -> list[Example]:
    """At most `rows` examples, with the classes in proportion and, where there is room, none left out."""
    if rows is None or rows >= len(examples):
        return examples
    ranked = [
        ((place + 0.5) / len(stratum) if place else 0.0, group[0])
        for stratum in _strata([[example] for example in examples], seed, stratified)
        for place, group in enumerate(stratum)
    ]
    chosen = [example for _, example in sorted(ranked, key=lambda pair: pair[0])[:rows]]
    random.Random(seed).shuffle(chosen)
    return chosen
