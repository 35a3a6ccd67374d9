"""`suggest`: the next rows to label, as a file or as a frame."""

import logging
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

from textpare.data.example import TaskName
from textpare.data.formats.cells import cell_text
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.frames import frame_table, rows_like, texts_as_frame
from textpare.data.formats.sources import open_split
from textpare.data.formats.table import Table
from textpare.data.formats.writer import open_writer
from textpare.data.label_values import label_key, near_spellings
from textpare.data.provenance import CHOSEN_BY, LABEL, SUGGESTION
from textpare.errors import os_errors, require, suggestion
from textpare.labelling.batches import Progress, next_batch
from textpare.labelling.earlier_labels import EarlierLabels, is_empty_folder, open_labelled, read_earlier_labels
from textpare.labelling.pile import Pile
from textpare.labelling.plan import Lesson, Offer, Plan
from textpare.labelling.screening import Screener
from textpare.labelling.stopping import Screening
from textpare.notices import counted, first_few, inform, quiet_libraries, showing, warn
from textpare.tasks.kinds import TASKS

_MOST_CHOSEN_ROWS = 2_500  # half of the sample that they are chosen from


def suggest(
    pile: Any,
    labelled: Any = None,
    rows: int = 50,
    *,
    find: Any = None,
    random_share: float | None = None,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    feature_columns: str | Sequence[str] | None = None,
    task: Literal["classification", "multi_label", "regression"] | None = None,
    backbone: str | Path | None = None,
) -> Any:
    """Return the next rows of a pile to label, with the columns `label` (empty), `suggestion` and `chosen_by`.

    The result is a frame of the kind given. For a path or a list of texts, it is a list of dicts.

    Args:
        pile: The unlabelled rows: a pandas or Polars frame, an Arrow table, a Hugging Face dataset, a list of dicts or
            of texts, or a file's path.
        labelled: The rows that are labelled so far, in any of those forms, or a list of several frames or paths.
        rows: How many to return.
        find: A label to screen the pile for. The likeliest rows come first, and a notice says when to stop.
        random_share: The share of them to draw at random, on which `fit` will score the model. Default: 0.2.
        text_column: The text's column, or several to join. Default: found by name.
        pair_column: The second text's column, for pairs.
        label_column: The label's column in `labelled`.
        feature_columns: Columns of numbers, categories, booleans or dates to learn from beside the text.
        task: Default: inferred from the labels.
        backbone: The Hugging Face encoder that embeds the texts. Default: MiniLM.
    """
    require(task in (None, "classification", "multi_label", "regression"), "suggest is for classes, tags and scores.")
    choice = ColumnChoice(text_column, pair_column, label_column, flag="--", features=feature_columns)
    quiet_libraries()
    with showing(logging.WARNING), os_errors():
        pile = texts_as_frame(pile)
        is_path = isinstance(pile, str | os.PathLike)
        table = open_split(os.fspath(pile), "train", choice.hints()) if is_path else frame_table(pile, "`pile`")
        read_pile = Pile.read(table, choice, random_share, for_screening=find is not None)
        labelled_tables = [_labelled_table(source, choice, read_pile) for source in _sources(labelled)]
        backbone_name = os.fspath(backbone) if backbone else None
        label = None if find is None else cell_text(find)
        offers, _, screening = choose_rows(read_pile, labelled_tables, choice, task, rows, backbone_name, label)
    if screening:
        with showing(logging.INFO):
            inform(screening.describe())
    if is_path:
        return _output_rows(read_pile, offers)
    indices = [read_pile.rows[offer.key].index for offer in offers]
    new_names = {name: new_name for name, new_name in read_pile.new_names.items() if name != new_name}
    added = [_added_cells(offer) for offer in offers]
    return rows_like(pile, indices, new_names, {name: [cells[name] for cells in added] for name in added[0]})


def choose_rows(
    pile: Pile,
    labelled: Sequence[Table],
    choice: ColumnChoice,
    task: TaskName | None,
    count: int,
    backbone: str | None,
    find: str | None = None,
) -> tuple[list[Offer], TaskName, Screening | None]:
    """Return the next rows to label, the task that the labels so far are of, and how far any screening has come."""
    require(isinstance(count, Integral) and count > 0, "--rows must be 1 or more.")
    require(
        (1 - pile.random_share) * min(count, len(pile.rows)) <= _MOST_CHOSEN_ROWS,
        f"At most {_MOST_CHOSEN_ROWS:,} rows can be chosen at once. Lower --rows: several small batches teach more.",
    )
    earlier = read_earlier_labels(labelled, choice, pile, task)
    progress = Progress(earlier.task or "classification", earlier.label_names, earlier.labelled, earlier.offered)

    screener = None if find is None else Screener.of(pile, find, progress.task, backbone)
    if find:
        _warn_of_slips(find, earlier)

    def plan(lesson: Lesson) -> Plan:
        from textpare.labelling.learner import Learner  # which brings torch, and random rows need none

        return Learner(backbone).plan(lesson)

    offers = next_batch(pile, progress, count, screener.plan if screener else plan)
    require(offers, "No row is left: each is labelled or was offered already, or is a copy of such a row.")
    if len(offers) < count:
        warn(f"Found only {counted(len(offers), 'row')}: the rest are done, or are copies.")
    screening = screener.progress(progress.labelled) if screener else None
    return offers, progress.task, screening


def _warn_of_slips(find: str, earlier: EarlierLabels) -> None:
    """Point out what would leave finds or read rows uncounted."""
    other_names = [name for name in earlier.label_names if label_key(name) != label_key(find)]
    if other_names and other_names == earlier.label_names:
        warn(f"No row has the label {find!r} yet.{suggestion(find, other_names)}")
    elif spellings := near_spellings(find, other_names):
        warn(f"Rows labelled {first_few(map(repr, spellings), 5)} do not count as {find!r}. Correct any that mean it.")
    if earlier.offered:
        unlabelled = counted(len(earlier.offered), "offered row")
        warn(f"{unlabelled} without a label will count as unread. Label each row that you have read.")


def write_suggestions(path: Path, pile: Pile, offers: Sequence[Offer], task: TaskName) -> None:
    label_type = TASKS[task].answer_type
    with open_writer(path, pile.types | {LABEL: label_type, SUGGESTION: label_type, CHOSEN_BY: str}) as write:
        write(_output_rows(pile, offers))


def _output_rows(pile: Pile, offers: Sequence[Offer]) -> list[dict[str, Any]]:
    return [{**pile.rows[offer.key].cells, **_added_cells(offer)} for offer in offers]


def _added_cells(offer: Offer) -> dict[str, Any]:
    return {LABEL: None, SUGGESTION: offer.guess.label if offer.guess else None, CHOSEN_BY: offer.chosen_by}


def _sources(labelled: Any) -> list[Any]:
    """Return `labelled` as a list of frames and paths, without the empty ones. A list of rows is one frame."""
    if labelled is None:
        return []
    is_list = isinstance(labelled, list | tuple)
    is_one_frame = not is_list or all(isinstance(item, Mapping) and not _is_of_columns(item) for item in labelled)
    sources = [labelled] if is_one_frame else labelled
    sources = [
        source
        for source in sources
        if not (isinstance(source, str | os.PathLike) and is_empty_folder(os.fspath(source)))
    ]
    return [source for source in sources if not hasattr(source, "__len__") or len(source)]


def _is_of_columns(mapping: Mapping[str, Any]) -> bool:
    return all(isinstance(value, list) for value in mapping.values())


def _labelled_table(source: Any, choice: ColumnChoice, pile: Pile) -> Table:
    if isinstance(source, str | os.PathLike):
        return open_labelled(os.fspath(source), choice, pile)
    return frame_table(source, "`labelled`")
