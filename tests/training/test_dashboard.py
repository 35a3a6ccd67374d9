"""The W&B dashboard and the sweep file, against what runs really log and accept."""

import pytest
import wandb
import yaml

from textpare import resources
from textpare.presets import presets
from textpare.training.dashboard import dashboard
from textpare.training.lightning_cli import TextpareCLI

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic V1 style")


def test_every_panel_and_the_sweep_use_metrics_that_offline_runs_log(fit, fit_icl, monkeypatch, fake_gpu):
    logged = set()
    groups = set()
    finish = wandb.Run.finish

    def note_and_finish(run, status):
        logged.update(dict(run.summary))
        groups.add(run.group)
        finish(run, status)

    monkeypatch.setattr(wandb.Run, "finish", note_and_finish)
    monkeypatch.setenv("WANDB_RUN_GROUP", "a study")
    wandb.teardown()
    # Lightning would try to use the stand-in GPU, so only our own readings see it.
    monkeypatch.setattr(resources, "sys", fake_gpu.sys)
    flags = ["--trainer.logger=true", "--trainer.log_every_n_steps=1"]
    fit(*flags)
    fit_icl(*flags, "--run=auto", "--data.selection_calls=0", config="icl")
    fit_icl(*flags, "--run=driven", "--data.max_texts=4", config="sicl_driven")
    wandb.teardown()
    shown = {yaml.safe_load(presets()["sweep"].read_text())["metric"]["name"]}
    for panel in (panel for section in dashboard("team", "project").sections for panel in section.panels):
        axes = [getattr(panel, name, []) for name in ("x", "y", "metrics")]
        names = [
            getattr(metric, "name", metric) for axis in axes for metric in (axis if isinstance(axis, list) else [axis])
        ]
        assert names, panel.title
        shown.update(names)
    assert not shown - logged
    assert groups == {"a study"}


def test_each_command_of_the_sweep_parses():
    sweep = yaml.safe_load(presets()["sweep"].read_text())
    program, verb, _, config, *flags, arguments = sweep["command"]
    assert (program, sweep["program"], verb, arguments) == ("${program}", "textpare", "fit", "${args}")
    for name, values in sweep["parameters"].items():
        for value in values.get("values") or [values["min"], values["max"]]:
            part, key = name.split(".")
            assert TextpareCLI(verb, [config], [*flags, f"--{name}={value}"]).config[part].init_args[key] == value


@pytest.mark.parametrize(("target", "message"), [("project", "ENTITY/PROJECT"), ("team/project", "wandb login")])
def test_saving_the_dashboard_needs_a_project_and_a_login(cli, target, message):
    assert message in cli("report", "--dashboard", target, ok=False).error
