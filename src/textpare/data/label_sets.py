"""Which task the labels make, which classes or tags there are, and what a user should know of them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from textpare.data.example import Example, TaskName
from textpare.data.formats import limits
from textpare.data.formats.cells import parse_score
from textpare.data.guesses import report_classes
from textpare.data.label_values import infer_task, label_key, spellings
from textpare.data.reader import Labelled
from textpare.errors import require
from textpare.notices import inform, some, warn

NAMED = ("classification", "multi_label")


def settle_task(given: Sequence[Labelled], named: TaskName | None, flag: str) -> tuple[TaskName, list[str]]:
    """The task of the first rows, and the spelling of each class or tag of them all."""
    first, columns = given[0], given[0].columns
    task = "multi_label" if first.has_tags else named
    task = task or infer_task(first.labels, paired=columns.pair is not None, column=columns.label or "")
    how = "as given" if named else f"inferred from the labels; {flag}task overrides it"
    inform(f"Task: {task}{' on pairs of texts' if columns.pair else ' on images' if columns.image else ''} ({how}).")
    names = _class_names([label for rows in given for label in rows.labels]) if task in NAMED else []
    if task == "classification":
        report_classes(first.labels, columns.label or "prediction", flag)
    return task, names


def names_of(row: Example) -> Sequence[str]:
    return row.label if isinstance(row.label, tuple) else [row.label]


def _class_names(labels: Sequence[str]) -> list[str]:
    found = spellings(labels)
    require(
        len(found) <= limits.LABELS,
        f"There are {len(found):,} different labels, past the limit of {limits.LABELS:,}. Check --data.label_column. "
        "If they are texts to be written, pass --data.task generation.",
    )
    if len(found) > max(10, len(labels) / 2) and all(parse_score(key) is not None for key in found):
        warn(
            f"The labels are {len(found):,} different whole numbers, and each is taken as a class. If they are scores, "
            "pass --data.task regression; if they are answers to be written, --data.task generation."
        )
    if merged := [" = ".join(map(repr, forms)) for forms in found.values() if len(forms) > 1]:
        warn(f"Labels that differ only in case, spacing or a final .0 were merged: {some(merged)}.")
    return [min(forms, key=lambda form: len(form) - len(label_key(form))) for forms in found.values()]


def report_labels(splits: Mapping[str, list[Example]]) -> tuple[str, ...]:
    counts = Counter(name for row in splits["train"] for name in names_of(row))
    require(
        len({row.label for row in splits["train"]}) > 1,
        "The training rows have only one class. Raise --data.max_train_rows.",
    )
    inform(f"{len(counts):,} labels in train: {some((f'{name} ({n:,})' for name, n in counts.most_common()), 12)}.")
    for name in ("validation", "test"):
        if unseen := Counter(label for row in splits[name] for label in names_of(row) if label not in counts):
            rows = f"{unseen.total():,} {name} rows"
            warn(f"{rows} have a label that training never saw, and count as wrong: {some(unseen)}.")
    if (evaluated := splits["test"] or splits["validation"]) and (
        rare := sorted(set(counts) - {name for row in evaluated for name in names_of(row)})
    ):
        warn(f"{len(rare):,} classes are trained but not evaluated, having no held-out row: {some(rare, 20)}.")
    return tuple(sorted(counts))
