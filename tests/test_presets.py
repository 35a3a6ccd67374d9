"""The presets, and reading the config that a run has stored."""

import shutil
from pathlib import Path

import torch

import textpare
from tests import tiny
from tests.tiny import read_json
from textpare.callbacks.resume_point import IDENTITY
from textpare.presets import RUN_FORMAT_LINE


def test_a_share_in_a_runs_config_counts_as_given_unless_the_config_is_of_format_1(fit, cli):
    fit("--config=fast", "--data.train", tiny.write_csv("few.csv", tiny.topic_rows(30)), "--data.test_share=0.1")
    assert "27 train (cross-validated), 3 test" in cli("fit", "--config=run/config.yaml", "--dry_run").err

    config = Path("run/config.yaml").read_text().replace("validation_share: null", "validation_share: 0.1")
    Path("format_1.yaml").write_text(config.replace(RUN_FORMAT_LINE, ""))
    assert "30 train (cross-validated), 0 test" in cli("fit", "--config=format_1.yaml", "--dry_run").err


def test_an_unfinished_run_with_a_config_of_format_1_resumes(cli, backbone, topics):
    command = ["fit", *tiny.fit_flags(backbone, topics)]
    cli(*command)
    run = Path("runs/topics")
    (run / "metrics.json").unlink()
    shutil.rmtree(run / "model")
    config = (run / "config.yaml").read_text()
    (run / "config.yaml").write_text(config.replace(RUN_FORMAT_LINE, "").replace("_share: null", "_share: 0.1"))
    identity = torch.load(run / "checkpoints/last.ckpt")[IDENTITY]
    assert identity["data.test_share"] == identity["data.validation_share"] == 0.1  # as in format 1's checkpoints

    assert "Resuming" in cli(*command).err
    assert (run / "metrics.json").is_file()


def test_accurate_states_its_likely_time_and_reads_more_than_it_trained_on(fit):
    notices = fit("--config=accurate", "--data.max_tokens=8").err
    assert 0 < notices.index("will likely take under a minute") < notices.index("Epoch 1")
    assert read_json("run/metrics.json")["data/mean_tokens"] <= 8
    (prediction,) = textpare.load("run").predict(["soup and bread " * 9], cascade=False)
    assert len(prediction.text.split()) == 27
