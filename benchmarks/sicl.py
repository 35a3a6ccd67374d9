"""Simplified in-context learning (SICL): its prompt forms on validation rows, and its three policies on test rows."""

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
# Our changes to the method as it was published.
REPAIRS = {"groups": "summed", "grouping": "balanced", "within": True, "calibrate": True}
FORMS: dict[str, dict[str, Any]] = {"published": {"cautious": False}, "repaired": REPAIRS}
SHALLOW = {"llm": "google/flan-t5-base", "shots": 2, "width": 3, "depth": 2}
# Each case's dataset, and its own `--data.` settings.
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: (name, {}) for name in ("sst5", "emotion", "stsb")},
    "20news": ("20news", {"recipe": "head", "max_tokens": 48, "max_texts": 80}),
    "large": ("sst5", {"llm": "google/flan-t5-large", "max_texts": 80, "max_test_rows": 150}),
}


def metric_of(run: Run) -> str:
    return "mse" if "test/mse" in run.metrics else "accuracy"


def forms(flags: Namespace) -> None:
    """Compare the ways to show groups of labels in a prompt, each against one flat question."""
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
    """Compare the three policies as published and with `REPAIRS`. The cache answers the questions that they share."""
    table_header("Case", "Form", "Flat", "Training-free minus flat", "Training-driven minus flat", "Driven splits")
    for case in flags.only or CASES:
        name, case_settings = CASES[case]
        data = SETTINGS | TASKS.get(name, {}) | SHALLOW | {"train": flags.data / name} | case_settings
        for form in ["repaired"] if case in ("emotion", "stsb") else FORMS:
            free = Run.fit(flags.runs / f"{case}-{form}-free", "sicl_free", **data, **FORMS[form])
            driven = Run.fit(flags.runs / f"{case}-{form}-driven", "sicl_driven", **data, **FORMS[form])
            metric = metric_of(free)
            split_share = sum(len(trace) > 1 for trace in driven.column("trace")) / driven.metrics["test/rows"]
            table_row(
                case,
                form,
                free.figure(f"baseline/flat/{metric}"),
                free.figure(f"difference/flat/{metric}", "+"),
                driven.figure(f"difference/flat/{metric}", "+"),
                f"{split_share:.0%}",
            )


def policies(flags: Namespace) -> None:
    """Compare the three policies' scores and costs, and then the learned policy with the fixed ones."""
    driven_runs = {}
    table_header("Dataset", "Policy", "Accuracy or MSE", "Minus flat", "Calls a row", "Tokens a row", "CPU s a row")
    for name in flags.only or TASKS:
        runs = {}
        for policy in ("flat", "free", "driven"):
            runs[policy] = _fit_policy(flags, name, policy)
            _policy_row(name, policy, runs[policy], runs["flat"])
        driven_runs[name] = runs["driven"]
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
    for name, run in driven_runs.items():
        _learned_policy_row(name, run)


def _fit_policy(flags: Namespace, name: str, policy: str) -> Run:
    folder = flags.runs / f"{name}-{policy}"
    if not folder.exists():  # each policy pays for its own calls
        Path(os.environ["TEXTPARE_CACHE"], "responses.sqlite").unlink(missing_ok=True)
    data = SETTINGS | TASKS[name] | {"train": flags.data / name, "policy": policy, "cautious": False}
    if name == "stsb":  # a range has many more tuples than five labels
        data |= {"shots": 2, "width": 3}
    return Run.fit(folder, "sicl_driven", **data)


def _policy_row(name: str, policy: str, run: Run, flat: Run) -> None:
    metric = metric_of(run)
    difference = ""
    if policy != "flat":
        difference = paired(metric, run.column("label"), run.column("prediction"), flat.column("prediction"))
    calls, tokens = run.per_row()
    seconds = run.resources["phases"]["test"]["cpu_seconds"] / run.metrics["test/rows"]
    table_row(name, policy, run.figure(f"test/{metric}"), difference, f"{calls:.2f}", f"{tokens:.0f}", f"{seconds:.2f}")


def _learned_policy_row(name: str, run: Run) -> None:
    metric = metric_of(run)
    metrics = run.metrics
    # Whatever the test rows did not use of the LLM went into the training tuples.
    usage = run.resources["llm"]
    calls_per_row, tokens_per_row = run.per_row()
    calls = usage["calls"] - calls_per_row * metrics["test/rows"]
    tokens = usage["prompt_tokens"] + usage["completion_tokens"] - tokens_per_row * metrics["test/rows"]
    table_row(
        name,
        metrics["val/rows"],
        f"{metrics[f'val/baseline/flat/{metric}']:.3f}",
        f"{metrics[f'val/baseline/best_fixed/{metric}']:.3f}",
        f"{metrics[f'val/{metric}']:.3f}",
        run.figure(f"val/difference/best_fixed/{metric}", "+"),
        f"{metrics[f'val/baseline/oracle/{metric}']:.3f}",
        f"{calls:,.0f}, {tokens:,.0f}, {run.resources['phases']['tuples']['cpu_seconds']:.0f}",
    )


if __name__ == "__main__":
    STUDIES = {"forms": forms, "repairs": repairs, "policies": policies}
    FLAGS = parse_flags(__doc__, STUDIES)
    CACHE = FLAGS.runs / "cache"
    if FLAGS.study == "policies":  # it empties its cache, so each choice of datasets has its own
        CACHE /= "-".join(FLAGS.only)
    os.environ["TEXTPARE_CACHE"] = str(CACHE)
    STUDIES[FLAGS.study](FLAGS)
