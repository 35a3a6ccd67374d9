"""More of simplified in-context learning (SICL): its selectors, generation, images and the one-prompt variant."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from benchmarks.runs import Run, paired, parse_flags, table_header, table_row
from benchmarks.sicl import SETTINGS, TASKS
from textpare.in_context.retrieval.naming import SELECTORS

SMALL = SETTINGS | {"max_train_rows": 500, "max_test_rows": 100}
WRITING: dict[str, dict[str, Any]] = {
    "summary": {"train": "bbc_headlines", "instruction": "Write a headline for the last text."},
    "expansion": {
        "train": "bbc_headlines",
        "instruction": "Write the first sentence of the news article that has the last text as its headline.",
        "text_column": "target",
        "label_column": "text",
    },
    "translation": {
        "train": "wmt_zh_en/validation.parquet",
        "test": "wmt_zh_en/test.parquet",
        "instruction": "Translate the last text from Chinese to English.",
        "llm": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "embedder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "metric": "bleu",
        "shots": 0,
        "candidates": 2,
        "max_texts": 24,
        "max_train_rows": 120,
    },
}


def fresh_fit(folder: Path, config: str, *flags: str, **data: Any) -> Run:
    """Fit with an empty cache of LLM replies, so that the run pays for all its own calls."""
    if not folder.exists():
        Path(os.environ["TEXTPARE_CACHE"], "responses.sqlite").unlink(missing_ok=True)
    return Run.fit(folder, config, *flags, **data)


def against(run: Run, other: Run) -> str:
    """Format the run's accuracy minus the other's, or return "" if they are the same run."""
    if run == other:
        return ""
    return paired("accuracy", run.column("label"), run.column("prediction"), other.column("prediction"))


def row_cost(run: Run) -> str:
    """Format the LLM calls, the tokens and the CPU seconds for a test row."""
    calls, tokens = run.per_row()
    seconds = run.resources["phases"]["test"]["cpu_seconds"] / run.metrics["test/rows"]
    return f"{calls:.1f}, {tokens:.0f}, {seconds:.2f}"


def selection_cost(run: Run) -> str:
    """Format the LLM calls, the tokens and the CPU seconds that went into selecting demonstrations."""
    usage = run.resources["llm"]
    calls_per_row, tokens_per_row = run.per_row()
    row_count = run.metrics["test/rows"]
    calls = usage["calls"] - calls_per_row * row_count
    tokens = usage["prompt_tokens"] + usage["completion_tokens"] - tokens_per_row * row_count
    return f"{round(calls):,}, {round(tokens):,}, {run.resources['phases']['retrieval']['cpu_seconds']:.0f}"


def selectors(flags: Namespace) -> None:
    """Compare the selectors. Each one's own calls are paid by its flat run, and are cached for its decomposed one."""
    table_header("Selector", "Flat", "Minus `kate`", "Training-free", "Minus flat", "Cost", "Cost", "Selecting")
    runs = {}
    others = [name for name in flags.only or SELECTORS if name not in ("kate", "icl_rerank")]
    for name in ["kate", *others]:
        data = SMALL | {"train": flags.data / "emotion", "retriever": name}
        flat = runs[name] = fresh_fit(flags.runs / f"selector-{name}-flat", "sicl_free", **data, policy="flat")
        free = Run.fit(flags.runs / f"selector-{name}-free", "sicl_free", **data)
        table_row(
            f"`{name}`",
            flat.figure("test/accuracy"),
            against(flat, runs["kate"]),
            free.figure("test/accuracy"),
            against(free, flat),
            row_cost(flat),
            row_cost(free),
            selection_cost(flat),
        )


def generation(flags: Namespace) -> None:
    table_header("Task", "Metric", "First", "Picked", "Best of the k", "Picked minus first", "Cost")
    for name in flags.only or WRITING:
        data = SMALL | {"shots": 2, "max_texts": 100} | WRITING[name]
        data |= {split: flags.data / str(data[split]) for split in ("train", "test") if split in data}
        run = fresh_fit(flags.runs / f"generation-{name}", "sicl_driven", **data)
        for metric in ("bleu", "rouge1") if name == "translation" else ("rouge1", "rouge1_f1"):
            figures = (run.figure(f"{method}/{metric}") for method in ("baseline/first", "test", "baseline/oracle"))
            table_row(name, metric, *figures, run.figure(f"difference/first/{metric}", "+"), row_cost(run))


def images(flags: Namespace) -> None:
    data = {"train": flags.data / "cifar10", "max_train_rows": 40, "max_test_rows": 50, "shots": 1}
    runs = {}
    table_header("Policy", "Accuracy", "Minus flat", "Cost")
    for policy in ("flat", "free"):
        run = runs[policy] = fresh_fit(flags.runs / f"images-{policy}", "sicl_free", **data, policy=policy)
        table_row(policy, run.figure("test/accuracy"), against(run, runs["flat"]), row_cost(run))


def one_prompt(flags: Namespace) -> None:
    data = SMALL | TASKS["sst5"] | {"train": flags.data / "sst5"}
    forms = {"two prompts": {}, "one prompt": {"one_prompt": True}, "flat": {"policy": "flat"}}
    table_header("Form", "Shots", "Accuracy", "Minus two prompts with 5 shots", "Cost")
    runs = []
    for form, shots in (("two prompts", 5), ("one prompt", 5), ("two prompts", 2), ("one prompt", 2), ("flat", 2)):
        folder = flags.runs / f"variant-{form.replace(' ', '-')}-{shots}"
        settings = data | forms[form] | {"shots": shots}
        run = fresh_fit(folder, "sicl_free", **settings)
        runs.append(run)
        table_row(form, shots, run.figure("test/accuracy"), against(run, runs[0]), row_cost(run))


if __name__ == "__main__":
    STUDIES = {"selectors": selectors, "generation": generation, "images": images, "one_prompt": one_prompt}
    FLAGS = parse_flags(__doc__, STUDIES)
    os.environ["TEXTPARE_CACHE"] = str(FLAGS.runs / "-".join(["cache", FLAGS.study, *FLAGS.only]))
    STUDIES[FLAGS.study](FLAGS)
