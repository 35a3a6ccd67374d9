"""`textpare.fit`, with frames and with a user's own module."""

import logging
import os
import re
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import nbclient
import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import textpare
from tests import tiny
from tests.data.frames import FRAME_FORMS, NEW_ROWS, ROWS
from tests.tiny import read_json, read_jsonl
from textpare.lightning_modules.classifier import TextClassifier


def named_classes(rows):
    return datasets.Dataset.from_list(rows).class_encode_column("label")


@pytest.mark.parametrize("form", [*FRAME_FORMS, "class numbers", "path"])
def test_every_form_of_the_rows_gives_the_commands_run(form, quick, trained, topics):
    rows = (FRAME_FORMS | {"class numbers": named_classes, "path": lambda _: topics})[form](ROWS)
    model = textpare.fit(rows, run="run", overrides=quick)
    assert model.metrics == read_json("run/metrics.json") == read_json(trained / "metrics.json")
    assert read_jsonl("run/predictions.jsonl") == read_jsonl(trained / "predictions.jsonl")
    assert textpare.load("run").metrics == model.metrics


def test_a_frames_run_repeats_from_its_config_and_keeps_no_other_column(quick, cli):
    frame = pd.DataFrame(ROWS).rename(columns={"text": "Complaint"}).assign(customer="secret")
    frame.loc[3, "Complaint"] = None
    frame.loc[4, "label"] = pd.NA
    held = pl.DataFrame(tiny.topic_rows(12, seed=4)).rename({"text": "Complaint"})
    model = textpare.fit(frame, test=held, overrides=quick | {"data.text_column": "Complaint"})
    assert model.metrics["test/rows"] == 12
    assert list(pd.read_parquet("runs/frame/inputs/train.parquet")) == ["Complaint", "label"]
    cli("fit", "--config=runs/frame/config.yaml", "--run=again")
    assert read_json("again/metrics.json") == model.metrics
    assert [row.prediction for row in model.predict(frame[:3])] == ["food", "sport", "tech"]


@pytest.mark.parametrize("preset", ["icl", "sicl_free", "sicl_driven"])
def test_the_in_context_presets_fit_a_frame(preset, quick, server, backbone):
    llm = {"data.llm": "scripted", "data.base_url": server.url, "data.embedder": backbone}
    model = textpare.fit(
        pd.DataFrame(ROWS), config=preset, overrides=quick | llm | {"data.order": ["food", "sport", "tech"]}
    )
    assert [row.prediction for row in model.predict(pd.DataFrame(NEW_ROWS))] == ["food", "sport"]


def test_fit_leaves_the_process_as_it_found_it(quick, monkeypatch):
    def state():
        loggers = [logging.getLogger(name) for name in ("", "textpare", "lightning.pytorch", "lightning.fabric")]
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return (
            [(logger.level, logger.propagate, list(logger.handlers)) for logger in loggers],
            handlers,
            dict(os.environ),
            np.random.get_state()[1].tolist(),
            list(warnings.filters),
        )

    monkeypatch.setattr(sys, "argv", ["ipykernel_launcher.py", "-f", "kernel.json", "--help"])
    before = state()
    first, second = (textpare.fit(ROWS, overrides=quick | {"trainer.logger": True}) for _ in range(2))
    assert first.metrics == second.metrics and state() == before
    assert len(list(Path("runs").glob("*/wandb/offline-run-*"))) == 2


@pytest.mark.parametrize(
    ("rows", "overrides", "words"),
    [
        (ROWS, {"data.recipie": "head"}, "Did you mean '--data.recipe'"),
        (ROWS, {"print_config": True}, "no setting"),
        (ROWS, {"trainer.devices": 2}, "use the command"),
        (ROWS, {"trainer.callbacks": [object()]}, "Give its class"),
        (["a text", "another"], {}, "list of dicts"),
        (pd.DataFrame({"text": ["a"]}), {}, "no label column"),
        ([], {}, "is empty"),
        (None, {}, "--data.train"),
    ],
)
def test_a_mistake_is_our_error(rows, overrides, words):
    with pytest.raises(textpare.TextpareError, match=words):
        textpare.fit(rows, overrides=overrides)


def test_the_readmes_lines_run_in_a_jupyter_kernel_and_in_a_bare_script(backbone, monkeypatch):
    (lines,) = re.findall(r"```python\n(.*?)```", (tiny.CLI.parent / "README.md").read_text("utf-8"), re.DOTALL)
    lines = lines.replace("textpare.fit(frame", f"textpare.fit(frame, overrides={{'model.backbone': '{backbone}'}}")
    tiny.write_csv("tickets.csv", ROWS)
    tiny.write_csv("new.csv", NEW_ROWS)
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(Path("kernel").resolve()))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(lines)] * 2)
    nbclient.NotebookClient(notebook, timeout=240, kernel_name="python3").execute()
    shown = "".join(output.get("text", "") for output in notebook.cells[1].outputs)
    assert "Epoch 1 done" in shown and re.search(r"soup +food ", shown) and "Warning" not in shown
    Path("script.py").write_text(lines)
    assert re.search(r"soup +food ", subprocess.check_output([sys.executable, "script.py", "--unknown"], text=True))


class OwnActivation(TextClassifier):
    def setup(self, stage):
        super().setup(stage)
        self.network.dropout = torch.nn.Tanh()


def test_any_other_change_to_the_network_is_shipped_too(quick):
    textpare.fit(ROWS, run="run", overrides=quick | {"model": OwnActivation})
    assert b"Tanh" in Path("run/model/network/network.onnx").read_bytes()


def test_an_interrupted_fit_does_not_block_one_on_other_rows(quick):
    textpare.fit(ROWS, overrides=quick)
    Path("runs/frame/metrics.json").unlink()
    textpare.fit(ROWS[3:], overrides=quick)
    assert Path("runs/frame-2/metrics.json").exists()


class OwnHead(TextClassifier):
    def setup(self, stage):
        super().setup(stage)
        self.mixer = torch.nn.Linear(3, 3)
        self.started = self.mixer.weight.detach().clone()

    def forward(self, input_ids, attention_mask):
        return self.mixer(-super().forward(input_ids, attention_mask))

    def compute_loss(self, scores, targets):
        OwnHead.last = self
        return torch.nn.functional.cross_entropy(scores, targets, label_smoothing=0.1)


def test_a_forward_of_ones_own_is_what_is_shipped(quick, cli):
    settings = {"model": OwnHead, "trainer.max_epochs": 15, "model.freeze": None, "model.learning_rate": 0.02}
    model = textpare.fit(ROWS, run="run", overrides=quick | settings | {"data.blend": False})
    assert model.metrics["test/macro_f1"] > 0.8
    assert not torch.equal(OwnHead.last.mixer.weight, OwnHead.last.started)
    (ids,) = model.network.minimizer.budget.encode(["bread and soup"])
    trained = OwnHead.last(torch.tensor([ids]), torch.ones(1, len(ids))).detach().numpy()
    cli("export", "--run=run", "--output=made")
    for folder in ("run", "made"):
        assert textpare.load(folder).network.backend.logits([ids]) == pytest.approx(trained, abs=1e-4)


class Untraceable(TextClassifier):
    def forward(self, input_ids, attention_mask):
        return super().forward(input_ids, attention_mask) + len(set(input_ids[0].tolist()))


def test_a_forward_that_cannot_be_shipped_is_refused_before_training(quick):
    with pytest.raises(textpare.TextpareError, match="Untraceable is saved as an ONNX graph"):
        textpare.fit(ROWS, run="run", overrides=quick | {"model": Untraceable})
    assert not Path("run/checkpoints").exists()


def test_a_label_that_groupby_left_in_the_index_is_the_label(backbone):
    frame = pd.DataFrame(ROWS).assign(rating=[1, 2] * 45)
    grouped = pd.concat({label: rows.drop(columns="label") for label, rows in frame.groupby("label")}, names=["label"])
    model = textpare.fit(grouped, config="fast", overrides={"model.backbone": backbone, "trainer.logger": False})
    assert list(model.labels) == ["food", "sport", "tech"]


def test_fits_in_threads_give_a_seeds_model_and_leave_the_environment(backbone):
    overrides = {"model.backbone": backbone, "trainer.logger": False, "trainer.max_epochs": 1, "model.dropout": True}

    def logits(run):
        return textpare.fit(ROWS, run=run, overrides=overrides).network.backend.logits([[2, 9, 11, 3]]).tolist()

    alone = logits("alone")
    environment = dict(os.environ)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(logits, ["first", "second"])) == [alone, alone]
    assert dict(os.environ) == environment
