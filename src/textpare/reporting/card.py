"""Write the model card: the README.md of a model folder, in the form that the Hugging Face hub shows."""

import re
from collections.abc import Mapping, Sequence

from textpare.reporting.intervals import format_metric
from textpare.reporting.runs import TITLES, rows_title, scored_split
from textpare.runs.model_folder import COLUMN_MODEL, LINEAR, Manifest
from textpare.text.cleaning import one_line
from textpare.version import __version__

_FRONT_MATTER = "---\nlibrary_name: textpare\ntags: [textpare]\n---"
_WHAT_A_TASK_DOES = {
    "classification": "gives one class to",
    "multi_label": "gives any number of tags to",
    "regression": "gives a score to",
    "generation": "writes a text for",
}
_BASELINE_TITLES = {
    "linear": "the TF-IDF baseline",
    "no_llm": "without the LLM",
    "flat": "one prompt with all the labels",
}
_HOLDS_VOCABULARY = (
    "The linear model's vocabulary holds words from the training texts. Where they are hashed that hides little: "
    "anyone can test whether a word, such as a name, was in them."
)
_HOLDS_CELLS = "Of the feature columns, it holds each category that two rows or more have, and some numbers and dates."
_HOLDS_VECTORS = "The folder may also hold a vector of each training row, from which its content can be guessed."
_HOLDS_ROWS = "It holds its training rows in full, with their labels, in `{file}`."
_LLM_LEFT_OUT = (
    "The model that this was exported from has an LLM as its last stage. That stage was left out, and any scores above "
    "are of the stages before it."
)


def model_card(manifest: Manifest, labels: Sequence[str], metrics: Mapping[str, float]) -> str:
    """Return the card as Markdown: what the model does, its use, labels and scores, and what it reveals of its data."""
    kind = "in-context model" if manifest.kind == "in_context" else "classifier"
    input_noun, example = _input_noun_and_example(manifest)
    paragraphs = [
        _FRONT_MATTER,
        f"# A textpare {kind}",
        f"It {_WHAT_A_TASK_DOES[manifest.task]} each {input_noun}, and was made with textpare {__version__}.",
        f'```python\nimport textpare\n\nmodel = textpare.load("hf://OWNER/NAME")  # or this folder\n'
        f"print(model.predict([{example}]))\n```",
    ]
    if labels:
        paragraphs += ["## Labels", "\n".join(f"- {_as_code(label)}" for label in labels)]
    paragraphs += ["## Scores", *_score_paragraphs(metrics)]
    paragraphs += ["## What it holds of its training data", _privacy_paragraph(manifest)]
    return "\n\n".join(paragraphs) + "\n"


def card_without_llm(manifest: Manifest, labels: Sequence[str], metrics: Mapping[str, float]) -> str:
    """Return the card of a classifier whose LLM stage is left out. `metrics` were measured with that stage."""
    split = scored_split(metrics)
    kept = {
        key: value
        for key, value in metrics.items()
        if key in (f"{split}/rows", "val/from_training_rows") or key.startswith("baseline/linear/")
    }
    for key, value in metrics.items():
        if key.startswith("baseline/no_llm/"):
            kept[key.replace("baseline/no_llm", split)] = value
    return f"{model_card(manifest, labels, kept)}\n## Without its LLM\n\n{_LLM_LEFT_OUT}\n"


def with_export(card: str, precision: str, findings: Sequence[str]) -> str:
    """Return the card with a section about its ONNX export, which ends with the sentences in `findings`."""
    about = f"Its network is ONNX, in {precision}. The scores above are from before the export."
    return f"{card.rstrip()}\n\n## This export\n\n{' '.join([about, *findings])}\n"


def _input_noun_and_example(manifest: Manifest) -> tuple[str, str]:
    """Return what the model's input is called, and one such input as Python code."""
    columns = manifest.columns
    if columns.image:
        return "image", "'photo.jpg'"
    example = repr(columns.example_input).replace("`", r"\x60")  # inside a fence of backticks
    if columns.features:
        return "row", example
    return "pair of texts" if columns.pair else "text", example


def _privacy_paragraph(manifest: Manifest) -> str:
    sentences = []
    if any(name.startswith(f"{LINEAR}/") for name in manifest.files):
        sentences.append(_HOLDS_VOCABULARY)
    if any(name.startswith(f"{COLUMN_MODEL}/") for name in manifest.files):
        sentences.append(_HOLDS_CELLS)
    pool_file = next((name for name in manifest.files if name.endswith("pool.parquet")), None)  # of demonstrations
    sentences.append(_HOLDS_ROWS.format(file=pool_file) if pool_file else _HOLDS_VECTORS)
    sentences.append("Share it only with those who may see that data.")
    return " ".join(sentences)


def _score_paragraphs(metrics: Mapping[str, float]) -> list[str]:
    split = scored_split(metrics)
    metric_names = [name for name in TITLES if f"{split}/{name}_low" in metrics]
    if not metric_names:
        return ["None are on record. `textpare test --run DIR --input FILE` measures them on labelled rows."]

    def table_row(title: str, prefix: str) -> str:
        cells = [format_metric(metrics, f"{prefix}/{name}") for name in metric_names]
        return f"| {title} | {' | '.join(cells)} |"

    table = [
        f"| | {' | '.join(TITLES[name] for name in metric_names)} |",
        "|---" * (1 + len(metric_names)) + "|",
        table_row("this model", split),
    ]
    for baseline, title in _BASELINE_TITLES.items():
        if all(f"baseline/{baseline}/{name}_low" in metrics for name in metric_names):
            table.append(table_row(title, f"baseline/{baseline}"))

    row_count = metrics[f"{split}/rows"]
    paragraphs = [f"On {row_count:,.0f} {rows_title(metrics)} rows, with 95% bootstrap intervals:", "\n".join(table)]
    llm_share = metrics.get("cascade/llm_share")
    if llm_share:
        paragraphs.append(f"It asked an LLM about {llm_share:.0%} of those rows. The LLM is not in this folder.")
    return paragraphs


def _as_code(label: str) -> str:
    """Put a label in a code span, fenced by more backticks than it has in a row, so that nothing in it is markup."""
    text = one_line(label)
    if "`" not in text:
        return f"`{text}`"
    most_backticks = max(map(len, re.findall("`+", text)))
    fence = "`" * (most_backticks + 1)
    return f"{fence} {text} {fence}"
