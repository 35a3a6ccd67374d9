"""`--output` never replaces an input or an earlier result."""

from pathlib import Path

import pytest

from tests import tiny
from tests.tiny import read_csv


def test_an_output_replaces_nothing_that_was_read(fit, cli):
    fit()
    Path("mail").mkdir()
    Path("mail/logo.png").write_bytes(b"an image")
    source = tiny.write_csv("mail/rows.csv", [{"complaint": "soup"}]).read_bytes()
    for output in ("mail/rows.csv", "run/splits/test.parquet", "run/model/cascade.json"):
        flags = ["--input=mail", "--text_column=complaint", "--output", output, "--overwrite"]
        assert "also the input" in cli("predict", "--run=run", *flags, ok=False).error
    assert (
        "also the input"
        in cli("report", "run", "--output=run/logs/version_0/metrics.csv", "--overwrite", ok=False).error
    )
    assert Path("mail/rows.csv").read_bytes() == source


@pytest.mark.parametrize("verb", ["predict", "minimize"])
def test_an_output_never_replaces_an_input_or_an_earlier_result(verb, trained, cli, topics):
    command = [verb, "--run", trained, "--input", topics]
    source = topics.read_bytes()
    Path("link.csv").symlink_to(topics)
    assert "also the input" in cli(*command, "--output=link.csv", "--overwrite", ok=False).error
    Path("out.csv").write_text("earlier")
    assert "--overwrite" in cli(*command, "--output=out.csv", ok=False).error
    assert "must end in" in cli(*command, "--output=out.docx", ok=False).error
    assert (topics.read_bytes(), Path("out.csv").read_text()) == (source, "earlier")
    cli(*command, "--output=out.csv", "--overwrite")
    assert len(read_csv("out.csv")) == 90


def test_an_input_is_known_under_any_name(cli, fit, topics, backbone, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    minimize = ["minimize", "--recipe=head", f"--backbone={backbone}", "--overwrite", "--output=~/topics.csv"]
    for source in ("~/topics.csv", "."):
        assert "also the input" in cli(*minimize, f"--input={source}", ok=False).error
    Path("run").mkdir()
    topics.rename("run/predictions.jsonl").write_text('{"text": "a", "label": "x"}\n{"text": "b", "label": "y"}')
    assert "not from a textpare run" in fit("--data.train=run/predictions.jsonl", ok=False).error
