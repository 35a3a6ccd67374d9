"""Minimize a file's texts, and report the size saved."""

import random
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from textpare.commands.flags import Parser, column_choice
from textpare.commands.predict import open_input
from textpare.context.recipe import EVIDENCE, Recipe
from textpare.data.example import Example
from textpare.data.formats.cells import cell_text
from textpare.data.formats.columns import Columns
from textpare.data.formats.nested import cell_at
from textpare.data.formats.table import Table
from textpare.data.formats.writer import open_writer
from textpare.data.label_values import label_key
from textpare.data.reader import find_columns, row_input
from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.notices import progress, warn
from textpare.runs.model_folder import LINEAR, MINIMIZER, ModelFolder
from textpare.text.rules import NEW_RULES, TextRules

if TYPE_CHECKING:
    from textpare.context.minimizer import Minimizer
    from textpare.linear.trainer import CrossFit

_FIT_ROWS = 20_000  # fitting on a sample keeps memory flat on a file of any length
_ROWS_AT_ONCE = 2048


def parser() -> Parser:
    parser = Parser("minimize", __doc__)
    parser.add_files()
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--recipe", "--data.recipe", metavar="R", help="such as first+rake:10; fitted on the input")
    source.add_argument("--run", metavar="DIR", help="use this run's fitted minimizer")
    parser.add_argument("--backbone", "--model.backbone", metavar="ID", help="whose tokens to count; default: MiniLM's")
    parser.add_data_flag("max_tokens", "the budget; default: 64", type=int, metavar="N")
    parser.add_data_flag("spacy_pipeline", "the name or folder of the spaCy pipeline")
    parser.add_columns(labelled=True)
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    output = Path(flags.output).expanduser()
    if flags.run:
        require(
            not flags.backbone and flags.max_tokens is None,
            "--run fixes the backbone and the budget: leave those flags out.",
        )
        folder = ModelFolder.open(flags.run)
        table, columns = open_input(flags, folder, with_features=False)
        minimizer = _load_minimizer(folder, flags.spacy_pipeline)
        rules = folder.text_rules
        cross_fit = None
    else:
        recipe = Recipe.parse(flags.recipe)
        table, columns = open_input(flags, None)
        minimizer, cross_fit = _fit_minimizer(recipe, table, columns, flags)
        rules = NEW_RULES
    require(
        set(columns.names) <= set(table.columns),
        f"minimize writes over the text's column, and {columns.text[0]!r} lies inside another. `predict --show_text` "
        "adds one.",
    )

    bytes_before, bytes_after = _write_minimized(table, columns, minimizer, cross_fit, rules, output)
    fallbacks = minimizer.counts["fallbacks"]
    if fallbacks:
        warn(f"{fallbacks:,} texts had none of the recipe's features, and fell back to their leading tokens.")
    print(
        f"Wrote {table.length:,} rows to {output}. Text size: {bytes_before:,} bytes before, {bytes_after:,} after, "
        f"{1 - bytes_after / max(1, bytes_before):.1%} saved."
    )


def _write_minimized(
    table: Table, columns: Columns, minimizer: "Minimizer", cross_fit: "CrossFit | None", rules: TextRules, output: Path
) -> tuple[int, int]:
    """Write the table with its texts minimized, and return their bytes before and after.

    Columns that make up one text are minimized together. The first gets the result, and the rest are emptied.
    """
    from textpare.text.splitting import SplitTexts

    columns_of_each_text = [columns.text]
    if columns.pair:
        columns_of_each_text.append((columns.pair,))
    text_columns = {name for names in columns_of_each_text for name in names}
    types = {name: None if name in text_columns else table.types.get(name) for name in table.columns}

    bytes_before = 0
    bytes_after = 0
    records = (dict(record) for _, record in progress(table, "Minimizing", table.length))
    with open_writer(output, types) as write:
        for rows in chunks(records, _ROWS_AT_ONCE):
            for names in columns_of_each_text:
                texts = [row_input(row, Columns(names)).text for row in rows]
                minimized = minimizer.minimize(SplitTexts.of(texts, rules), cached=True, cross_fit=cross_fit)
                bytes_before += _byte_count(texts)
                bytes_after += _byte_count(minimized)
                for row, text in zip(rows, minimized, strict=True):
                    row.update(dict.fromkeys(names, ""))
                    row[names[0]] = text
            write(rows)
    return bytes_before, bytes_after


def _byte_count(texts: list[str]) -> int:
    return sum(len(text.encode(errors="replace")) for text in texts)


def _load_minimizer(folder: ModelFolder, spacy_pipeline: str | None) -> "Minimizer":
    from textpare.context.minimizer import Minimizer
    from textpare.linear.ensemble import LinearEnsemble

    with folder.listed_files_only() as path:
        require((path / MINIMIZER).is_dir(), f"The model {folder.path} minimizes nothing. Give a --recipe instead.")
        linear_model = LinearEnsemble.load(path / LINEAR) if (path / LINEAR).is_dir() else None
        return Minimizer.load(path / MINIMIZER, linear_model, spacy_pipeline)


def _fit_minimizer(
    recipe: Recipe, table: Table, columns: Columns, flags: Namespace
) -> tuple["Minimizer", "CrossFit | None"]:
    """Fit the recipe on a sample of the table. With `evidence`, also return its out-of-fold weights."""
    needs_labels = EVIDENCE in recipe.features
    label_column = find_columns(table, column_choice(flags), labelled=True).label if needs_labels else None
    sample = _sample(table, columns, label_column)
    labelled = [row for row in sample if row.label]
    classes = sorted({row.label for row in labelled})
    require(
        len(classes) > 1 or not needs_labels,
        f"The recipe evidence learns from labels, and {table.name} has fewer than two.",
    )

    from textpare.context.annotation import Annotator
    from textpare.context.minimizer import Minimizer
    from textpare.context.pipeline import DEFAULT_PIPELINE
    from textpare.data.batch import Batch
    from textpare.linear.trainer import LinearTrainer
    from textpare.networks.pretrained import DEFAULT_BACKBONE, load_tokenizer
    from textpare.tasks.classes import Classification
    from textpare.text.budget import Budget

    tokenizer = load_tokenizer(flags.backbone or DEFAULT_BACKBONE).backend_tokenizer
    max_tokens = recipe.default_tokens(None) if flags.max_tokens is None else flags.max_tokens
    annotator = Annotator(flags.spacy_pipeline or DEFAULT_PIPELINE)
    minimizer = Minimizer(recipe, Budget(tokenizer, max_tokens), annotator=annotator)
    minimizer = minimizer.fitted([row.text for row in sample])
    if not needs_labels:
        return minimizer, None
    trainer = LinearTrainer(Batch.of(labelled), Classification(classes))
    return minimizer.with_evidence(trainer, trainer.fit_evidence_member())


def _sample(table: Table, columns: Columns, label_column: str | None) -> list[Example]:
    """Return random rows of the table, in its order. Of a pair, each has only the first text."""
    chosen = set(random.Random(0).sample(range(table.length), min(table.length, _FIT_ROWS)))
    sample = []
    for index, (_, row) in enumerate(table):
        if index in chosen:
            label = label_key(cell_text(cell_at(row, label_column))) if label_column else None
            sample.append(Example(row_input(row, columns).text, label))
    return sample
