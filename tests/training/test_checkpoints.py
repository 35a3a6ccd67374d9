"""Resuming from a checkpoint that is damaged, or that the flags contradict."""

from pathlib import Path

import torch

from tests import tiny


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
