"""`export`: what it writes runs without torch, and it replaces only an export."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tiny import read_csv, read_json


@pytest.mark.parametrize("recipe", ["evidence", "first+rake:3+tfidf:3"])
def test_an_export_predicts_without_torch(recipe, fit, cli, topics):
    fit(f"--data.recipe={recipe}", "--data.max_tokens=12")
    cli("export", "--run=run", "--output=made")
    cli("predict", "--run=run", "--input", topics, "--output=wanted.csv", "--show_text")
    shutil.rmtree("run")
    shutil.move("made", "moved")
    script = f"""
import sys, textpare
from textpare.commands.main import main
assert main(["predict", "--run=moved", "--input={topics.name}", "--output=found.csv", "--show_text"]) == 0
assert textpare.load("moved").predict(["bread and soup"], cascade=False)[0].prediction == "food"
assert not {{"torch", "lightning", "transformers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    for actual, wanted in zip(read_csv("found.csv"), read_csv("wanted.csv"), strict=True):
        assert float(actual.pop("confidence")) == pytest.approx(float(wanted.pop("confidence")), abs=1e-4)
        assert actual == wanted
    cli("test", "--run=moved", "--input", topics)
    assert read_json("runs/evals/test-1/metrics.json")["test/accuracy"] == 1


def test_export_replaces_nothing_but_an_export(cli, trained, fit_icl):
    for taken in (trained, trained / "model"):
        assert (
            "more than an export" in cli("export", "--run", trained, "--output", taken, "--overwrite", ok=False).error
        )
    cli("export", "--run", trained, "--output=made")
    assert "--overwrite" in cli("export", "--run", trained, "--output=made", ok=False).error
    assert "export already" in cli("export", "--run=made", "--output=again", ok=False).error
    Path("made/network/network.onnx").write_bytes(b"damaged")
    cli("export", "--run", trained, "--output=made", "--overwrite", "--int8")
    assert read_json("made/manifest.json")["precision"] == "int8"
    Path("made/notes.txt").write_text("mine")
    assert "more than an export" in cli("export", "--run", trained, "--output=made", "--overwrite", ok=False).error
    assert "not from a textpare run" in fit_icl("--run=made", ok=False).error
    fit_icl()
    shutil.copytree("made", "run/guest")
    assert "--input" in cli("test", "--run=run/guest", ok=False).error
    assert "only a classifier" in cli("export", "--run=run", "--output=never", ok=False).error
