"""What a release has promised: its public names and flags, and the models that it stored.

`python -m tests.released` adds today's names to the snapshot and writes the models that this format version lacks.
It never removes a name or replaces a model.
"""

import inspect
import json
import os
import pkgutil
import shutil
import tempfile
import tomllib
from importlib import import_module
from pathlib import Path

import textpare
from tests import tiny
from textpare.commands.main import VERBS, main
from textpare.presets import presets
from textpare.runs.model_folder import FORMAT_VERSION
from textpare.tasks.predictor import Predictor

FIXTURES = Path(__file__).parent / "fixtures"
SNAPSHOT = FIXTURES / "public.txt"
TEXTS = ["The coach and the team. Then a goal!", "soup with bread and butter " * 30, "a new chip", ""]
# A tiny LLM knows nothing, and only `ask_below` makes a fit keep it.
WITH_AN_LLM = ["--data.shots=1", "--data.selection_calls=60", "--data.ask_below=0.99"]
KINDS = {
    "classifier": [
        *("--data.recipe=first+tfidf:3+evidence", "--data.max_tokens=24", "--trainer.max_epochs=1"),
        "--data.few_labels=false",
    ],
    "tags": ["--config=fast", "--data.task=multi_label", "--data.few_labels=false"],
    "characters": ["--config=fast", "--data.few_labels=false"],
    "rare": ["--config=fast", "--model.class_weights=balanced"],
    "table": [
        *(f"--data.feature_columns={tiny.FEATURES}", "--data.weight_column=weight", "--trainer.max_epochs=1"),
        *("--config=accurate", "--data.max_tokens=12", "--data.predict_tokens=24"),
    ],
    "icl_table": ["--config=icl", f"--data.feature_columns={tiny.FEATURES}", *WITH_AN_LLM],
    "pair_scores": [
        "--data.pair_column=other",
        "--data.label_column=stars",
        "--data.task=regression",
        "--trainer.max_epochs=1",
    ],
    "repaired": [
        "--config=sicl_free",
        "--data.shots=1",
        "--data.groups=summed",
        "--data.grouping=confused",
        "--data.calibrate=true",
    ],
    "icl": ["--config=icl", "--data.recipe=evidence", *WITH_AN_LLM],
    "icl_scores": [
        *("--config=icl", "--data.pair_column=other", "--data.label_column=stars", "--data.task=regression"),
        *("--data.shots=1", "--data.selection_calls=60"),
    ],
    "three_stages": ["--data.max_tokens=24", "--data.test_share=0.1", "--trainer.max_epochs=1", *WITH_AN_LLM],
    "driven": ["--config=sicl_driven", "--data.shots=1", "--data.max_texts=4", "--trainer.max_epochs=1"],
    "delta_knn": ["--config=sicl_free", "--data.shots=1", "--data.retriever={name: dknn, candidates: 3, rows: 4}"],
    "ttf": ["--config=sicl_free", "--data.shots=1", "--data.retriever=ttf", "--data.one_prompt=true"],
    "generation": [
        *("--config=sicl_driven", "--data.shots=1", "--data.max_texts=4", "--trainer.max_epochs=1"),
        *("--data.task=generation", "--data.candidates=2"),
    ],
}
# The first format that has a stored model of the kind.
SINCE = {"tags": 2, "pair_scores": 2, "repaired": 2, "icl_scores": 3, "three_stages": 3, "characters": 3, "rare": 3}
SINCE |= {"table": 3, "icl_table": 3}
TRAINING_FILES = {"characters": "unspaced.jsonl", "rare": "rare.csv", "table": "table.csv", "icl_table": "table.csv"}


def public_surface():
    """One line for each name in an `__all__`, each of its parameters, each verb's flag and each preset."""
    lines = [f"preset {name}" for name in presets()]
    for verb in VERBS:
        actions = import_module(f"textpare.commands.{verb}").parser()._actions
        lines += [f"textpare {verb} {flag}" for action in actions for flag in action.option_strings or [action.dest]]
    packages = tomllib.loads((tiny.CLI.parent / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    modules = [
        module_info.name
        for name in packages
        for module_info in pkgutil.iter_modules(import_module(name).__path__, f"{name}.")
    ]
    for name in packages + modules:
        module = import_module(name)
        for public in getattr(module, "__all__", []):
            lines.append(f"{name}.{public}")
            lines += _parameters(f"{name}.{public}", getattr(module, public))
    for method in ("predict", "predict_columns", "embed", "save"):
        lines += _parameters(f"textpare.load().{method}", getattr(Predictor, method))
    return set(lines)


def _parameters(name, value):
    if not callable(value) or (isinstance(value, type) and issubclass(value, Exception)):
        return []
    signature_parameters = list(inspect.signature(value).parameters.values())
    if isinstance(value, type) and signature_parameters[-1].kind is inspect.Parameter.VAR_KEYWORD:
        _own, parent, *_ = (ancestor for ancestor in value.__mro__ if "__init__" in vars(ancestor))
        signature_parameters += inspect.signature(parent).parameters.values()
    return [
        f"{name}({index}: {parameter.name})"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        else f"{name}({parameter.name})"
        for index, parameter in enumerate(signature_parameters)
        if parameter.kind is not parameter.VAR_KEYWORD
    ]


def locations(folder, kind):
    needs_none = kind in ("classifier", "exported", "tags", "pair_scores", "characters", "rare", "table")
    return {} if needs_none else {"llm": str(folder / "llm"), "embedder": str(folder / "encoder")}


def answers(folder, kind):
    model = textpare.load(folder / kind, **locations(folder, kind))
    rows = [(text, TEXTS[2]) for text in TEXTS] if model.columns.pair else TEXTS
    if model.columns.features:
        rows = [row | {"text": text} for row, text in zip(tiny.table_rows(4, seed=1), TEXTS, strict=True)]
    flat = " ".join if model.task.is_multi_label else lambda answer: answer
    return [[flat(row.prediction), row.confidence, row.status, row.text] for row in model.predict(rows)]


def write_models(folder):
    if not folder.exists():
        folder.mkdir()
        tiny.encoder(folder / "encoder")
        tiny.llm(folder / "llm", "t5")
        tiny.write_csv(
            folder / "rows.csv",
            [row | {"other": "a new goal", "stars": index % 3} for index, row in enumerate(tiny.topic_rows(30))],
        )
    if not (folder / "unspaced.jsonl").exists():
        rows = [
            {"text": row["text"].replace(" ", ""), "label": index % 3}
            for index, row in enumerate(tiny.topic_rows(60, filler=1))
        ]
        tiny.write_jsonl(folder / "unspaced.jsonl", rows)
    if not (folder / "rare.csv").exists():
        tiny.write_csv(folder / "rare.csv", tiny.rare_rows(300))
    if not (folder / "table.csv").exists():
        rows = [row | {"weight": 1 + index % 3} for index, row in enumerate(tiny.table_rows(120))]
        tiny.write_csv(folder / "table.csv", rows)
    for kind, flags in KINDS.items():
        if (folder / kind).exists():
            continue
        train = folder / TRAINING_FILES.get(kind, "rows.csv")
        named = [f"--data.{name}={path}" for name, path in locations(folder, kind).items()]
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["TEXTPARE_CACHE"] = scratch
            run = Path(scratch, "run")
            common = [f"--model.backbone={folder / 'encoder'}", f"--data.train={train}", f"--run={run}"]
            assert main(["fit", *flags, *named, *common, "--trainer.logger=false"]) == 0
            for part in ("model", "splits"):
                shutil.copytree(run / part, folder / kind / part)
            for part in ("config.yaml", "metrics.json", "resources.json"):
                (folder / kind / part).write_text((run / part).read_text().replace(f"{folder}/", ""))
            write_answers(folder, kind)
    if not (folder / "exported").exists():
        assert main(["export", f"--run={folder}/classifier", f"--output={folder}/exported/model"]) == 0
        write_answers(folder, "exported")


def write_answers(folder, kind):
    (folder / kind / "answers.json").write_text(json.dumps(answers(folder, kind), indent=1) + "\n")


if __name__ == "__main__":
    os.environ["TEXTPARE_FP32"] = "1"  # as in the tests, which compare with these answers on any CPU
    write_models(FIXTURES.resolve() / f"format_{FORMAT_VERSION}")
    known = SNAPSHOT.read_text().splitlines() if SNAPSHOT.exists() else []
    SNAPSHOT.write_text("\n".join(sorted({*known, *public_surface()})) + "\n")
