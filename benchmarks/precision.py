"""bf16 against fp32 on a CPU that computes in it: the speed, the answers, and whether a row's company changes them."""

import os
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from scipy.special import softmax

import textpare
from benchmarks.runs import Run, parse_flags, table_header, table_row
from textpare.data.example import Example
from textpare.errors import require
from textpare.in_context.llm.backend import Reply, Request
from textpare.in_context.llm.local import LocalLLM
from textpare.networks.device import native_half
from textpare.networks.embedder import Embedder
from textpare.networks.pretrained import DEFAULT_BACKBONE

Answers = Callable[[Sequence[str]], np.ndarray]
TOPICS = ("world", "sports", "business", "technology")
ROUNDS, ALONE = 3, 48


def classifier(run: Path) -> Answers:
    model = textpare.load(run)
    return lambda texts: np.array([list(one.probabilities.values()) for one in model.predict(texts, cascade=False)])


def embedder() -> Answers:
    model = Embedder(DEFAULT_BACKBONE)
    return lambda texts: model.embed(list(map(Example, texts)))


def llm(name: str) -> Answers:
    model = LocalLLM(name)

    def answers(texts: Sequence[str]) -> np.ndarray:
        replies: dict[int, Reply] = {}
        question = f"Is it about {', '.join(TOPICS)}?\nAnswer:"
        model.answer([Request(f"Text: {text}\n", question, TOPICS) for text in texts], replies.__setitem__)
        return softmax(np.array([replies[at].logprobs for at in range(len(texts))]), axis=1)

    return answers


def measured(answers: Answers, texts: list[str]) -> tuple[float, np.ndarray, float]:
    """Rows a second in the median round, the answers, and their largest gap from those to one row at a time."""
    alone, seconds = np.vstack([answers([text]) for text in texts[:ALONE]]), []
    for _ in range(ROUNDS):
        start, found = time.perf_counter(), answers(texts)
        seconds.append(time.perf_counter() - start)
    return len(texts) / float(np.median(seconds)), found, float(np.abs(found[:ALONE] - alone).max())


def compare(flags: Namespace) -> None:
    require(native_half("cpu"), "This CPU does not compute in bf16.")
    texts = pq.read_table(flags.data / "agnews" / "test.parquet")["text"].to_pylist()
    run = Run.fit(flags.runs / "precision", "classifier", train=flags.data / "agnews", max_train_rows=500)
    cases: dict[str, tuple[Callable[[], Answers], int]] = {
        "classifier": (partial(classifier, run.folder), 1000),
        "embedder": (embedder, 1000),
        **{name: (partial(llm, name), 96) for name in ("google/flan-t5-base", "HuggingFaceTB/SmolLM2-135M-Instruct")},
    }
    table_header("Model", "Rows", "fp32 rows/s", "bf16 rows/s", "Same answer", "Gap from fp32", "Gap from a row alone")
    for name in flags.only or cases:
        make, rows = cases[name]
        found: list[Any] = []
        for exact in ("1", ""):
            os.environ["TEXTPARE_FP32"] = exact
            found.append(measured(make(), texts[:rows]))
        (slow, wanted, _), (fast, given, alone) = found
        same = "" if name == "embedder" else (wanted.argmax(axis=1) == given.argmax(axis=1)).sum()
        table_row(name, rows, f"{slow:.1f}", f"{fast:.1f}", same, f"{np.abs(wanted - given).max():.2g}", f"{alone:.1g}")


if __name__ == "__main__":
    compare(parse_flags(__doc__, ["compare"]))
