"""Parts timed alone: a training step and its alternatives, evidence selection, and an LLM's later steps.

Run these on a quiet machine.
"""

import random
import resource
import statistics
import time
from argparse import Namespace
from multiprocessing import get_context
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.runs import parse_flags, table_header, table_row

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
CAUSAL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def time_steps(data: Path, backbone: str, recipe: str, steps: int) -> tuple[int, list[float], float]:
    """Time training steps on 8 BBC articles with the paper's settings: every weight trains, with dropout.

    Return the batch's length in tokens, the seconds of each step after a first that warms up, and the peak MiB.
    """
    import torch

    from textpare.context.minimizer import Minimizer
    from textpare.context.recipe import Recipe
    from textpare.networks.device import best_device
    from textpare.networks.encoder import Encoder, pad
    from textpare.networks.network import Network
    from textpare.networks.pretrained import load_tokenizer
    from textpare.text.budget import Budget

    device = best_device()
    parsed = Recipe.parse(recipe)
    budget = Budget(load_tokenizer(backbone).backend_tokenizer, parsed.default_tokens(None))
    texts = pq.read_table(data / "bbc")["text"].to_pylist()[::279]
    network = Network(Encoder.pretrained(backbone, "cls"), 5, 0.1).to(device)
    batch = pad(budget.encode(Minimizer(parsed, budget).minimize(texts)), network.encoder.pad_id, device=device)
    optimizer = torch.optim.AdamW(network.parameters(), 2e-5, fused=True)
    seconds = []
    for _ in range(1 + steps):
        start = time.perf_counter()
        loss = torch.nn.functional.cross_entropy(network(**batch), torch.arange(len(texts), device=device) % 5)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # waits for a GPU
        seconds.append(time.perf_counter() - start)
    if device.type == "cuda":
        peak_mib = torch.cuda.max_memory_reserved() / 2**20
    else:
        peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return batch["input_ids"].shape[1], seconds[1:], peak_mib


def step(flags: Namespace) -> None:
    """Compare a training step on minimized texts with one on whole texts. --only takes a backbone."""
    backbone = flags.only[0] if flags.only else BACKBONE
    medians = []
    table_header("Recipe", "Tokens", "Steps", "Median seconds (range)", "Peak MiB")
    for recipe, steps in (("rake:20", 5), ("full", 3)):
        with get_context("spawn").Pool(1) as process:
            tokens, seconds, peak = process.apply(time_steps, (flags.data, backbone, recipe, steps))
        medians.append(statistics.median(seconds))
        table_row(
            f"`{recipe}`",
            tokens,
            steps,
            f"{medians[-1]:.2f} ({min(seconds):.2f} to {max(seconds):.2f})",
            f"{peak:,.0f}",
        )
    print(f"\nMinimized is {medians[1] / medians[0]:.1f}× faster.")


def reuse(flags: Namespace) -> None:
    """Time 5-shot STS-B prompts in batches of 4: one flat question, and three steps with the cache and without."""
    from textpare.data.example import Example
    from textpare.in_context.labels.space import Interval, LabelSpace
    from textpare.in_context.llm.local import LocalLLM
    from textpare.in_context.llm.prompts import Wording
    from textpare.in_context.llm.scoring import PackedCausal

    pool = [Example(**row) for row in pq.read_table(flags.data / "stsb" / "train.parquet").to_pylist()[::37]]
    llm = LocalLLM(flags.only[0] if flags.only else CAUSAL)
    scale = Interval(0, 5, 5)
    half: LabelSpace = scale.split(2)[0]
    three = [scale.split(2), half.split(2), half.split(2)[:1]]
    walks = {"one flat question": [(scale,)], "three steps": three, "three steps, encoded anew": three}
    llm.answer([Wording().request(pool[0], [], scale, (scale,))], lambda *_: None)
    scorer = llm._score
    assert isinstance(scorer, PackedCausal)
    ratios: dict[str, list[float]] = {name: [] for name in walks}
    for repeat in range(2):
        # Each of the batch's 4 prompts has a query and then its 5 demonstrations.
        prompts = [pool[start : start + 6] for start in range(24 * repeat, 24 * (repeat + 1), 6)]
        seconds = {}
        for name, steps in walks.items():
            start = time.perf_counter()
            for number, parts in enumerate(steps):
                if number == 0 or "anew" in name:
                    scorer.contexts.clear()
                requests = [Wording().request(query, shots, scale, parts) for query, *shots in prompts]
                llm.answer(requests, lambda *_: None)
            seconds[name] = time.perf_counter() - start
            ratios[name].append(seconds[name] / seconds["one flat question"])
        print(f"One flat question: {seconds['one flat question'] / 4:.2f} s a row.")
    table_header("Walk", "Cost in flat questions, for each batch")
    for name, batch_ratios in ratios.items():
        table_row(name, ", ".join(f"{ratio:.2f}" for ratio in batch_ratios))


def matmul_peak() -> float:
    """Return the best fp32 FLOP/s of square matrix products on all cores, or on the GPU."""
    import torch

    from textpare.networks.device import best_device

    device = best_device()
    sizes = (1024, 2048, 8192) if device.type == "cuda" else (1024, 2048)
    rates = []
    for size in sizes:
        matrix = torch.randn(size, size, device=device)
        for _ in range(8):
            start = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            rates.append(2 * size**3 / (time.perf_counter() - start))
    return max(rates)


def network_flops(tokens: float) -> float:
    """Return the FLOPs of the matrix products in one row's forward pass."""
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(BACKBONE)
    width = config.hidden_size
    return float(
        2 * tokens * config.num_hidden_layers * width * (4 * width + 2 * config.intermediate_size + 2 * tokens)
    )


def tuning(flags: Namespace) -> None:
    """Time the default's training step on 32 rows of 64 tokens, and each alternative. --only takes alternatives."""
    import torch

    from textpare.networks.encoder import Encoder
    from textpare.networks.network import Network

    batch = {"input_ids": torch.randint(1000, 20_000, (32, 64)), "attention_mask": torch.ones(32, 64, dtype=torch.long)}
    threads = torch.get_num_threads()
    table_header("Step", "First s", "Median s (range) of 5 more")
    variants = ["default", "embeddings train", "dropout", "unfused AdamW", "one thread", "torch.compile"]
    for name in flags.only or variants:
        torch.set_num_threads(1 if name == "one thread" else threads)
        network = Network(Encoder.pretrained(BACKBONE, "mean", dropout=name == "dropout"), 5)
        network.encoder.freeze(0.5)
        network.encoder.model.get_input_embeddings().requires_grad_(name == "embeddings train")
        trained = [weight for weight in network.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(trained, 2e-4, fused=name != "unfused AdamW")
        seconds = []
        forward = torch.compile(network) if name == "torch.compile" else network
        for _ in range(6):
            start = time.perf_counter()
            torch.nn.functional.cross_entropy(forward(**batch), torch.arange(32) % 5).backward()
            optimizer.step()
            optimizer.zero_grad()
            seconds.append(time.perf_counter() - start)
        first, *later = seconds
        table_row(name, f"{first:.2f}", f"{statistics.median(later):.2f} ({min(later):.2f} to {max(later):.2f})")


def evidence(flags: Namespace) -> None:
    """Time the recipe `evidence` on BBC articles in one process, with a linear model fitted on 600 others.

    The first of the three passes has empty word caches.
    """
    from textpare.context.minimizer import Minimizer
    from textpare.context.recipe import Recipe
    from textpare.data.batch import Batch
    from textpare.data.example import Example
    from textpare.linear.trainer import LinearTrainer
    from textpare.networks.pretrained import load_tokenizer
    from textpare.tasks.classes import Classification
    from textpare.text.budget import Budget

    rows = pq.read_table(flags.data / "bbc").to_pylist()
    random.Random(0).shuffle(rows)
    texts = [row["text"] for row in rows]
    task = Classification(sorted({row["label"] for row in rows}))
    train = Batch.of([Example(row["text"], row["label"]) for row in rows[:600]])
    linear_model = LinearTrainer(train, task).fit_ensemble()
    table_header("Mode", "ms a document, in three passes")
    for mode in ("words", "windows"):
        budget = Budget(load_tokenizer(BACKBONE).backend_tokenizer, 64)
        minimizer = Minimizer(Recipe.parse("evidence"), budget, linear_model=linear_model, evidence_mode=mode)
        milliseconds = []
        for _ in range(3):
            start = time.perf_counter()
            minimized = minimizer.minimize(texts[600:])
            milliseconds.append(1000 * (time.perf_counter() - start) / len(minimized))
        table_row(mode, ", ".join(f"{value:.2f}" for value in milliseconds))


if __name__ == "__main__":
    STUDIES = {"step": step, "reuse": reuse, "tuning": tuning, "evidence": evidence}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
