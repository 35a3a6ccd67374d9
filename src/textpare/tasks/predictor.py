"""What every trained model offers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from textpare.data.answer_columns import (
    IS_UNFAMILIAR,
    IS_UNREADABLE,
    SIDE_COLUMNS,
    VECTOR,
    AnswerColumns,
    abstained,
    column_names,
    columns_of,
    concatenated,
    object_array,
)
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.feature_encoding import ColumnEncoder
from textpare.data.feature_kinds import FeatureColumn, unreadable_cells, warn_of_unreadable_cells
from textpare.data.formats.columns import EXAMPLE_TEXTS, Columns
from textpare.data.label_types import with_typed_labels
from textpare.data.prediction import Prediction, abstain
from textpare.data.queries import as_rows
from textpare.data.streaming import chunks
from textpare.errors import TextpareError, os_errors, require
from textpare.notices import warn
from textpare.runs.model_folder import Manifest, add_card, writing_model
from textpare.runs.reference import Reference
from textpare.tasks.task import Task
from textpare.text.rules import NEW_RULES, TextRules
from textpare.vectors import unit

NO_SCOPE = (
    "This model cannot tell rows that are out of scope. That takes a new fit with --config classifier or fast, with "
    "static vectors or a network, and at least 10 held-out rows."
)
NO_RECALL = (
    "This model cannot promise a recall. That takes a new fit with --config classifier, fast or icl, with held-out "
    "rows that no model chose or labelled."
)
NO_EXPLANATION = (
    "An explanation is of the linear model, on single texts, as --config classifier and fast have it. For this "
    "model, --show_text gives what it read."
)
NO_VECTORS = "This model gives no vectors. They take static vectors, or a network without a `forward` of your own."
_VECTOR_DECIMALS = 6  # in an output's cells


@dataclass(frozen=True)
class Options:
    """How to answer. `Predictor.predict` describes each option."""

    min_confidence: float = 0.0
    cascade: bool = True
    out_of_scope: bool = False
    explain: bool = False
    min_recall: Mapping[Any, float] = field(default_factory=dict)

    def check(self, task: type[Task]) -> None:
        require(0 <= self.min_confidence <= 1, f"min_confidence is {self.min_confidence}: it must be from 0 to 1.")
        require(task.has_confidence or not self.min_confidence, "A written text has no confidence to abstain by.")
        require(isinstance(self.min_recall, Mapping), "min_recall takes a share for a label, as in {'spam': 0.9}.")
        if self.min_recall:
            self._check_min_recall(task)

    def _check_min_recall(self, task: type[Task]) -> None:
        require(task.has_named_labels, f"min_recall is for classes and tags, and this model gives {task.noun}.")
        require(task.is_multi_label or len(self.min_recall) == 1, "A row has one class, so min_recall takes only one.")
        for recall in self.min_recall.values():
            is_share = isinstance(recall, Real) and 0 < float(recall) < 1
            require(is_share, f"min_recall is {recall!r}: it must be above 0 and below 1, as in 0.9.")
        require(
            not self.min_confidence and not self.out_of_scope,
            "min_recall does not go with min_confidence or out_of_scope, which would withhold rows that it must find.",
        )


DEFAULTS = Options()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Predictor:
    """A trained model.

    Attributes:
        labels: Its classes or tags. A model of scores or of written texts has none.
        columns: The columns that it learned from, by which it reads a frame.
        metrics: Its run's `metrics.json`, where it came from a run.
        text_rules: How it reads a raw text.
        manifest: That of the model folder that it came from.
        card: That folder's model card.
        reference: What it keeps of the rows of its fit.
    """

    columns: Columns = Columns(("text",))
    metrics: Mapping[str, float] = field(default_factory=dict)
    text_rules: TextRules = NEW_RULES
    manifest: Manifest | None = None
    card: str | None = None
    reference: Reference | None = None

    @property
    def task(self) -> Task:
        raise NotImplementedError

    @property
    def labels(self) -> Sequence[str]:
        return self.task.labels

    @property
    def column_encoder(self) -> ColumnEncoder | None:
        """What its column model, if it has one, knows of the feature columns."""
        return None

    @property
    def feature_kinds(self) -> Sequence[FeatureColumn]:
        """The feature columns that it reads by their kinds. An LLM takes a cell as it was typed."""
        return self.column_encoder.columns if self.column_encoder else ()

    @property
    def example_row(self) -> Example:
        """A row with a text, or a pair of texts, as it takes them."""
        text, second_text = EXAMPLE_TEXTS
        return Example(text, None, second_text if self.columns.pair else None)

    @property
    def batch_size(self) -> int:
        """How many rows to give `answer` at once."""
        return 1024

    @property
    def is_linear(self) -> bool:
        """Whether it is the linear model alone, which takes no device and no Trainer."""
        return False

    def predict(
        self,
        texts: Any,
        *,
        min_confidence: float = 0.0,
        cascade: bool = True,
        out_of_scope: bool = False,
        explain: bool = False,
        min_recall: Mapping[Any, float] | None = None,
    ) -> list[Prediction]:
        """Answer each row, in order.

        Args:
            texts: Texts, pairs of texts or images; or a frame or a list of dicts with the columns that it learned from.
            min_confidence: Abstain below this.
            cascade: False sends every row to the network and the LLM, and not only the unsure ones.
            out_of_scope: Give a row that is unlike all the training rows no answer, and the status `out_of_scope`.
            explain: Give each answer its `explanation`.
            min_recall: As in `{"spam": 0.9}`: answer that label often enough to find this share of its rows.
        """
        options = Options(min_confidence, cascade, out_of_scope, explain, min_recall or {})
        options.check(type(self.task))
        predictions = []
        for rows in chunks(self.read(texts), self.batch_size):
            predictions += abstain(self.answer(rows, options), min_confidence)
        return predictions

    def predict_columns(
        self,
        rows: Any,
        *,
        min_confidence: float = 0.0,
        cascade: bool = True,
        out_of_scope: bool = False,
        explain: bool = False,
        min_recall: Mapping[Any, float] | None = None,
        show_stage: bool = False,
        show_text: bool = False,
        probabilities: bool = False,
        trace: bool = False,
        vectors: bool = False,
    ) -> dict[str, np.ndarray]:
        """Answer each row, and return an array for each column that the command `predict` adds under these options.

        It takes the rows that `predict` takes, and is many times as fast. A label has the type that it had in the
        training rows. A withheld answer is None or, for a score, NaN.
        """
        options = Options(min_confidence, cascade, out_of_scope, explain, min_recall or {})
        options.check(type(self.task))
        flags = {
            "explain": explain,
            "show_stage": show_stage,
            "show_text": show_text,
            "probabilities": probabilities,
            "trace": trace,
            "vectors": vectors,
        }
        examples = self.read(rows)
        columns = self.answer_columns(examples, options, column_names(flags))
        if self.columns.features and examples:
            _warn_of_features_named_like(columns, examples[0])
        label_type = self.manifest.label_type if self.manifest else None
        return with_typed_labels(abstained(columns, min_confidence), self.labels, label_type)

    def embed(self, rows: Any) -> np.ndarray:
        """Return a vector of length 1 for each row's text, in an array of shape (rows, dimensions).

        It is the network's vector or, for the preset `fast`, the static one. It takes the rows that `predict` takes,
        though it needs no feature columns. The static vector of an empty text is all zeros.
        """
        return self.unit_vectors(as_rows(rows, replace(self.columns, features=()), "embed"))

    def unit_vectors(self, rows: Sequence[Example]) -> np.ndarray:
        batches = chunks(rows or [self.example_row], self.batch_size)  # so that no rows give the right shape too
        vectors = np.vstack([self.raw_vectors(batch) for batch in batches])
        return unit(vectors[: len(rows)]).astype(np.float32)

    def raw_vectors(self, rows: Sequence[Example]) -> np.ndarray:
        """Return one batch's vectors, of any length."""
        raise TextpareError(NO_VECTORS)

    def read(self, inputs: Any) -> Sequence[Example]:
        """Return what a caller has handed in as rows, and count the cells that cannot be read."""
        rows = as_rows(inputs, self.columns)
        warn_of_unreadable_cells(self.feature_kinds, rows)
        return rows

    def answer_columns(self, rows: Sequence[Example], options: Options, names: Collection[str]) -> AnswerColumns:
        """Answer any number of rows, with these columns. Abstaining by `min_confidence` is left to the caller."""
        fields = [name for name in names if name not in SIDE_COLUMNS]
        parts = [columns_of([], fields, self.labels, self.task.answer_type)]
        for batch in chunks(rows, self.batch_size):
            parts.append(columns_of(self.answer(batch, options), fields, self.labels, self.task.answer_type))
        return concatenated(parts) | self.side_columns(rows, names)

    def side_columns(self, rows: Sequence[Example], names: Collection[str]) -> AnswerColumns:
        """Return those of `SIDE_COLUMNS` that are among `names`. Only `VECTOR` is an error where it cannot be had."""
        columns = {}
        if VECTOR in names:
            columns[VECTOR] = object_array(self.unit_vectors(rows).astype(float).round(_VECTOR_DECIMALS).tolist())
        if IS_UNFAMILIAR in names and self.reference:
            columns[IS_UNFAMILIAR] = self.reference.words.is_unfamiliar(Batch.of(rows, self.text_rules))
        if IS_UNREADABLE in names and self.feature_kinds:
            columns[IS_UNREADABLE] = unreadable_cells(self.feature_kinds, rows)
        return columns

    def check(self, options: Options) -> None:
        """Refuse the options that this model cannot serve."""
        require(not options.out_of_scope, NO_SCOPE)
        require(not options.explain, NO_EXPLANATION)
        require(not options.min_recall, NO_RECALL)

    def quick_scores(self, batch: Batch) -> np.ndarray | None:
        """Return scores that cost little, for `monitor`: the linear model's. A model that only asks an LLM has none."""
        return None

    def answer(self, rows: Sequence[Example], options: Options = DEFAULTS) -> list[Prediction]:
        """Answer one batch of rows. Abstaining by `min_confidence` is left to the caller."""
        raise NotImplementedError

    def compare(self, rows: Sequence[Example]) -> list[Prediction]:
        """Answer one batch for a test: with every baseline's answer in `baselines`, even where that costs more."""
        return self.answer(rows)

    def explained(self, rows: Sequence[Example], predictions: list[Prediction]) -> list[Prediction]:
        """Return its predictions for these rows with their explanations, if it can give any."""
        return predictions

    def stage_shares(self, predictions: Sequence[Prediction]) -> dict[str, float]:
        """Return the metrics `cascade/<stage>_share`: the share of these rows that reached each costly stage."""
        return {}

    def plan(self, sample: Sequence[Example], count: int, options: Options = DEFAULTS) -> str:
        """Say what answering `count` rows like these would cost in LLM calls."""
        return "This model calls no LLM."

    def warm_up(self) -> None:
        """Load what would otherwise wait for the first row that needs it. No LLM is asked, since that may be paid."""

    def save(self, folder: str | Path) -> None:
        """Write it into a new or empty folder, as a model folder that `textpare.load` and `--run` take."""
        if self.manifest is None:
            raise TextpareError("Only a model from textpare.fit or textpare.load can be saved.")
        path = Path(folder).expanduser().resolve()
        with os_errors():
            is_free = not path.exists() or (path.is_dir() and not any(path.iterdir()))
            require(is_free and path != Path.cwd(), f"{folder} is already there. Name a new folder.")
            with writing_model(path, self.manifest) as scratch:
                self.write(scratch)
            if self.card:
                add_card(path, self.card)

    def write(self, folder: Path) -> None:
        """Write all of a model folder but the manifest and the card, into an empty folder."""
        self.write_files(folder)
        if self.reference:
            self.reference.save(folder)

    def write_files(self, folder: Path) -> None:
        """Write the files that are particular to its kind."""
        raise NotImplementedError


def _warn_of_features_named_like(answers: AnswerColumns, row: Example) -> None:
    for name, _ in row.features:
        if name in answers:
            warn(
                f"The answers have a column {name!r}, and so would replace that feature if they were added to the "
                f"frame. Rename the feature to 'input_{name}' first, under which the model finds it too."
            )
