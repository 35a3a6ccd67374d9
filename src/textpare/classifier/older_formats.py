"""Reading a classifier of format 1 or 2, which has a `classifier.json` in place of `cascade.json`."""

from pathlib import Path
from typing import Any

from textpare.classifier.network_scorer import NETWORK_BLEND, NETWORK_SCORES, NETWORK_STAGE, NetworkScorer
from textpare.linear.ensemble import LINEAR_MODEL, TFIDF_BASELINE
from textpare.linear.scorer import LINEAR_STAGE, LinearScorer
from textpare.runs.model_folder import LINEAR
from textpare.storage import read_json

# What format 1 leaves unsaid.
_DEFAULTS: dict[str, Any] = {
    "task": "classification",
    "deciders": {LINEAR_MODEL: {}},
    "offsets": [0.0],
    "threshold": None,
}


def describe_older_classifier(folder: Path) -> dict[str, Any]:
    """Return what the model's `cascade.json` would hold."""
    saved = _DEFAULTS | read_json(folder / "classifier.json")

    def rule(name: str) -> dict[str, Any]:
        return saved["deciders"].get(name, saved["deciders"][LINEAR_MODEL])

    is_baseline_only = len(read_json(folder / LINEAR / "teacher.json")["mix"]) == 1
    linear_scores = [TFIDF_BASELINE] if is_baseline_only else [TFIDF_BASELINE, LINEAR_MODEL]
    stages = [
        {
            "name": LINEAR_STAGE,
            "scorer": LinearScorer.kind,
            "settings": {"joins_pairs": False},
            "blend": {"weights": {linear_scores[-1]: 1.0}},
            "blend_name": linear_scores[-1],
            "decision_rule": rule(LINEAR_MODEL),
            "baselines": {name: rule(name) for name in linear_scores},
            "threshold": None if saved["threshold"] is None else {"measure": "margin", "value": saved["threshold"]},
        }
    ]
    if "blend" in saved:
        stages.append(
            {
                "name": NETWORK_STAGE,
                "scorer": NetworkScorer.kind,
                "settings": {},
                "blend": {"weights": saved["blend"], "offsets": saved["offsets"]},
                "blend_name": NETWORK_BLEND,
                "decision_rule": rule("full"),
                "baselines": {NETWORK_SCORES: rule(NETWORK_SCORES)},
                "threshold": None,
            }
        )
    return {"task": saved["task"], "labels": saved["labels"], "stages": stages}
