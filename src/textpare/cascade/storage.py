"""A cascade in a model folder: `cascade.json` describes the stages, and each scorer writes its own files beside it."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from textpare.cascade.blend import Blend
from textpare.cascade.cascade import Cascade
from textpare.cascade.scorer import LoadContext
from textpare.cascade.stage import Stage
from textpare.cascade.threshold import Threshold
from textpare.runs.model_folder import CASCADE
from textpare.storage import write_json
from textpare.tasks.kinds import TASKS
from textpare.tasks.task import Task


def save_cascade(cascade: Cascade, folder: Path) -> None:
    task = cascade.stages[0].decision_rule
    stages = [
        {
            "name": stage.name,
            "scorer": stage.scorer.kind,
            "settings": stage.scorer.save(folder),
            "blend": asdict(stage.blend),
            "blend_name": stage.blend_name,
            "decision_rule": rule_fields(stage.decision_rule),
            "baselines": {name: rule_fields(rule) for name, rule in stage.baselines.items()},
            "threshold": asdict(stage.threshold) if stage.threshold else None,
            "text_blend": asdict(stage.text_blend) if stage.text_blend else None,
        }
        for stage in cascade.stages
    ]
    write_json(folder / CASCADE, {"task": task.name, "labels": list(task.labels), "stages": stages})


def load_cascade(description: Mapping[str, Any], context: LoadContext) -> Cascade:
    """Build the cascade that `description`, the content of a `cascade.json`, describes."""

    def rule(fields: Mapping[str, Any]) -> Task:
        return TASKS[description["task"]](description["labels"], **fields)

    stages: list[Stage] = []
    for saved in description["stages"]:
        decision_rule = rule(saved["decision_rule"])
        earlier_scorers = [stage.scorer for stage in stages]
        scorer = context.scorer_class(saved["scorer"]).load(context, saved["settings"], decision_rule, earlier_scorers)
        stages.append(
            Stage(
                name=saved["name"],
                scorer=scorer,
                blend=Blend(**saved["blend"]),
                blend_name=saved["blend_name"],
                decision_rule=decision_rule,
                baselines={name: rule(fields) for name, fields in saved["baselines"].items()},
                threshold=Threshold(**saved["threshold"]) if saved["threshold"] else None,
                text_blend=Blend(**saved["text_blend"]) if saved.get("text_blend") else None,
            )
        )
    return Cascade(tuple(stages))


def rule_fields(rule: Task) -> dict[str, Any]:
    """Return what a decision rule holds besides the labels, which are stored once."""
    return {name: value for name, value in asdict(rule).items() if name != "labels"}
