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
FORMS: dict[str, dict[str, Any]] = {"published": {"cautious": False}, "repaired": REPAIRS}
SHALLOW = {"llm": "google/flan-t5-base", "shots": 2, "width": 3, "depth": 2}
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: (name, {}) for name in ("sst5", "emotion", "stsb")},
    "20news": ("20news", {"recipe": "head", "max_tokens": 48, "max_texts": 80}),
    "large": ("sst5", {"llm": "google/flan-t5-large", "max_texts": 80, "max_test_rows": 150}),
}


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
    """The three policies as published and repaired. They share many questions, which the cache answers."""
    table_header("Case", "Form", "Flat", "Training-free minus flat", "Training-driven minus flat", "Driven splits")
    for case in flags.only or CASES:
        name, own = CASES[case]
        data = SETTINGS | TASKS.get(name, {}) | SHALLOW | {"train": flags.data / name} | own
        for form in ["repaired"] if case in ("emotion", "stsb") else FORMS:
            free, driven = (
                Run.fit(flags.runs / f"{case}-{form}-{policy}", f"sicl_{policy}", **data, **FORMS[form])
                for policy in ("free", "driven")
            )
            metric = metric_of(free)
            gains = (run.figure(f"difference/flat/{metric}", "+") for run in (free, driven))
            splits = sum(len(trace) > 1 for trace in driven.column("trace")) / driven.metrics["test/rows"]
            table_row(case, form, free.figure(f"baseline/flat/{metric}"), *gains, f"{splits:.0%}")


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
    os.environ["TEXTPARE_CACHE"] = str(FLAGS.runs / "cache" / "-".join(FLAGS.only * (FLAGS.study == "policies")))
    STUDIES[FLAGS.study](FLAGS)
