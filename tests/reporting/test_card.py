"""The model card."""

from pathlib import Path

from huggingface_hub import ModelCard

from tests import tiny
from tests.reporting.figures import classifier_metrics
from tests.tiny import read_json
from textpare.data.formats.columns import Columns
from textpare.reporting.card import card_without_llm, model_card
from textpare.runs.model_folder import Manifest

MANIFEST = Manifest("classifier", "classification", Columns(("text",)), {}, False)


def test_the_card_has_labels_scores_and_what_the_model_holds(fit, cli):
    labels = ["a|b", "<img src=x> `c`", "# [d](e)"]
    fit(f"--data.train={tiny.write_csv('odd.csv', tiny.topic_rows(90, labels))}")
    card = ModelCard.load("run/model/README.md")
    metrics = read_json("run/metrics.json")
    assert card.data.library_name == "textpare" and "vocabulary holds words from the training texts" in card.text
    assert all(line in card.text for line in ("- `a|b`", "- `` <img src=x> `c` ``", "- `# [d](e)`"))
    assert (
        "{:.3f} [{:.3f}, {:.3f}]".format(*(metrics[f"test/macro_f1{end}"] for end in ("", "_low", "_high")))
        in card.text
    )
    Path("run/model/README.md").write_text(f"{card}\nMy own words.\n")
    cli("export", "--run=run", "--output=small", "--int8")
    assert "My own words.\n\n## This export\n\nIts network is ONNX, in int8" in Path("small/README.md").read_text()
    Path("run/model/README.md").unlink()
    cli("export", "--run=run", "--output=plain")
    assert "| this model |" in Path("plain/README.md").read_text()


def test_cross_validated_rows_are_called_so():
    metrics = classifier_metrics(60, split="val") | {"val/from_training_rows": 1}
    assert "On 60 cross-validated training rows" in model_card(MANIFEST, ["a", "b"], metrics)


def test_the_card_without_the_llm_has_the_scores_of_the_stages_before_it():
    metrics = classifier_metrics(200, no_llm=(0.1, 0.05, 0.15)) | {"cascade/llm_share": 0.25}
    with_llm = model_card(MANIFEST, ["a", "b"], metrics)
    assert "| this model | 0.800 [" in with_llm and "asked an LLM about 25%" in with_llm
    without_llm = card_without_llm(MANIFEST, ["a", "b"], metrics)
    assert "| this model | 0.700 [" in without_llm and "That stage was left out" in without_llm
    assert "0.800" not in without_llm and "25%" not in without_llm
