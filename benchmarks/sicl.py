"""SICL's prompt forms on validation rows, and its three policies on test rows."""

import os
from argparse import Namespace
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.runs import Run, paired, parse_flags, table_header, table_row

SIMILARITY = "Rate how similar the two texts are in meaning, from 0 to 5. A larger number means more similar."
TASKS: dict[str, dict[str, Any]] = {
    "sst5": {"order": "[very negative, negative, neutral, positive, very positive]"},
    "emotion": {},
    "stsb": {"instruction": SIMILARITY},
    "qe_en_zh": {
        "instruction": "Rate the quality of Text 2 as a translation of Text 1, from 0 to 100.",
        "llm": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "embedder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "shots": 1,
        "width": 3,
        "max_train_rows": 200,
        "max_texts": 12,
        "max_test_rows": 24,
    },
}
SETTINGS = {
    "llm": "google/flan-t5-small",
    "shots": 3,
    "max_train_rows": 1000,
    "max_validation_rows": 0,
    "max_test_rows": 300,
}
REPAIRS = {"groups": "summed", "grouping": "balanced", "within": True, "calibrate": True}


def metric_of(run: Run) -> str:
    return "mse" if "test/mse" in run.metrics else "accuracy"


def forms(flags: Namespace) -> None:
    table_header("Dataset", "Groups answered by", "Demonstrations", "Training-free", "Minus flat")
    for name in flags.only or ["sst5", "emotion", "stsb"]:
        folder = flags.data / name
        data = SETTINGS | TASKS[name] | {"train": folder, "test": folder / "validation.parquet", "max_test_rows": 100}
        flat = Run.fit(flags.runs / f"forms-{name}-flat", "sicl_free", **data, policy="flat")
        for groups, relabel in product(("names", "letters"), (False, True)):
            run = Run.fit(
                flags.runs / f"forms-{name}-{groups}-{relabel}", "sicl_free", **data, groups=groups, relabel=relabel
            )
            difference = paired(
                metric_of(run), run.column("label"), run.column("prediction"), flat.column("prediction")
            )
            table_row(
                name, groups, "by group" if relabel else "by label", run.figure(f"test/{metric_of(run)}"), difference
            )


def repairs(flags: Namespace) -> None:
    """flan-t5-base with 2 shots. The repaired policy's first question is the flat one, so the cache answers both."""
    table_header("Dataset", "Test rows", "Flat", "Flat, calibrated", "Training-free, repaired", "Minus calibrated flat")
    for name in flags.only or ["sst5", "emotion", "stsb"]:
        data = SETTINGS | TASKS[name] | {"train": flags.data / name, "llm": "google/flan-t5-base", "shots": 2}
        run = Run.fit(flags.runs / f"repairs-{name}", "sicl_free", **data, **REPAIRS)
        flat, metric = Run.fit(flags.runs / f"repairs-{name}-flat", "sicl_free", **data, policy="flat"), metric_of(run)
        figures = (flat.figure(f"test/{metric}"), *(run.figure(f"{key}/{metric}") for key in ("baseline/flat", "test")))
        table_row(name, int(run.metrics["test/rows"]), *figures, run.figure(f"difference/flat/{metric}", "+"))


def policies(flags: Namespace) -> None:
    driven = {}
    table_header("Dataset", "Policy", "Accuracy or MSE", "Minus flat", "Calls a row", "Tokens a row", "CPU s a row")
    for name in flags.only or TASKS:
        runs = {}
        for policy in ("flat", "free", "driven"):
            if not (flags.runs / f"{name}-{policy}").exists():  # each policy pays for its own calls
                Path(os.environ["TEXTPARE_CACHE"], "responses.sqlite").unlink(missing_ok=True)
            data = SETTINGS | TASKS[name] | {"train": flags.data / name, "policy": policy, "cautious": False}
            data |= {"shots": 2, "width": 3} if name == "stsb" else {}  # a range has many more tuples than five labels
            run = runs[policy] = Run.fit(flags.runs / f"{name}-{policy}", "sicl_driven", **data)
            metric, (calls, tokens) = metric_of(run), run.per_row()
            difference = paired(
                metric, run.column("label"), run.column("prediction"), runs["flat"].column("prediction")
            )
            seconds = run.resources["phases"]["test"]["cpu_seconds"] / run.metrics["test/rows"]
            table_row(
                name,
                policy,
                run.figure(f"test/{metric}"),
                difference * (policy != "flat"),
                f"{calls:.2f}",
                f"{tokens:.0f}",
                f"{seconds:.2f}",
            )
        driven[name] = runs["driven"]
    print()
    table_header(
        "Dataset",
        "Texts",
        "Flat",
        "Best fixed",
        "Learned",
        "Learned minus best fixed",
        "Oracle",
        "Tuples: calls, tokens, CPU s",
    )
    for name, run in driven.items():
        metric, found, usage, (calls, tokens) = metric_of(run), run.metrics, run.resources["llm"], run.per_row()
        flat, fixed, oracle = (
            f"{found[f'val/baseline/{key}/{metric}']:.3f}" for key in ("flat", "best_fixed", "oracle")
        )
        calls = usage["calls"] - calls * found["test/rows"]
        tokens = usage["prompt_tokens"] + usage["completion_tokens"] - tokens * found["test/rows"]
        cost = f"{calls:,.0f}, {tokens:,.0f}, {run.resources['phases']['tuples']['cpu_seconds']:.0f}"
        table_row(
            name,
            found["val/rows"],
            flat,
            fixed,
            f"{found[f'val/{metric}']:.3f}",
            run.figure(f"val/difference/best_fixed/{metric}", "+"),
            oracle,
            cost,
        )


if __name__ == "__main__":
    STUDIES = {"forms": forms, "repairs": repairs, "policies": policies}
    FLAGS = parse_flags(__doc__, STUDIES)
    os.environ["TEXTPARE_CACHE"] = str(FLAGS.runs / "-".join(["cache", *FLAGS.only]))
    STUDIES[FLAGS.study](FLAGS)
