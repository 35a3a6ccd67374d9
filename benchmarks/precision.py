"""bf16 against fp32 on a CPU that computes in it: the speed, the answers, and whether batching a row changes them."""

import os
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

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

Answers = Callable[[Sequence[str]], np.ndarray]  # from texts to their probabilities or vectors: (texts, width)
TOPICS = ("world", "sports", "business", "technology")
ROUNDS = 3
UNBATCHED_ROWS = 48  # how many rows are also answered one at a time


def classifier(run: Path) -> Answers:
    model = textpare.load(run)

    def answers(texts: Sequence[str]) -> np.ndarray:
        predictions = model.predict(texts, cascade=False)
        return np.array([list(prediction.probabilities.values()) for prediction in predictions])

    return answers


def embedder() -> Answers:
    model = Embedder(DEFAULT_BACKBONE)
    return lambda texts: model.embed(list(map(Example, texts)))


def llm(name: str) -> Answers:
    model = LocalLLM(name)

    def answers(texts: Sequence[str]) -> np.ndarray:
        replies: dict[int, Reply] = {}
        question = f"Is it about {', '.join(TOPICS)}?\nAnswer:"
        model.answer([Request(f"Text: {text}\n", question, TOPICS) for text in texts], replies.__setitem__)
        return softmax(np.array([replies[index].logprobs for index in range(len(texts))]), axis=1)

    return answers


class Measurement(NamedTuple):
    """The speed in the median round, the outputs, and their largest gap from the outputs for one row at a time."""

    rows_per_second: float
    outputs: np.ndarray
    batching_gap: float


def measured(answers: Answers, texts: list[str]) -> Measurement:
    unbatched = np.vstack([answers([text]) for text in texts[:UNBATCHED_ROWS]])
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        outputs = answers(texts)
        seconds.append(time.perf_counter() - start)
    batching_gap = float(np.abs(outputs[:UNBATCHED_ROWS] - unbatched).max())
    return Measurement(len(texts) / float(np.median(seconds)), outputs, batching_gap)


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
        load, rows = cases[name]
        os.environ["TEXTPARE_FP32"] = "1"
        fp32 = measured(load(), texts[:rows])
        os.environ["TEXTPARE_FP32"] = ""
        bf16 = measured(load(), texts[:rows])
        same_answers = "" if name == "embedder" else (fp32.outputs.argmax(axis=1) == bf16.outputs.argmax(axis=1)).sum()
        table_row(
            name,
            rows,
            f"{fp32.rows_per_second:.1f}",
            f"{bf16.rows_per_second:.1f}",
            same_answers,
            f"{np.abs(fp32.outputs - bf16.outputs).max():.2g}",
            f"{bf16.batching_gap:.1g}",
        )


if __name__ == "__main__":
    compare(parse_flags(__doc__, ["compare"]))
