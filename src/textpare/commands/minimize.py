"""Minimize a file's texts, and report the size saved."""

import random
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from textpare.commands.flags import Parser, column_choice
from textpare.commands.predict import open_input
from textpare.context.recipe import EVIDENCE, Recipe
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
from textpare.runs.model_folder import MINIMIZER, TEACHER, ModelFolder

if TYPE_CHECKING:
    from textpare.context.minimizer import Minimizer
    from textpare.linear.ensemble import CrossFit

_FIT_ROWS = 20_000  # fitting on a sample keeps memory flat on a file of any length
_CHUNK = 2048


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
    cross_fit = None
    if flags.run:
        require(
            not flags.backbone and flags.max_tokens is None,
            "--run fixes the backbone and the budget: leave those flags out.",
        )
        folder = ModelFolder.open(flags.run)
        table, columns = open_input(flags, folder)
        minimizer = _load(folder.path, flags.spacy_pipeline)
    else:
        recipe = Recipe.parse(flags.recipe)
        table, columns = open_input(flags, None)
        minimizer, cross_fit = _fit(recipe, table, columns, flags)

    require(
        set(columns.names) <= set(table.columns),
        f"minimize writes over the text's column, and {columns.text[0]!r} lies inside another. `predict --show_text` "
        "adds one.",
    )
    before = after = 0
    groups = [columns.text, *([(columns.pair,)] if columns.pair else [])]
    types = {name: None if any(name in group for group in groups) else table.types.get(name) for name in table.columns}
    with open_writer(output, types) as write:
        for rows in chunks((dict(row) for _, row in progress(table, "Minimizing", table.length)), _CHUNK):
            for group in groups:  # joined columns are minimized as one text, which goes into the first
                texts = [row_input(row, Columns(group)).text for row in rows]
                minimized = minimizer.minimize(texts, cached=True, cross_fit=cross_fit)
                before, after = before + _size(texts), after + _size(minimized)
                for row, text in zip(rows, minimized, strict=True):
                    row |= dict.fromkeys(group, "") | {group[0]: text}
            write(rows)
    if fallbacks := minimizer.counts["fallbacks"]:
        warn(f"{fallbacks:,} texts had none of the recipe's features, and fell back to their leading tokens.")
    print(
        f"Wrote {table.length:,} rows to {output}. Text size: {before:,} bytes before, {after:,} after, "
        f"{1 - after / max(1, before):.1%} saved."
    )


def _size(texts: list[str]) -> int:
    return sum(len(text.encode(errors="replace")) for text in texts)


def _load(folder: Path, spacy_pipeline: str | None) -> "Minimizer":
    from textpare.context.minimizer import Minimizer
    from textpare.linear.ensemble import LinearEnsemble

    require((folder / MINIMIZER).is_dir(), f"The model {folder} minimizes nothing. Give a --recipe instead.")
    teacher = LinearEnsemble.load(folder / TEACHER) if (folder / TEACHER).is_dir() else None
    return Minimizer.load(folder / MINIMIZER, teacher, spacy_pipeline)


def _fit(recipe: Recipe, table: Table, columns: Columns, flags: Namespace) -> tuple["Minimizer", "CrossFit | None"]:
    selects = EVIDENCE in recipe.features
    label = find_columns(table, column_choice(flags), labelled=True).label if selects else None
    chosen = set(random.Random(0).sample(range(table.length), min(table.length, _FIT_ROWS)))
    sample = (record for place, record in enumerate(table) if place in chosen)
    rows = [
        (row_input(row, columns).text, label_key(cell_text(cell_at(row, label or "prediction")))) for _, row in sample
    ]
    classes = sorted({name for _, name in rows if name})
    require(
        len(classes) > 1 or not selects, f"The recipe evidence learns from labels, and {table.name} has fewer than two."
    )

    from textpare.context.annotation import Annotator
    from textpare.context.minimizer import Minimizer
    from textpare.context.pipeline import DEFAULT_PIPELINE
    from textpare.linear.trainer import LinearTrainer
    from textpare.networks.pretrained import DEFAULT_BACKBONE, load_tokenizer
    from textpare.tasks.classes import Classification
    from textpare.text.budget import Budget

    tokenizer = load_tokenizer(flags.backbone or DEFAULT_BACKBONE).backend_tokenizer
    budget = Budget(tokenizer, recipe.default_tokens(None) if flags.max_tokens is None else flags.max_tokens)
    minimizer = Minimizer(recipe, budget, annotator=Annotator(flags.spacy_pipeline or DEFAULT_PIPELINE))
    minimizer.fit([text for text, _ in rows])
    if not selects:
        return minimizer, None
    texts, names = zip(*((text, name) for text, name in rows if name), strict=True)
    task = Classification(classes)
    trainer = LinearTrainer(texts, task.targets(names), task)
    return minimizer, minimizer.fit_evidence(trainer, trainer.selector())
