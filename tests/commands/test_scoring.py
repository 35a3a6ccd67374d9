"""`test` and `validate`, from a run or a checkpoint."""

import json

import pytest

from tests.tiny import read_json


def test_test_and_validate_from_the_run_or_its_checkpoint(fit, cli, topics):
    fit()
    metrics = read_json("run/metrics.json")
    checkpoint = json.loads(cli("test", "--ckpt_path=run/checkpoints/last.ckpt").out)
    assert checkpoint["test/macro_f1"] == pytest.approx(metrics["baseline/network/macro_f1"])
    assert (
        json.loads(cli("validate", "--config=run/config.yaml", "--ckpt_path=run/checkpoints/last.ckpt").out)["val/rows"]
        == 9
    )
    assert "no trained weights" in cli("test", "--config=classifier", ok=False).error
    topics.unlink()
    cli("test", "--run=run")
    assert read_json("run/evals/test-2/metrics.json")["test/macro_f1"] == metrics["test/macro_f1"]
    assert "flatter" in cli("validate", "--run=run").err
    assert read_json("run/metrics.json") == metrics


def test_a_score_predictors_checkpoint_is_validated_and_not_tested(fit_icl, cli):
    fit_icl("--data.max_texts=4", config="sicl_driven")
    assert "val/loss" in cli("validate", "--ckpt_path=run/checkpoints/last.ckpt").out
    assert "--run DIR" in cli("test", "--ckpt_path=run/checkpoints/last.ckpt", ok=False).error
