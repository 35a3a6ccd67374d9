"""The default search against fine-tuning all 35 of the paper's recipes, on 20news, network alone. Linux only."""

import json
import os
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from scipy.stats import spearmanr

from benchmarks.processes import measure
from benchmarks.runs import parse_flags, table_header, table_row
from textpare.reporting.runs import Run, find_runs
from textpare.storage import read_json, write_json

# One pass over the 2,000 rows scores a trial, at its end. No test rows are needed.
SETTINGS = [
    *("--data.resplit=true", "--data.test_share=0", "--data.validation_share=0.2", "--data.blend=false"),
    *("--data.max_train_rows=1200", "--data.max_validation_rows=2000"),
    *("--trainer.max_epochs=2", "--trainer.limit_val_batches=0", "--trainer.logger=false"),
]
ROUTES = {"all": ["compare", "--grid=data.recipe=paper", "--workers=2"], "search": ["search", "--recipes=paper"]}


def usage(flags: Namespace, route: str) -> dict[str, Any]:
    """Each route has an empty cache and one core a trial, so that all its own tagging is counted."""
    folder = flags.runs / f"20news-{route}"
    if not (folder / "usage.json").exists():
        os.environ.update(TEXTPARE_CACHE=str(folder / "cache"), LOKY_MAX_CPU_COUNT="1", OMP_NUM_THREADS="1")
        used = measure(*ROUTES[route], "--data.train", flags.data / "20news", "--run", folder, *SETTINGS)
        write_json(folder / "usage.json", asdict(used))
    return read_json(folder / "usage.json")


def pick(flags: Namespace) -> None:
    """--only all, or --only search, runs one route and no more."""
    used = {route: usage(flags, route) for route in flags.only or ROUTES}
    if flags.only:
        print(json.dumps(used))
        return
    runs = map(Run.read, find_runs([flags.runs / "20news-all"]))
    truth = {run.settings["data.recipe"]: run.metrics["val/macro_f1"] for run in runs}
    search = read_json(flags.runs / "20news-search" / "search.json")
    rows = {row["recipe"]: row for row in search["ranking"]}
    table_header("Recipe", "Fine-tuned to the end", "Proxy", "In the search")
    scores = {recipe: truth.get(recipe, row["val/macro_f1"]) for recipe, row in rows.items()}
    for recipe in sorted(rows, key=lambda recipe: -(scores[recipe] or 0)):
        figures = (f"{value:.4f}" if value else "" for value in (scores[recipe], rows[recipe]["proxy"]))
        table_row(f"`{recipe}`", *figures, rows[recipe]["trial"])
    best, seconds = max(truth, key=truth.__getitem__), [used[route]["cpu_seconds"] for route in ("search", "all")]
    winner, ranked = search["winner"], [name for name in truth if rows[name]["proxy"]]
    correlation = spearmanr([truth[name] for name in ranked], [rows[name]["proxy"] for name in ranked])[0]
    print(f"\nThe pick, {winner}, minus the best of {len(truth)}, {best}: {scores[winner] - truth[best]:+.4f}")
    print(f"CPU seconds: {seconds[0]:.0f} against {seconds[1]:.0f}, or {seconds[0] / seconds[1]:.1%}")
    print(f"The proxy's rank correlation, over the {len(ranked)} that it scored: {correlation:.2f}")


if __name__ == "__main__":
    pick(parse_flags(__doc__, ["pick"]))
