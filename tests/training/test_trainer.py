"""Lightning's Trainer under DDP and SLURM, and the settings that it refuses."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests import tiny
from tests.tiny import read_csv, read_json


def test_ddp_trains_and_counts_every_row_once(backbone, topics):
    tiny.write_csv("seven.csv", tiny.topic_rows(7, seed=2))
    flags = [
        "--data.validation=seven.csv",
        "--data.test=seven.csv",
        "--data.batch_size=3",
        "--trainer.devices=2",
        "--trainer.strategy=ddp",
        "--trainer.accelerator=cpu",
    ]
    done = subprocess.run(
        [sys.executable, tiny.CLI, "fit", *tiny.fit_flags(backbone, topics), *flags],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    assert [path.name for path in Path("runs").iterdir()] == ["topics"]
    assert done.stdout.count("Run folder") == 1
    metrics = read_json("runs/topics/metrics.json")
    log = read_csv("runs/topics/logs/version_0/metrics.csv")
    epoch = next(row for row in log if row["val/loss"])
    assert float(epoch["val/rows"]) == metrics["test/rows"] == 7
    assert float(epoch["val/accuracy"]) == pytest.approx(metrics["val/baseline/network/accuracy"])
    assert int(epoch["step"]) == 90 // 6 - 1


@pytest.mark.parametrize("flag", ["--seed_everything=-1", "--trainer.val_check_interval=100"])
def test_a_setting_that_lightning_refuses_is_one_message(fit, flag):
    assert "--trainer flags" in fit(flag, ok=False).error


def test_under_slurm_a_batch_script_runs_and_srun_names_the_setting(fit, monkeypatch):
    for name, value in {
        "NTASKS": "4",
        "JOB_NAME": "fit",
        "PROCID": "0",
        "LOCALID": "0",
        "NODEID": "0",
        "JOB_ID": "7",
    }.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    fit()
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    for rank in "03":
        monkeypatch.setenv("SLURM_PROCID", rank)
        assert "--trainer.devices" in fit("--run=spread", ok=False).error
    assert not Path("spread").exists()
