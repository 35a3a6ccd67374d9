"""A fit's closing summary, and its model card."""

from pathlib import Path

from huggingface_hub import ModelCard

from tests import tiny
from tests.tiny import read_json


def test_the_summary_says_when_the_network_adds_nothing(fit):
    summary = fit().out
    for words in (
        "linear baseline",
        "network alone",
        "The network adds nothing",
        "95% precision",
        "Time:",
        "Peak memory:",
        "Run folder: run",
        "predict --run run",
    ):
        assert words in summary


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
