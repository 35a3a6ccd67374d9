import logging

import pytest

from textpare.notices import showing
from textpare.presets import presets
from textpare.training.lightning_cli import TextpareCLI


@pytest.mark.parametrize("flag", ["--model.learning_rate=0.1", "--data.recipe=head", "--trainer.max_epochs=3"])
def test_a_flag_that_fast_cannot_use_gets_a_notice(cli, backbone, topics, flag):
    flags = ["fit", f"--model.backbone={backbone}", f"--data.train={topics}", "--trainer.logger=false", flag]
    assert (
        f"{flag.partition('=')[0]} has no effect, since this model has no network" in cli(*flags, "--config=fast").err
    )
    assert "no effect" not in cli(*flags, "--dry_run").err


def test_it_is_not_in_the_presets_help():
    fast, classifier = (TextpareCLI("fit", [name], []).help() for name in ("fast", "classifier"))
    for flag in ("--model.lora_rank", "--data.recipe", "--trainer.max_epochs"):
        assert flag in classifier and flag not in fast
    assert "--model.class_weights" in fast and "--model.backbone" in fast


@pytest.mark.parametrize("name", [name for name in presets() if not name.startswith(("grids/", "sweep"))])
def test_no_preset_sets_a_flag_that_it_cannot_use(name, capsys):
    with showing(logging.WARNING):
        TextpareCLI("fit", [name], []).warn_of_unused_flags()
    assert "no effect" not in capsys.readouterr().err
