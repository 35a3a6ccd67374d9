"""Stacking configs and flags, repeating a saved config, and a preset's help."""

import re
from pathlib import Path

import pytest
import yaml

from tests import released
from tests.tiny import read_json
from textpare.training.lightning_cli import TextpareCLI


def test_the_saved_config_repeats_the_run_from_another_folder(fit, cli, monkeypatch, tmp_path):
    fit("--data.train=topics.csv", "--seed_everything=7")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    cli("fit", "--config", "../run/config.yaml")
    assert read_json("runs/topics/metrics.json") == read_json("../run/metrics.json")


def test_configs_stack_and_flags_win_wherever_they_stand(cli, capsys):
    Path("mine.yaml").write_text("model: {backbone: from-file, warmup: 0.5}\ndata: {recipe: head}\n")
    for configs in (["--config=mine.yaml"], ["--config=paper/minimization", "--config=mine.yaml"]):
        with pytest.raises(SystemExit) as stop:
            cli("fit", "--model.backbone=from-flag", *configs, "--print_config")
        config = yaml.safe_load(capsys.readouterr().out)
        assert stop.value.code == 0
        assert (config["model"]["init_args"]["backbone"], config["model"]["init_args"]["warmup"]) == ("from-flag", 0.5)
        assert config["data"]["init_args"]["recipe"] == "head"


@pytest.mark.parametrize(
    ("preset", "own_flag"), [("classifier", "--data.recipe evidence"), ("sicl_driven", "--data.policy driven")]
)
def test_a_presets_help_has_its_own_flags_first_as_users_type_them(preset, own_flag, cli):
    text = cli("fit", "--config", preset, "--help").out
    parsed = TextpareCLI("fit", [preset], [])
    for part, owner in (("data", parsed.datamodule), ("model", parsed.model)):
        listed = f"{type(owner).__module__}.{type(owner).__name__}"
        names = re.findall(rf"^{listed}\((\w+)\)$", released.SNAPSHOT.read_text(), re.MULTILINE)
        assert len(names) > 5
        for name in names:
            is_listed = bool(re.search(rf"\n  --{part}\.{name} .*\n      \S", text))
            assert is_listed != bool(parsed.datamodule.why_unused(f"{part}.{name}")), name
    assert text.index(own_flag) < text.index("\nmodel (") < text.index("--trainer.logger")
    assert ".init_args." not in text and len(text.splitlines()) < 220
