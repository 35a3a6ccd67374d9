"""The entry point: help, mistakes, locales, pipes and signals."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests import tiny
from tests.tiny import read_json
from textpare.commands.main import VERBS

TEXTPARE = [sys.executable, tiny.CLI]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fti"], "Did you mean 'fit'"),
        (["fit"], "--data.train"),
        (["fit", "--config=clasifier"], "Did you mean 'classifier'"),
        (["fit", "--data.recipe=rak:5"], "Did you mean 'rake'"),
        (["fit", "--data.recipie=head"], "Did you mean '--data.recipe'"),
        (["fit", "--data.policy=flat"], "--config icl"),
        (["fit", "--data.batch_size=many"], "batch_size"),
        (["fit", "--config=icl", "--data.shots=-1"], "0 or more"),
        (["fit", "--config=icl", "--data.retriever=kaet"], "Did you mean 'kate'"),
        (["fit", "--data.train=topics.csv", "--trainer.precision=auto"], "precision"),
        (["fit", "--data.train=topics.csv", "--trainer.accelerator=abacus"], "abacus"),
        (["fit", "--config=topics.csv"], "topics.csv"),
        (["predict", "--run=nowhere", "--input=a.csv", "--output=b.csv"], "no folder nowhere"),
        (["predict"], "--run"),
        (["minimize", "--input=topics.csv", "--output=b.csv"], "--recipe"),
    ],
)
def test_a_mistake_is_one_message(arguments, words, cli, topics):
    message = cli(*arguments, ok=False).error
    assert words in message and len(message) < 500


def test_files_are_utf_8_under_any_locale(backbone):
    tiny.write_csv(
        "rows.csv", [{"Größe": row["text"], "label": row["label"]} for row in tiny.topic_rows(90, ["Maß", "足球"])]
    )
    Path("mine.yaml").write_text("data: {text_column: Größe}\n", encoding="utf-8")
    script = f"""
from textpare.commands.main import main
import sys
for words in ({["fit", "--config=mine.yaml", *tiny.fit_flags(backbone, "rows.csv"), "--run=run"]},
              ["test", "--run=run"],
              ["fit", "--config=run/config.yaml", "--dry_run"], ["report", "run", "--output=page.html"],
              ["predict", "--run=run", "--input=rows.csv", "--output=out.csv"]):
    sys.argv[1:] = words
    assert main() == 0
"""
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | ascii_only, check=True)
    for file in ("run/logs/version_0/metrics.csv", "page.html", "out.csv"):
        assert "足球" in Path(file).read_text(encoding="utf-8")


def test_a_mode_is_kept_a_closed_pipe_is_no_failure_and_sigterm_leaves_nothing(fit, topics):
    fit("--config=fast")
    command = [*TEXTPARE, "predict", "--run=run", "--output=out.csv", "--overwrite", "--input"]
    Path("out.csv").touch(0o600)
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*command, topics], stdout=writer, stderr=writer).returncode == 0
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600 and len(tiny.read_csv("out.csv")) == 90
    Path("long.txt").write_text("bread and soup\n" * 400_000)
    with subprocess.Popen([*command, "long.txt"]) as process:
        while not list(Path().glob(".*.partial")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130 and not list(Path().glob(".*.partial")) and len(tiny.read_csv("out.csv")) == 90


def test_flags_that_are_easily_mixed_up_work_or_get_a_whole_message(fit, cli):
    fit()
    assert '"test/rows": 9' in cli("test", "--run=run", "--ckpt_path=run/checkpoints/last.ckpt").out
    assert read_json("run/evals/test-1/metrics.json")["test/rows"] == 9
    assert "is a textpare model" in fit("--model.backbone=run/model", "--run=again", ok=False).error
    for callback in ("nowhere.Spy", "tests.tiny.Nothing", "{class_path: nowhere.Spy}"):
        message = fit(f"--trainer.callbacks={callback}", "--run=again", ok=False).error
        assert "cannot be imported" in message and message.endswith(".")


@pytest.mark.parametrize("verb", ["", *VERBS])
def test_help_imports_nothing_heavy(verb):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", tiny.CLI, *verb.split(), "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.startswith("usage: textpare")
    assert not re.search(
        r"\| +(torch|lightning|transformers|spacy|sklearn|scipy|numba|pyarrow)$", done.stderr, re.MULTILINE
    )


def test_a_label_cannot_steer_the_terminal(fit, cli, backbone):
    rows = tiny.topic_rows(90, ["fo\x1b[2Jod", "spo\nrt", "te\x9bch"])
    rows[0]["label"] = rows[1]["label"]
    tiny.write_csv("odd.csv", rows)
    results = [
        fit("--config=fast", "--data.train=odd.csv"),
        cli("audit", "--input=odd.csv", "--output=out.csv", f"--backbone={backbone}"),
    ]
    for result in results:
        printed = result.out + result.err
        assert "spo\\nrt" in printed and not any(raw in printed for raw in ("\x1b", "\x9b", "spo\nrt"))
