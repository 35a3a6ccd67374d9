"""Stopping a network's training where it shows no gain over the linear model."""

import pytest

from tests import tiny
from tests.tiny import read_csv, read_json


def test_training_stops_early_where_the_linear_model_leaves_nothing_to_add(fit):
    flags = [
        "--data.train",
        tiny.write_csv("easy.csv", tiny.topic_rows(350)),
        "--data.validation_share=0.3",
        "--data.batch_size=7",
    ]
    assert "training stops here" in fit(*flags).err
    assert "training stops here" not in fit(*flags, "--data.stop_early=false", "--run=whole").err
    early, whole = (
        max(int(row["step"]) for row in read_csv(f"{run}/logs/version_0/metrics.csv")) for run in ("run", "whole")
    )
    assert early == pytest.approx(whole / 3, abs=1)
    assert read_json("run/metrics.json")["network/stopped_early"] == 1
    assert "network/stopped_early" not in read_json("whole/metrics.json")
