"""Reading an `icl` model of format 1 or 2, whose cascade is spread over `embedding.json` and `in_context.json`."""

from pathlib import Path
from typing import Any

from textpare.cascade.model import NO_LLM
from textpare.cascade.storage import rule_fields
from textpare.in_context.embedding_scorer import EMBEDDING, EmbeddingScorer
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.llm_scorer import LLM_BLEND, LLM_SCORES, LLM_STAGE, LLMScorer
from textpare.linear.ensemble import LINEAR_MODEL, TFIDF_BASELINE
from textpare.linear.scorer import LINEAR_STAGE, LinearScorer
from textpare.runs.model_folder import IN_CONTEXT, LINEAR
from textpare.storage import read_json

OLDER_ICL_FILE = "embedding.json"
_MEMBER_NAMES = {"llm": LLM_SCORES, "cheap": NO_LLM}


def describe_older_icl(folder: Path) -> dict[str, Any]:
    """Return what the model's `cascade.json` would hold."""
    saved = read_json(folder / IN_CONTEXT)
    scheme = Scheme(**saved["scheme"])
    task = scheme.task(saved["near"])
    rule = rule_fields(task)

    stages = []
    if (folder / LINEAR).is_dir():
        stages.append(
            {
                "name": LINEAR_STAGE,
                "scorer": LinearScorer.kind,
                "settings": {"joins_pairs": True},
                "blend": {"weights": {LINEAR_MODEL: 1.0}},
                "blend_name": LINEAR_MODEL,
                "decision_rule": rule,
                "baselines": {TFIDF_BASELINE: rule},
                "threshold": None,
            }
        )

    fusion = saved["fusion"] if saved["method"]["policy"] != "none" else None
    ask_below = saved["method"]["ask_below"] if fusion else None
    stages.append(
        {
            "name": LINEAR_STAGE,
            "scorer": EmbeddingScorer.kind,
            "settings": {},
            "blend": {"weights": read_json(folder / OLDER_ICL_FILE)["mix"] or {EMBEDDING: 1.0}},
            "blend_name": NO_LLM,
            "decision_rule": rule,
            "baselines": {EMBEDDING: rule, NO_LLM: rule},
            "threshold": None if ask_below is None else {"measure": "confidence", "value": ask_below},
        }
    )

    if fusion:
        weights = {_MEMBER_NAMES[name]: weight for name, weight in fusion["weights"].items()}
        stages.append(
            {
                "name": LLM_STAGE,
                "scorer": LLMScorer.kind,
                "settings": {},
                "blend": {"weights": weights, "offsets": fusion["offset"]},
                "blend_name": LLM_BLEND,
                "decision_rule": rule_fields(scheme.task(fusion["near"])),
                "baselines": {},
                "threshold": None,
            }
        )
    return {"task": task.name, "labels": list(task.labels), "stages": stages}
