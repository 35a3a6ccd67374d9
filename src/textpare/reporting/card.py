"""The model card: the README.md of a model folder, in the form that the Hugging Face hub shows."""

import re
from collections.abc import Mapping, Sequence

from textpare.reporting.runs import TITLES
from textpare.runs.model_folder import Manifest
from textpare.text.cleaning import one_line
from textpare.version import __version__

_JOBS = {
    "classification": "gives one class to",
    "multi_label": "gives any number of tags to",
    "regression": "gives a score to",
    "generation": "writes a text for",
}
_BASELINES = {"linear": "TF-IDF and a linear model", "no_llm": "without the LLM", "flat": "a flat prompt"}
_VOCABULARY = (
    "The teacher's vocabulary holds words from the training texts. Where they are hashed that hides little: "
    "anyone can test whether a word, such as a name, was in them."
)
_VECTORS = "The folder may also hold a vector of each training row, from which its content can be guessed."
_POOL = "It holds its training rows in full, with their labels, in `pool.parquet`."
_EXPORT = "## This export"


def model_card(manifest: Manifest, labels: Sequence[str], metrics: Mapping[str, float]) -> str:
    columns, in_context = manifest.columns, manifest.kind == "in_context"
    row, example = ("pair of texts", '("A text.", "Another.")') if columns.pair else ("text", '"A text."')
    row, example = ("image", '"photo.jpg"') if columns.image else (row, example)
    held = [_POOL if in_context else _VECTORS]
    held += [_VOCABULARY] * any(name.startswith("teacher/") for name in manifest.files)
    parts = [
        "---\nlibrary_name: textpare\ntags: [textpare]\n---",
        f"# A textpare {'in-context model' if in_context else 'classifier'}",
        f"It {_JOBS[manifest.task]} each {row}, and was made with textpare {__version__}.",
        f'```python\nimport textpare\n\nmodel = textpare.load("hf://OWNER/NAME")  # or this folder\n'
        f"print(model.predict([{example}]))\n```",
        *(["## Labels", "\n".join(f"- {_as_code(label)}" for label in labels)] if labels else []),
        "## Scores",
        *_scores(metrics),
        "## What it holds of its training data",
        " ".join([*reversed(held), "Share it only with those who may see that data."]),
    ]
    return "\n\n".join(parts) + "\n"


def with_export(card: str, precision: str, findings: Sequence[str]) -> str:
    about = f"Its network is ONNX, in {precision}. The scores above are from before the export."
    return f"{card.rstrip()}\n\n{_EXPORT}\n\n{' '.join([about, *findings])}\n"


def _scores(metrics: Mapping[str, float]) -> list[str]:
    split = "test" if "test/rows" in metrics else "val"
    names = [name for name in TITLES if f"{split}/{name}_low" in metrics]
    if not names:
        return ["None are on record. `textpare test --run DIR --input FILE` measures them on labelled rows."]

    def row(title: str, prefix: str) -> str:
        figures = ([metrics[f"{prefix}/{name}{end}"] for end in ("", "_low", "_high")] for name in names)
        return f"| {title} | {' | '.join('{:.3f} [{:.3f}, {:.3f}]'.format(*one) for one in figures)} |"

    others = [name for name in _BASELINES if all(f"baseline/{name}/{metric}_low" in metrics for metric in names)]
    table = [
        f"| | {' | '.join(TITLES[name] for name in names)} |",
        "|---" * (1 + len(names)) + "|",
        row("this model", split),
        *(row(_BASELINES[name], f"baseline/{name}") for name in others),
    ]
    rows = f"{metrics[f'{split}/rows']:,.0f} {'test' if split == 'test' else 'validation'} rows"
    return [f"On {rows}, with 95% bootstrap intervals:", "\n".join(table)]


def _as_code(label: str) -> str:
    """Within more backticks than it has in a row, so that nothing in it is markup."""
    text = one_line(label)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
