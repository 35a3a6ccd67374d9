import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import textpare
from tests import tiny
from tests.tiny import read_csv, read_json
from textpare.classifier import export as exporting

TEXTS = ["soup", "", "The coach and the team. Then a goal!", "a new chip and some code " * 40, "足球 \x00 [SEP]"]
KINDS = ["bert", "distilbert", "roberta", "albert", "xlnet", "xlm-roberta", "electra", "modernbert"]


def assert_same(run, export, tolerance=1e-4):
    for one, other in zip(
        *(textpare.load(model).predict(TEXTS, cascade=False) for model in (run, export)), strict=True
    ):
        assert other.probabilities == pytest.approx(one.probabilities, abs=tolerance)
        assert (other.text, other.status) == (one.text, one.status)


@pytest.mark.parametrize("kind", KINDS)
def test_each_architecture_exports_exactly_and_as_int8(kind, fit, cli):
    settings = ["--data.blend=false", "--model.calibrate=false", "--data.recipe=head"]
    settings += ["--model.pooling=cls", "--model.lora_rank=2"] * (kind in ("roberta", "xlnet"))
    fit(f"--model.backbone={tiny.encoder(Path(kind), kind)}", *settings)
    assert "100.0% of its predictions" in cli("export", "--run=run", "--output=exact").out
    assert_same("run", "exact")
    cli("export", "--run=run/model", "--output=small", "--int8")
    assert_same("run", "small", 0.02)
    assert b"MatMulInteger" in Path("small/network/network.onnx").read_bytes()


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
    for found, wanted in zip(read_csv("found.csv"), read_csv("wanted.csv"), strict=True):
        assert float(found.pop("confidence")) == pytest.approx(float(wanted.pop("confidence")), abs=1e-4)
        assert found == wanted
    cli("test", "--run=moved", "--input", topics)
    assert read_json("runs/evals/test-1/metrics.json")["test/accuracy"] == 1


def test_an_int8_answer_does_not_depend_on_the_other_rows(cli, trained):
    cli("export", "--run", trained, "--output=small", "--int8")
    model = textpare.load("small")
    assert model.predict(TEXTS * 9, cascade=False) == [model.predict([text], cascade=False)[0] for text in TEXTS] * 9
    assert model.predict([]) == []


def test_a_trace_that_is_wrong_gives_way_to_the_other_exporter_and_then_to_an_error(cli, trained, monkeypatch):
    write, wrong = exporting._write, {False}

    def spoiled(network, example, file, dynamo):
        network.head.bias.data += float(dynamo in wrong)
        write(network, example, file, dynamo and len(wrong) == 1)
        network.head.bias.data -= float(dynamo in wrong)

    monkeypatch.setattr(exporting, "_write", spoiled)
    cli("export", "--run", trained, "--output=second")
    assert_same(trained, "second")
    wrong.add(True)
    assert "differ from torch's" in cli("export", "--run", trained, "--output=never", ok=False).error
    assert not Path("never").exists()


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
