"""Interrupted runs, damaged folders, and results that must not be lost."""

import errno
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from lightning import Callback
from safetensors.torch import load_file, save_file

import textpare
from tests import tiny
from tests.tiny import read_csv, read_json
from textpare.cache import Store, cache_folder
from textpare.callbacks.resume_point import ResumePoint
from textpare.data.formats import samples
from textpare.downloads import cached_download
from textpare.linear.ensemble import LinearEnsemble
from textpare.storage import file_sha256
from textpare.training import evaluation

LONGER = ["--trainer.max_epochs=3", "--data.batch_size=8", "--model.freeze=null"]


class Interrupter(Callback):
    at = None
    steps = []

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == self.at:
            raise KeyboardInterrupt
        self.steps.append(trainer.global_step)

    def on_validation_batch_start(self, *_):
        self.steps.append("validation")


def weights(run):
    return load_file(f"{run}/model/network/weights.safetensors")


@pytest.mark.parametrize("at", [4, 9, 13])
def test_a_resumed_run_ends_as_an_uninterrupted_one(at, fit, monkeypatch):
    flags = [*LONGER, f"--trainer.callbacks={__name__}.Interrupter"]
    monkeypatch.setattr(ResumePoint, "seconds", 0)
    monkeypatch.setattr(Interrupter, "steps", whole := [])
    fit(*flags, "--run=whole")
    monkeypatch.setattr(Interrupter, "steps", resumed := [])
    monkeypatch.setattr(Interrupter, "at", at)
    stopped = fit(*flags, ok=False)
    assert stopped.status == 130 and "Repeat the same command" in stopped.err
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    monkeypatch.setattr(Interrupter, "at", None)
    checkpoint = torch.load("run/checkpoints/last.ckpt")
    checkpoint["callbacks"]["PhaseTimer"]["training"]["seconds"] += 1000
    torch.save(checkpoint, "run/checkpoints/last.ckpt")
    assert "Resuming" in fit(*flags).err
    assert 1000 < read_json("run/resources.json")["phases"]["training"]["seconds"] < 2000
    assert resumed == whole  # every step once, and every validation batch
    torch.testing.assert_close(weights("run"), weights("whole"))


KILLER = """
import importlib, os, signal, sys
from textpare.commands.main import main
import textpare.training.fit
for number, target in enumerate(sys.argv[1].split(",")):
    module, *path, name = target.split(":")
    if os.fork() == 0:
        owner = importlib.import_module(module)
        for part in path:
            owner = getattr(owner, part)
        real = getattr(owner, name)
        setattr(owner, name, lambda *a, **k: (real(*a, **k), os.kill(os.getpid(), signal.SIGKILL)))
        os._exit(main([*sys.argv[2:], f"--run=run{number}"]))
    assert os.WTERMSIG(os.wait()[1]) == signal.SIGKILL, target
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_after_kill_9_in_any_phase_the_same_command_finishes(fit, cli, backbone, topics):
    phases = [
        "textpare.cache:Store:put",
        "textpare.lightning_modules.classifier:TextClassifier:training_step",
        "lightning:Trainer:save_checkpoint",
        "textpare.callbacks.resume_point:ResumePoint:on_train_epoch_end",
        "textpare.linear.ensemble:LinearEnsemble:save",
        "textpare.lightning_modules.inference:Inference:test_step",
    ]
    flags = ["--trainer.max_epochs=2", "--data.recipe=first+evidence"]
    subprocess.run(
        [sys.executable, "-c", KILLER, ",".join(phases), "fit", *tiny.fit_flags(backbone, topics), *flags],
        check=True,
        timeout=300,
    )
    fit(*flags)
    for number in range(len(phases)):
        run = Path(f"run{number}")
        assert not (run / "metrics.json").exists()
        if number < 5:
            assert (
                "did not finish" in cli("predict", "--run", run, "--input", topics, "--output=out.csv", ok=False).error
            )
        fit(*flags, f"--run={run}")
        torch.testing.assert_close(weights(run), weights("run"))
        assert not list(run.rglob("*.partial"))


@pytest.mark.parametrize(("owner", "name"), [(LinearEnsemble, "save"), (evaluation, "write_json")])
def test_a_full_disk_leaves_nothing_that_looks_complete(owner, name, fit):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, full)
        assert "No space left" in fit(ok=False).error
    assert not Path("run/metrics.json").exists() and Path("run/model").exists() == (owner is evaluation)
    assert "Resuming" in fit().err


def test_a_flag_that_contradicts_the_checkpoint_takes_effect_or_is_refused(fit, cli, topics):
    fit()
    resume = ["fit", "--ckpt_path=run/checkpoints/last.ckpt", "--run=more"]
    assert "--model.learning_rate None, not 0.5" in cli(*resume, "--model.learning_rate=0.5", ok=False).error
    assert "--data.recipe evidence, not head" in cli(*resume, "--data.recipe=head", ok=False).error
    assert (
        "other rows"
        in cli(*resume, "--data.train", tiny.write_csv("other.csv", tiny.topic_rows(90, seed=9)), ok=False).error
    )
    cli(*resume, "--trainer.max_epochs=2")
    before, after = (torch.load(f"{run}/checkpoints/last.ckpt") for run in ("run", "more"))
    assert (before["global_step"], after["global_step"]) == (3, 6)
    assert not torch.equal(before["state_dict"]["network.head.bias"], after["state_dict"]["network.head.bias"])


def test_a_damaged_checkpoint_starts_again(fit):
    fit()
    Path("run/metrics.json").unlink()
    Path("run/checkpoints/last.ckpt").write_bytes(b"half")
    assert "training starts again" in fit().err


def test_earlier_runs_and_a_users_own_files_are_never_lost(fit, cli, backbone, topics):
    fit()
    before = file_sha256(Path("run/model/manifest.json"))
    assert "already holds a finished run" in fit("--seed_everything=1", ok=False).error
    assert file_sha256(Path("run/model/manifest.json")) == before
    Path("config.yaml").write_text("mine: true\n")
    assert "not from a textpare run" in fit("--run=.", ok=False).error
    for _ in range(2):
        cli("fit", *tiny.fit_flags(backbone, topics))
    assert sorted(path.parent.name for path in Path("runs").glob("*/metrics.json")) == ["topics", "topics-2"]
    with FileLock("busy/.lock"):
        assert "Another textpare is running" in fit("--run=busy", ok=False).error


@pytest.mark.parametrize("verb", ["predict", "minimize"])
def test_an_output_never_replaces_an_input_or_an_earlier_result(verb, trained, cli, topics):
    command, source = [verb, "--run", trained, "--input", topics], topics.read_bytes()
    Path("link.csv").symlink_to(topics)
    assert "also the input" in cli(*command, "--output=link.csv", "--overwrite", ok=False).error
    Path("out.csv").write_text("earlier")
    assert "--overwrite" in cli(*command, "--output=out.csv", ok=False).error
    assert "must end in" in cli(*command, "--output=out.docx", ok=False).error
    assert (topics.read_bytes(), Path("out.csv").read_text()) == (source, "earlier")
    cli(*command, "--output=out.csv", "--overwrite")
    assert len(read_csv("out.csv")) == 90


@pytest.fixture
def model(trained):
    return Path(shutil.copytree(trained / "model", "copy"))


def rewrite(model, name, change):
    """Change a JSON file, or with no `change` accept a changed file, and keep the manifest's checksums true."""
    if change:
        (model / name).write_text(json.dumps(change(read_json(model / name))))
    manifest = read_json(model / "manifest.json")
    if name in manifest["files"]:
        manifest["files"][name] = file_sha256(model / name)
        (model / "manifest.json").write_text(json.dumps(manifest))


def test_each_damaged_file_of_a_model_is_refused_by_name(model):
    for file in [path for path in model.rglob("*") if path.is_file() and path.name != "README.md"]:
        whole = file.read_bytes()
        for damage in (lambda file=file, whole=whole: file.write_bytes(whole[:-9]), file.unlink):
            damage()
            with pytest.raises(textpare.TextpareError, match=file.name):
                textpare.load(model)
        file.write_bytes(whole)


def test_a_newer_model_is_refused(model, cli, topics):
    rewrite(model, "manifest.json", lambda manifest: manifest | {"format_version": 99})
    assert (
        "copy has format_version 99"
        in cli("predict", "--run", model, "--input", topics, "--output=out.csv", ok=False).error
    )


def test_missing_weights_are_an_error(model):
    tensors = load_file(model / "network/weights.safetensors")
    del tensors["head.bias"]
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, model / "network/weights.safetensors")
    rewrite(model, "network/weights.safetensors", None)
    with pytest.raises(textpare.TextpareError, match="head.bias"):
        textpare.load(model).predict(["soup"], cascade=False)


def test_loading_neither_unpickles_nor_runs_a_models_code(model, monkeypatch):
    textpare.load(model).predict(["soup"], cascade=False)
    (model / "network/own.py").write_text("open('ran', 'w')")
    rewrite(
        model,
        "network/encoder.json",
        lambda saved: saved | {"config": saved["config"] | {"auto_map": {"AutoModel": "own.Model"}}},
    )
    for name in ("torch.load", "pickle.load", "pickle.loads"):
        monkeypatch.setattr(name, None)
    assert textpare.load(model).predict(["soup"], cascade=False)[0].prediction == "food"
    assert not Path("ran").exists()


def test_a_damaged_cache_is_rebuilt():
    store = Store("things")
    store.put({"a": [1], "b": [2]})
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("UPDATE entries SET value = 'garbage' WHERE key = 'a'")
    assert store.get(["a", "b"]) == {"b": [2]}
    store.path.write_bytes(b"not a database" * 100)
    assert store.get(["b"]) == {}
    store.put({"a": [3]})
    assert store.get(["a"]) == {"a": [3]}


def test_two_processes_share_a_cache():
    code = (
        "import sys; from textpare.cache import Store; "
        "[Store('shared').put({f'{sys.argv[1]}{n}': n}) for n in range(40)]"
    )
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda name: subprocess.run([sys.executable, "-c", code, name], check=True), "ab"))
    assert len(Store("shared").get([f"{name}{n}" for name in "ab" for n in range(40)])) == 80


def test_a_download_is_checked_cached_and_fetched_again_when_damaged():
    contents = [b"right", b"right", b"wrong"]

    def download():
        return cached_download(
            "thing",
            lambda path: path.write_bytes(contents.pop()),
            lambda path: path.read_bytes() == b"right",
            what="it",
            otherwise="",
        )

    with pytest.raises(textpare.TextpareError, match="checksum"):
        download()
    assert not (cache_folder() / "thing").exists()
    download().write_bytes(b"damaged")
    assert download().read_bytes() == download().read_bytes() == b"right"


def test_offline_the_error_names_what_is_missing_and_how_to_supply_it(fit, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setitem(sys.modules, "en_core_web_sm", None)  # as if it were not installed
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert (
        "BBC news sample" in (message := fit(f"--data.train={samples.PREFIX}bbc", ok=False).error)
        and "pip download" in message
    )
    assert "python -m spacy download en_core_web_sm" in fit("--data.recipe=nouns:5", ok=False).error
    assert "hf download some/backbone" in fit("--model.backbone=some/backbone", ok=False).error


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fti"], "Did you mean 'fit'"),
        (["fit"], "--data.train"),
        (["fit", "--config=clasifier"], "Did you mean 'classifier'"),
        (["fit", "--data.recipe=rak:5"], "Did you mean 'rake'"),
        (["fit", "--data.recipie=head"], "Did you mean '--data.recipe'"),
        (["fit", "--data.llm=x"], "--config icl"),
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


def test_an_input_is_known_under_any_name(cli, fit, topics, backbone, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    minimize = ["minimize", "--recipe=head", f"--backbone={backbone}", "--overwrite", "--output=~/topics.csv"]
    for source in ("~/topics.csv", "."):
        assert "also the input" in cli(*minimize, f"--input={source}", ok=False).error
    Path("run").mkdir()
    topics.rename("run/predictions.jsonl").write_text('{"text": "a", "label": "x"}\n{"text": "b", "label": "y"}')
    assert "not from a textpare run" in fit("--data.train=run/predictions.jsonl", ok=False).error


def test_a_network_that_diverged_is_not_shipped(fit):
    assert "diverged" in fit("--model.learning_rate=1e30", "--data.batch_size=4", ok=False).error
    assert not Path("run/model").exists()


@pytest.mark.parametrize("flag", ["--seed_everything=-1", "--trainer.val_check_interval=100"])
def test_a_setting_that_lightning_refuses_is_one_message(fit, flag):
    assert "--trainer flags" in fit(flag, ok=False).error


def test_damage_outside_the_checksums_is_one_message_or_harmless(cli, trained):
    shutil.copytree(trained, "run")
    Path("run/locations.json").write_text("")
    assert textpare.load("run").predict([""], min_confidence=0.999)[0].prediction is None
    Path("run/splits/test.parquet").write_text("x")
    assert "test.parquet is damaged" in cli("test", "--run=run", ok=False).error
    manifest = read_json("run/model/manifest.json")
    Path("run/model/manifest.json").write_text(json.dumps(manifest | {"columns": None}))
    assert "manifest.json cannot be read" in cli("test", "--run=run", ok=False).error
