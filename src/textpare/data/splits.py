"""Drawing seeded, stratified splits that keep duplicates, and the rows of a group, together."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from textpare.data.example import Example
from textpare.errors import require

Group = list[Example]  # rows with one group key, which go into the same split; the first row's label stands for all
Stratum = list[Group]  # the groups of one class, one range of scores or one rarest tag, in random order

_MIN_STRATUM_GROUPS = 3  # a smaller stratum, such as a rare class, stays whole in training
_SCORE_STRATA = 10  # about how many ranges the scores are cut into
_MIN_SCORE_STRATUM_GROUPS = 10  # with few rows there are fewer ranges, of this size


def draw(
    examples: Sequence[Example], shares: Mapping[str, float], seed: int, *, stratified: bool = True
) -> dict[str, list[Example]]:
    """Split the examples into one held-out split for each of `shares`, and `train`, which gets the rest.

    Each held-out split gets about its share of each class, of each range of scores, or of each rarest tag of a row.
    """
    splits: dict[str, list[Example]] = {name: [] for name in ["train", *shares]}
    # How many rows each split is short of its share. It carries over, so that small strata's fractions add up.
    rows_owed = dict.fromkeys(shares, 0.0)
    for stratum in _strata(_groups(examples), seed, stratified):
        if len(stratum) >= _MIN_STRATUM_GROUPS:
            row_count = sum(map(len, stratum))
            has_tags = isinstance(stratum[0][0].label, tuple)
            for name, share in shares.items():
                rows_owed[name] += share * row_count
                if share and has_tags:  # owe enough to take the smallest group, so that even a rare tag is held out
                    rows_owed[name] = max(rows_owed[name], min(map(len, stratum)) / 2)
                held_out, rows_owed[name] = _hold_out(stratum, rows_owed[name])
                splits[name] += held_out
        splits["train"] += [example for group in stratum for example in group]

    for rows in splits.values():
        random.Random(seed).shuffle(rows)
    return splits


def draw_latest(
    examples: Sequence[Example], shares: Mapping[str, float], times: Mapping[bytes, float], seed: int
) -> dict[str, list[Example]]:
    """Split the examples as `draw` does, but with the latest for `test`, and those before them for `validation`.

    `times` are by the examples' keys. A group goes by its earliest row, and one without a time goes to training.
    """

    def time_of(group: Group) -> float:
        return min((times[example.key] for example in group if example.key in times), default=-math.inf)

    by_time = _groups(examples)
    random.Random(seed).shuffle(by_time)  # since a file may be sorted by its labels, and its times may be equal
    by_time.sort(key=time_of)
    splits: dict[str, list[Example]] = {name: [] for name in ["train", *shares]}
    for name in sorted(shares.keys() & {"test", "validation"}):
        wanted_rows = round(shares[name] * len(examples))
        while len(splits[name]) < wanted_rows and len(by_time) > 1 and time_of(by_time[-1]) > -math.inf:
            splits[name] += by_time.pop()
    splits["train"] = [example for group in by_time for example in group]
    for rows in splits.values():
        random.Random(seed).shuffle(rows)
    return splits


def next_fold(
    splits: Mapping[str, list[Example]], fold: int, seed: int, *, stratified: bool
) -> dict[str, list[Example]]:
    """Return the splits of validation fold number `fold`. Fold 0 is the splits as they are.

    Each later fold draws about as many validation rows from those that no earlier fold had. The earlier folds'
    validation rows go to training.
    """
    validation_size = len(splits["validation"])
    train = splits["train"]
    validation = splits["validation"]
    earlier_validation: list[Example] = []
    for _ in range(fold):
        require(len(validation) < len(train), "There are too few rows for this --data.validation_fold.")
        earlier_validation += validation
        drawn = draw(train, {"validation": validation_size / len(train)}, seed, stratified=stratified)
        train = drawn["train"]
        validation = drawn["validation"]
    return {**splits, "train": train + earlier_validation, "validation": validation}


def subsample(examples: list[Example], rows: int | None, seed: int, *, stratified: bool = True) -> list[Example]:
    """Return at most `rows` examples, with the classes in proportion and, where there is room, none left out."""
    if rows is None or rows >= len(examples):
        return examples
    # Each stratum's examples are spread evenly from 0 to 1, so any cut-off takes the same share of each stratum.
    # Its first example is put at 0, so that every stratum has one before any has two.
    positioned = []
    for stratum in _strata([[example] for example in examples], seed, stratified):
        for index, group in enumerate(stratum):
            position = (index + 0.5) / len(stratum) if index else 0.0
            positioned.append((position, group[0]))
    positioned.sort(key=lambda pair: pair[0])
    chosen = [example for _, example in positioned[:rows]]
    random.Random(seed).shuffle(chosen)
    return chosen


def subsample_indices(examples: Sequence[Example], rows: int) -> list[int]:
    """Return the indices of a `subsample`. Rows are told apart by identity, since copies are equal."""
    index_of = {id(example): index for index, example in enumerate(examples)}
    return [index_of[id(example)] for example in subsample(list(examples), rows, seed=0)]


def _groups(examples: Sequence[Example]) -> list[Group]:
    groups: dict[bytes, Group] = defaultdict(list)
    for example in examples:
        groups[example.group_key].append(example)
    return list(groups.values())


def _hold_out(stratum: Stratum, rows_owed: float) -> tuple[list[Example], float]:
    """Remove groups from the stratum's end until about `rows_owed` rows are taken. The first group always stays.

    Return the rows that were taken, and how many are still owed, which is negative if too many were taken.
    """
    held_out: list[Example] = []
    for index in range(len(stratum) - 1, 0, -1):
        if rows_owed < 0.5:
            break
        group_size = len(stratum[index])
        if group_size <= 2 * rows_owed:  # a larger group would overshoot by more than is now missing
            held_out += stratum.pop(index)
            rows_owed -= group_size
    return held_out, rows_owed


def _strata(groups: list[Group], seed: int, stratified: bool) -> list[Stratum]:
    """Shuffle the groups in place, and sort them into strata by their labels, or all into one."""
    generator = random.Random(seed)
    generator.shuffle(groups)
    if not stratified:
        return [groups]
    if groups and isinstance(groups[0][0].label, float):
        return _strata_by_score(groups, generator)
    return _strata_by_label(groups)


def _strata_by_score(groups: list[Group], generator: random.Random) -> list[Stratum]:
    by_score = sorted(groups, key=lambda group: float(group[0].label or 0))
    size = max(_MIN_SCORE_STRATUM_GROUPS, len(by_score) // _SCORE_STRATA)
    strata = [by_score[start : start + size] for start in range(0, len(by_score), size)]
    return [generator.sample(stratum, len(stratum)) for stratum in strata]  # shuffled again, since they were sorted


def _strata_by_label(groups: list[Group]) -> list[Stratum]:
    """Make a stratum for each class. A group with tags goes by its rarest tag, and those with none go together."""
    labels = [group[0].label for group in groups]
    tag_counts = Counter(tag for label in labels if isinstance(label, tuple) for tag in label)
    strata = defaultdict(list)
    for group, label in zip(groups, labels, strict=True):
        if isinstance(label, tuple):
            rarest_tag = min(label, key=tag_counts.__getitem__, default=None)
            strata[rarest_tag].append(group)
        else:
            strata[label].append(group)
    return list(strata.values())
