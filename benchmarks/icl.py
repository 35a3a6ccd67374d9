"""The icl preset against its baselines, minimized prompts, and an LLM's labels as training data."""

from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.runs import Run, command, paired, parse_flags, table_header, table_row
from benchmarks.sicl import TASKS, metric_of

SIZES = {"max_train_rows": 2000, "max_validation_rows": 0, "max_test_rows": 500}
# Chosen among five prompts on STS-B's validation rows: saying what the scale's ends mean matters most.
SIMILARITY = (
    'Rate the textual similarity of the two sentences on a scale from 0 to 5, where 0 is "no meaning overlap" and 5 '
    'is "means the same thing".'
)
NEWS = "Give the section of the news site that this article is from."
LLM = "google/flan-t5-base"


def sets(flags: Namespace) -> None:
    table_header(
        "Dataset",
        "Shipped",
        "Accuracy or MSE",
        "Embeddings",
        "No LLM",
        "Flat prompt",
        "Minus no LLM",
        "Minus flat",
        "Asked",
    )
    for name in flags.only or ["emotion", "sst5", "stsb", "banking77"]:
        task = {"instruction": SIMILARITY} if name == "stsb" else TASKS.get(name, {})
        run = Run.fit(flags.runs / f"icl-{name}", "icl", train=flags.data / name, **SIZES, **task)
        metric = metric_of(run)
        metrics = run.metrics
        (shipped,) = (key.split("/")[1] for key, value in metrics.items() if key.endswith("/shipped") and value)
        baselines = (f"{metrics[f'baseline/{part}/{metric}']:.3f}" for part in ("embedding", "no_llm", "flat"))
        differences = (run.figure(f"difference/{part}/{metric}", "+") for part in ("no_llm", "flat"))
        table_row(
            name,
            f"`{shipped}`",
            run.figure(f"test/{metric}"),
            *baselines,
            *differences,
            f"{metrics['cascade/llm_share']:.0%}",
        )


def cascade(flags: Namespace) -> None:
    """Each seed draws other training rows."""
    table_header("Dataset", "Seed", "No LLM", "Every row asked", "Share asked", "Cascade minus every row")
    for name, rows, seeds, task in (
        ("agnews", 40, 5, {"instruction": NEWS, "shots": 0}),
        ("sst5", 2000, 1, TASKS["sst5"]),
    ):
        if flags.only and name not in flags.only:
            continue
        for seed in range(seeds):
            train = flags.runs / f"rows-{name}-{seed}.parquet"
            table = pq.read_table(flags.data / name / "train.parquet")
            pq.write_table(table.take(np.random.default_rng(seed).permutation(len(table))[:rows]), train)
            test = {"test": flags.data / name / "test.parquet", "max_test_rows": 500}
            run = Run.fit(flags.runs / f"asked-{name}-{seed}", "icl", train=train, **test, **task)
            metrics = run.metrics
            spares_rows = "baseline/full/accuracy" in metrics
            table_row(
                name,
                seed,
                f"{metrics['baseline/no_llm/accuracy']:.3f}",
                f"{metrics['baseline/full/accuracy' if spares_rows else 'test/accuracy']:.3f}",
                f"{metrics['cascade/llm_share']:.0%}",
                run.figure("difference/full/accuracy", "+") if spares_rows else "0",
            )


def third_stage(flags: Namespace) -> None:
    """The classifier on 100 AG News rows, with an LLM and without. Each seed draws other training rows."""
    source = flags.data / "agnews"
    table = pq.read_table(source / "train.parquet")
    table_header("Draw", "Without `--data.llm`", "Two stages", "Three stages", "Three minus two", "Asked")
    for seed in range(3):
        train = flags.runs / f"rows-third-{seed}.parquet"
        train.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table.take(np.random.default_rng(seed).permutation(len(table))[:100]), train)
        data = {"train": train, "test": source / "test.parquet", "max_test_rows": 500}
        plain = Run.fit(flags.runs / f"third-plain-{seed}", "classifier", **data)
        run = Run.fit(flags.runs / f"third-llm-{seed}", "classifier", **data, llm=LLM, instruction=NEWS)
        ships_llm = "baseline/no_llm/accuracy" in run.metrics
        table_row(
            seed,
            f"{plain.metrics['test/accuracy']:.3f}",
            f"{run.metrics['baseline/no_llm/accuracy' if ships_llm else 'test/accuracy']:.3f}",
            run.figure("test/accuracy"),
            run.figure("difference/no_llm/accuracy", "+") if ships_llm else "0",
            f"{run.metrics['cascade/llm_share']:.0%}",
        )


def minimized(flags: Namespace) -> None:
    """Flat 5-shot prompts on BBC articles, minimized and cut to the same length. The whole prompts are only counted."""
    data: dict[str, Any] = {
        "train": flags.data / "bbc",
        "policy": "flat",
        "instruction": NEWS,
        "max_train_rows": 150,
        "max_test_rows": 60,
    }
    command(
        "fit",
        "--config",
        "icl",
        "--dry_run",
        "--data.context_tokens=100000",
        *(f"--data.{key}={value}" for key, value in data.items()),
    )
    runs = {}
    table_header("Recipe", "Tokens a prompt", "Accuracy", "Minus `head`")
    for recipe in ("head", "evidence"):
        run = runs[recipe] = Run.fit(flags.runs / f"icl-bbc-{recipe}", "icl", **data, recipe=recipe, max_tokens=56)
        gain = paired("accuracy", run.column("label"), run.column("prediction"), runs["head"].column("prediction"))
        _, tokens = run.per_row()
        table_row(f"`{recipe}`", f"{tokens:.0f}", run.figure("test/accuracy"), "" if recipe == "head" else gain)


def distil(flags: Namespace) -> None:
    """Fit icl on 40 AG News rows, let it label 300 more, and train the classifier on those."""
    folder = flags.runs / "distil"
    source = flags.data / "agnews"
    folder.mkdir(parents=True, exist_ok=True)
    rows = pq.read_table(source / "train.parquet")
    pq.write_table(rows.slice(0, 40), folder / "few.parquet")
    pq.write_table(rows.slice(40, 300).select(["text"]), folder / "raw.parquet")
    test = {"test": source / "test.parquet", "max_test_rows": 150}
    llm = Run.fit(folder / "icl", "icl", train=folder / "few.parquet", instruction=NEWS, shots=0, **test)
    labelled = folder / "labelled.csv"
    if not labelled.exists():
        command("predict", "--run", llm.folder, "--input", folder / "raw.parquet", "--output", labelled)
    student = Run.fit(folder / "student", "classifier", "--trainer.max_epochs=3", train=labelled, **test)
    table_header("Model", "Accuracy", "CPU ms a row")
    table_row("no LLM, on the 40 rows", llm.figure("baseline/no_llm/accuracy"), "")
    for title, run in (("`icl` on the 40 rows", llm), ("`classifier` on its 300 labels", student)):
        table_row(
            title,
            run.figure("test/accuracy"),
            f"{1000 * run.resources['phases']['test']['cpu_seconds'] / run.metrics['test/rows']:.0f}",
        )


if __name__ == "__main__":
    STUDIES = {"sets": sets, "cascade": cascade, "third_stage": third_stage, "minimized": minimized, "distil": distil}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
