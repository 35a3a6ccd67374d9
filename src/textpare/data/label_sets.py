"""Deciding a dataset's task and its classes or tags, and reporting how they are spread over the splits."""

from collections import Counter
from collections.abc import Mapping, Sequence

from textpare.data.example import Example, TaskName
from textpare.data.formats import limits
from textpare.data.formats.cells import parse_score
from textpare.data.formats.columns import Columns
from textpare.data.label_values import infer_task, label_key, spellings_by_key
from textpare.data.label_warnings import warn_of_odd_classes
from textpare.data.reader import Labelled
from textpare.errors import require
from textpare.notices import first_few, inform, warn

TASKS_WITH_NAMED_LABELS = ("classification", "multi_label")  # whose labels come from a fixed set of names
_FEW_NUMERIC_CLASSES = 10  # so many different numbers are taken as classes without a warning


def settle_task(given: Sequence[Labelled], named: TaskName | None, flag: str) -> tuple[TaskName, list[str]]:
    """Return the task, and one spelling for each class or tag in any of the `given` splits.

    The task is multi_label if the first split has tags. Otherwise it is the one that the user `named`, or else is
    inferred from the first split's labels. `flag` is the prefix of the command's flags, for messages.
    """
    first_split = given[0]
    columns = first_split.columns
    task: TaskName
    if first_split.has_tags:
        task = "multi_label"
    elif named:
        task = named
    else:
        task = infer_task(first_split.labels, paired=columns.pair is not None, column=columns.label or "")
    origin = "as given" if named else f"inferred from the labels; {flag}task overrides it"
    inform(f"Task: {task}{_input_phrase(columns)} ({origin}).")

    if task not in TASKS_WITH_NAMED_LABELS:
        return task, []
    names = _class_names([label for split in given for label in split.labels])
    if task == "classification":
        warn_of_odd_classes(first_split.labels, columns.label or "prediction", flag)
    return task, names


def label_names_of(row: Example) -> Sequence[str]:
    """Return the row's tags, or its one class in a list."""
    return row.label if isinstance(row.label, tuple) else [row.label]


def report_labels(splits: Mapping[str, list[Example]]) -> tuple[str, ...]:
    """Return the training rows' classes or tags, sorted. Report their counts, and any that a split lacks."""
    train_counts = _count_names(splits["train"])
    require(
        len({row.label for row in splits["train"]}) > 1,
        "The training rows have only one class. Raise --data.max_train_rows.",
    )
    commonest_first = [f"{name} ({count:,})" for name, count in train_counts.most_common()]
    inform(f"{len(train_counts):,} labels in train: {first_few(commonest_first, 12)}.")

    held_out_counts = {split: _count_names(splits[split]) for split in ("validation", "test")}
    for split, counts in held_out_counts.items():
        unseen = {name: count for name, count in counts.items() if name not in train_counts}
        if unseen:
            warn(
                f"{sum(unseen.values()):,} {split} rows have a label that training never saw, and count as wrong: "
                f"{first_few(unseen)}."
            )

    evaluated_split = "test" if splits["test"] else "validation"
    unevaluated = sorted(set(train_counts) - set(held_out_counts[evaluated_split]))
    if splits[evaluated_split] and unevaluated:
        warn(
            f"{len(unevaluated):,} classes are trained but not evaluated, having no held-out row: "
            f"{first_few(unevaluated, 20)}."
        )
    return tuple(sorted(train_counts))


def _count_names(rows: Sequence[Example]) -> Counter[str]:
    return Counter(name for row in rows for name in label_names_of(row))


def _input_phrase(columns: Columns) -> str:
    if columns.pair:
        return " on pairs of texts"
    if columns.image:
        return " on images"
    return ""


def _class_names(labels: Sequence[str]) -> list[str]:
    """Return one spelling for each distinct label, and warn if the labels were merged or look like scores."""
    spellings = spellings_by_key(labels)
    class_count = len(spellings)
    require(
        class_count <= limits.LABELS,
        f"There are {class_count:,} different labels, past the limit of {limits.LABELS:,}. Check --data.label_column. "
        "If they are texts to be written, pass --data.task generation.",
    )
    mostly_differ = class_count > max(_FEW_NUMERIC_CLASSES, len(labels) / 2)
    if mostly_differ and all(parse_score(key) is not None for key in spellings):
        warn(
            f"The labels are {class_count:,} different whole numbers, and each is taken as a class. If they are "
            "scores, pass --data.task regression; if they are answers to be written, --data.task generation."
        )
    merged = [" = ".join(map(repr, variants)) for variants in spellings.values() if len(variants) > 1]
    if merged:
        warn(f"Labels that differ only in case, spacing or a final .0 were merged: {first_few(merged)}.")
    # The tidiest spelling wins, and the commonest of those that tie.
    return [min(variants, key=_surplus_characters) for variants in spellings.values()]


def _surplus_characters(label: str) -> int:
    """Return how much longer a spelling is than its key, as by extra spaces or a final .0."""
    return len(label) - len(label_key(label))
