"""`export`: what it writes runs without torch, and it replaces only an export."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import textpare
from tests import tiny
from tests.scripted import truthful
from tests.tiny import read_csv, read_json, read_jsonl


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


def test_an_export_leaves_out_the_llm_and_what_was_measured_with_it(fit, cli, server, backbone):
    """A third of the texts say their topic only in a way that the LLM alone knows."""
    hidden = {f"{' '.join(tiny.FILLER[:6])} {index}": row["label"] for index, row in enumerate(tiny.topic_rows(150))}
    rows = tiny.topic_rows(300) + [{"text": text, "label": label} for text, label in hidden.items()]
    server.script = lambda asked: asked.answer_for(hidden[asked.text]) if asked.text in hidden else truthful(asked)
    llm = ["--data.llm=scripted", f"--data.base_url={server.url}", f"--data.embedder={backbone}"]
    summary = fit("--data.train", tiny.write_csv("rows.csv", rows), "--data.test_share=0.2", *llm).out
    metrics = read_json("run/metrics.json")
    assert "The LLM helps" in summary and read_json("run/model/manifest.json")["thresholds"]["95"]
    assert "pool.parquet" in Path("run/model/README.md").read_text()

    server.asked = []
    printed = cli("export", "--run=run", "--output=made").out
    assert printed.count("The LLM stage is left out") == 1
    assert read_json("made/manifest.json")["thresholds"] == {}
    assert not list(Path("made").rglob("pool.parquet"))
    card = Path("made/README.md").read_text()
    assert f"| this model | {metrics['baseline/no_llm/macro_f1']:.3f} [" in card
    assert "That stage was left out" in card and "pool.parquet" not in card

    test_rows = read_jsonl("run/predictions.jsonl")
    answers = textpare.load("made").predict([row["text"] for row in test_rows])
    assert [answer.prediction for answer in answers] == [row["baselines"]["no_llm"] for row in test_rows]
    assert not server.asked
