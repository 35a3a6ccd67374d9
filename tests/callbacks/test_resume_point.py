"""Resuming a run that was interrupted or killed."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning import Callback
from safetensors.torch import load_file

from tests import tiny
from tests.tiny import read_json
from textpare.callbacks.resume_point import ResumePoint

LONGER = ["--trainer.max_epochs=3", "--data.batch_size=8", "--model.freeze=null"]


class Interrupter(Callback):
    stop_step = None
    steps = []

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == self.stop_step:
            raise KeyboardInterrupt
        self.steps.append(trainer.global_step)

    def on_validation_batch_start(self, *_):
        self.steps.append("validation")


def weights(run):
    return load_file(f"{run}/model/network/weights.safetensors")


@pytest.mark.parametrize("stop_step", [4, 9, 13])
def test_a_resumed_run_ends_as_an_uninterrupted_one(stop_step, fit, monkeypatch):
    flags = [*LONGER, f"--trainer.callbacks={__name__}.Interrupter"]
    monkeypatch.setattr(ResumePoint, "seconds", 0)
    monkeypatch.setattr(Interrupter, "steps", whole := [])
    fit(*flags, "--run=whole")
    monkeypatch.setattr(Interrupter, "steps", resumed := [])
    monkeypatch.setattr(Interrupter, "stop_step", stop_step)
    stopped = fit(*flags, ok=False)
    assert stopped.status == 130 and "Repeat the same command" in stopped.err
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    monkeypatch.setattr(Interrupter, "stop_step", None)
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
