"""The flags that name and split a user's labelled rows, which every method shares. This imports no Lightning."""

import copy
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, Self

from textpare.data.dataset import Dataset, read_dataset
from textpare.data.example import TaskName
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.table import Table
from textpare.errors import require
from textpare.presets import DEFAULT_SHARE
from textpare.resources import ResourceTracker
from textpare.runs.earlier_run import EarlierRun
from textpare.serving.loading import open_model
from textpare.tasks.predictor import Predictor

_FLAGS_WITHOUT_TRAINING = ("trainer.logger", "trainer.accelerator")


def is_training_flag(flag: str) -> bool:
    """Say whether a flag is the module's or the Trainer's, and means nothing unless a network trains."""
    return flag.startswith(("model.", "trainer.")) and flag not in _FLAGS_WITHOUT_TRAINING


class LabelledRows:
    """Labelled rows, checked and split.

    Args:
        train: A file, a folder, a Hugging Face dataset id, `sample:bbc` or `sample:bbc_headlines`.
        validation: The validation rows. Default: drawn from `train`.
        test: The test rows. Default: drawn from `train`.
        text_column: The text's column, a path such as `data.text`, or several to join, as `subject,body`. Default:
            found by name.
        pair_column: The second text's column, for tasks on pairs.
        label_column: The column of the label, the tags, the score or the text to be written; or a column for each
            tag, as `a,b,c`.
        image_column: The image's column, for tasks on images.
        feature_columns: Columns of numbers, categories, booleans or dates to learn from beside the text, as `a,b`.
        weight_column: How much each row counts in the fit. The scores still count each row once.
        group_column: Rows that share its value, such as a customer's or a thread's, stay on one side of every split.
        time_column: Test on the rows that are latest by this column, and validate on those before them.
        from_run: Update this run: add `train` to its rows, and start from its settings and its network.
        encoding: The files' encoding, such as cp1250. Default: detected.
        header: False if a file's first row is data. Its columns are then named 1, 2 and so on.
        task: Default: inferred from the labels.
        validation_share: How much of `train` to hold out when no validation rows are given. Default: 0.1, or 0
            where the training rows are cross-validated.
        validation_fold: 1, 2 and so on each hold out other rows of `train` for validation than 0 does.
        test_share: How much of `train` to hold out when no test rows are given. Default: 0.1, or 0 where the training
            rows are cross-validated.
        resplit: Pool the given splits and draw new ones, as the context minimization paper does.
        max_train_rows: Use a stratified sample of the training rows.
        max_validation_rows: The same for validation rows.
        max_test_rows: The same for test rows.
        split_seed: Default: the run's seed.
    """

    def __init__(
        self,
        *,
        train: str | None = None,
        validation: str | None = None,
        test: str | None = None,
        text_column: str | list[str] | None = None,
        pair_column: str | None = None,
        label_column: str | list[str] | None = None,
        image_column: str | None = None,
        feature_columns: str | list[str] | None = None,
        weight_column: str | None = None,
        group_column: str | None = None,
        time_column: str | None = None,
        from_run: str | None = None,
        encoding: str | None = None,
        header: bool = True,
        task: Literal["classification", "multi_label", "regression", "generation"] | None = None,
        validation_share: float | None = None,
        validation_fold: int = 0,
        test_share: float | None = None,
        resplit: bool = False,
        max_train_rows: int | None = None,
        max_validation_rows: int | None = None,
        max_test_rows: int | None = None,
        split_seed: int | None = None,
    ) -> None:
        super().__init__()
        self.sources: dict[str, str | Table | None] = {"train": train, "validation": validation, "test": test}
        self.choice = ColumnChoice(
            text_column,
            pair_column,
            label_column,
            image_column,
            encoding=encoding,
            header=header,
            group=group_column,
            time=time_column,
            features=feature_columns,
            weight=weight_column,
        )
        self.from_run = from_run
        self.task: TaskName | None = task
        self.shares = {"test": test_share, "validation": validation_share}
        self.max_rows = {"train": max_train_rows, "validation": max_validation_rows, "test": max_test_rows}
        self.resplit = resplit
        self.fold = validation_fold
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0))
        self.split_seed = self.seed if split_seed is None else split_seed
        self.tracker = ResourceTracker()

        shares = [DEFAULT_SHARE if share is None else share for share in self.shares.values()]
        require(
            min(shares) >= 0 and sum(shares) < 1,
            "--data.validation_share and --data.test_share must be 0 or more, and add up to less than 1.",
        )
        require(validation_fold >= 0, "--data.validation_fold must be 0 or more.")
        for split, row_count in self.max_rows.items():
            fewest = 2 if split == "train" else 0
            require(row_count is None or row_count >= fewest, f"--data.max_{split}_rows is too small.")

    def with_tables(self, tables: Mapping[str, Table]) -> Self:
        """Return a copy that reads these splits from tables in memory."""
        data = copy.copy(self)
        data.sources = {**self.sources, **tables}
        return data

    @cached_property
    def dataset(self) -> Dataset:
        """The rows. Reading them loads no model, so that a problem with the data is reported at once."""
        with self.tracker.phase("reading"):
            dataset = self.read()
        self.check(dataset)
        return dataset

    @cached_property
    def earlier_run(self) -> EarlierRun | None:
        return EarlierRun.open(self.from_run) if self.from_run else None

    @cached_property
    def earlier_model(self) -> Predictor:
        """The model of `earlier_run`, where there is one."""
        assert self.earlier_run is not None
        with self.tracker.phase("loading"):
            return open_model(self.earlier_run.model_folder, ResourceTracker(), {})

    @property
    def cross_validates_up_to(self) -> int:
        """So many training rows count as few for `wants_cross_validation`, however many each label has."""
        return 0

    @property
    def cross_validates_rare_class(self) -> bool:
        """Whether `wants_cross_validation` also counts the rows as few if those of a rare class are."""
        return False

    @property
    def scores_itself(self) -> bool:
        """Whether the method cross-validates its training rows in any case."""
        return False

    @property
    def may_train_network(self) -> bool:
        """False if it is known before `prepare` that no network will train, and so that no Trainer is needed."""
        return True

    def wants_cross_validation(self) -> bool | None:
        """Say whether to cross-validate the training rows and set none aside. None does so if they are few."""
        return False

    def read(self) -> Dataset:
        return read_dataset(
            self.sources,
            self.choice,
            task=self.task,
            shares=self.shares,
            max_rows=self.max_rows,
            resplit=self.resplit,
            seed=self.split_seed,
            few_labels=self.wants_cross_validation(),
            cross_validates_up_to=self.cross_validates_up_to,
            cross_validates_rare_class=self.cross_validates_rare_class,
            scores_itself=self.scores_itself,
            fold=self.fold,
            earlier=self.earlier_run.rows(self.choice.features) if self.earlier_run else None,
        )

    def why_unused(self, flag: str) -> str | None:
        """Say why this fit cannot use a flag such as `model.warmup`, or return None if it can."""
        return None

    def check(self, dataset: Dataset) -> None:
        """Refuse data that the method cannot use."""

    def prepare(self, backbone: str) -> bool:
        """Do the work that comes before training, once, and return whether there is a network to train."""
        raise NotImplementedError

    def plan(self, backbone: str) -> str:
        """Return what `--dry_run` says."""
        return "The data can be used. This method calls no LLM."

    def inferred(self) -> dict[str, str]:
        """Return the flags whose defaults depend on the data, with their values for this data."""
        return {}
