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
# The two ways to pick a recipe: fine-tune every one, or search.
ROUTES = {"all": ["compare", "--grid=data.recipe=paper", "--workers=2"], "search": ["search", "--recipes=paper"]}


def usage(flags: Namespace, route: str) -> dict[str, Any]:
    """Measure a route once, with an empty cache and one core a trial, so that all its own tagging is counted."""
    folder = flags.runs / f"20news-{route}"
    if not (folder / "usage.json").exists():
        os.environ.update(TEXTPARE_CACHE=str(folder / "cache"), LOKY_MAX_CPU_COUNT="1", OMP_NUM_THREADS="1")
        used = measure(*ROUTES[route], "--data.train", flags.data / "20news", "--run", folder, *SETTINGS)
        write_json(folder / "usage.json", asdict(used))
    return read_json(folder / "usage.json")


def pick(flags: Namespace) -> None:
    """Compare the search's pick with the best recipe. `--only all` or `--only search` just runs that route."""
    used = {route: usage(flags, route) for route in flags.only or ROUTES}
    if flags.only:
        print(json.dumps(used))
        return
    runs = map(Run.read, find_runs([flags.runs / "20news-all"]))
    full_scores = {run.settings["data.recipe"]: run.metrics["val/macro_f1"] for run in runs}
    search = read_json(flags.runs / "20news-search" / "search.json")
    ranking = {row["recipe"]: row for row in search["ranking"]}
    scores = {recipe: full_scores.get(recipe, row["val/macro_f1"]) for recipe, row in ranking.items()}
    table_header("Recipe", "Fine-tuned to the end", "Proxy", "In the search")
    for recipe in sorted(ranking, key=lambda recipe: -(scores[recipe] or 0)):
        row = ranking[recipe]
        table_row(f"`{recipe}`", _score_cell(scores[recipe]), _score_cell(row["proxy"]), row["trial"])

    winner = search["winner"]
    best = max(full_scores, key=lambda recipe: full_scores[recipe])
    gap = scores[winner] - full_scores[best]
    print(f"\nThe pick, {winner}, minus the best of {len(full_scores)}, {best}: {gap:+.4f}")
    search_seconds = used["search"]["cpu_seconds"]
    all_seconds = used["all"]["cpu_seconds"]
    print(f"CPU seconds: {search_seconds:.0f} against {all_seconds:.0f}, or {search_seconds / all_seconds:.1%}")
    ranked = [recipe for recipe in full_scores if ranking[recipe]["proxy"]]
    proxy_scores = [ranking[recipe]["proxy"] for recipe in ranked]
    correlation = spearmanr([full_scores[recipe] for recipe in ranked], proxy_scores)[0]
    print(f"The proxy's rank correlation, over the {len(ranked)} that it scored: {correlation:.2f}")


def _score_cell(score: float | None) -> str:
    return f"{score:.4f}" if score else ""


if __name__ == "__main__":
    pick(parse_flags(__doc__, ["pick"]))
