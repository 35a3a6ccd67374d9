"""A network as ONNX, against the torch model."""

from pathlib import Path

import pytest

import textpare
from tests import tiny
from tests.tiny import pair_rows, read_json
from textpare.classifier import export as exporting

TEXTS = ["soup", "", "The coach and the team. Then a goal!", "a new chip and some code " * 40, "足球 \x00 [SEP]"]
KINDS = ["bert", "distilbert", "roberta", "albert", "xlnet", "xlm-roberta", "electra", "modernbert"]


def assert_same(run, export, tolerance=1e-4):
    for original, exported in zip(
        *(textpare.load(model).predict(TEXTS, cascade=False) for model in (run, export)), strict=True
    ):
        assert exported.probabilities == pytest.approx(original.probabilities, abs=tolerance)
        assert (exported.text, exported.status) == (original.text, original.status)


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


def test_an_int8_answer_does_not_depend_on_the_other_rows(cli, trained):
    cli("export", "--run", trained, "--output=small", "--int8")
    model = textpare.load("small")
    assert model.predict(TEXTS * 9, cascade=False) == [model.predict([text], cascade=False)[0] for text in TEXTS] * 9
    assert model.predict([]) == []


def test_a_trace_that_is_wrong_gives_way_to_the_other_exporter_and_then_to_an_error(cli, trained, monkeypatch):
    write = exporting._write_graph
    wrong = {False}

    def spoiled(network, example, file, dynamo):
        network.head.bias.data += float(dynamo in wrong)
        write(network, example, file, dynamo and len(wrong) == 1)
        network.head.bias.data -= float(dynamo in wrong)

    monkeypatch.setattr(exporting, "_write_graph", spoiled)
    cli("export", "--run", trained, "--output=second")
    assert_same(trained, "second")
    wrong.add(True)
    assert "differ from torch's" in cli("export", "--run", trained, "--output=never", ok=False).error
    assert not Path("never").exists()


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlnet"])
def test_pairs_share_the_budget_and_export(kind, fit, cli):
    tiny.write_csv("pairs.csv", pair_rows(200))
    fit(
        "--data.train=pairs.csv",
        f"--model.backbone={tiny.encoder(Path(kind), kind)}",
        "--data.max_tokens=24",
        "--data.recipe=head",
    )
    assert read_json("run/metrics.json")["test/accuracy"] > 0.85
    cli("export", "--run=run", "--output=made")
    pairs = [("soup", "the goal " * 50), ("the goal " * 50, "a chip " * 50), ("soup", None)]
    answers, exported = (textpare.load(folder).predict(pairs, cascade=False) for folder in ("run", "made"))
    assert [answer.confidence for answer in exported] == pytest.approx(
        [answer.confidence for answer in answers], abs=1e-4
    )
    budget = textpare.load("run").network.minimizer.budget
    assert all(
        22 <= len(ids) <= 24 for ids in budget.encode([tuple(answer.text.split(" | ")) for answer in answers[:2]])
    )
    assert (
        answers[0].text.startswith("soup | the goal")
        and "a chip" in answers[1].text
        and answers[2].status == "empty_text"
    )
