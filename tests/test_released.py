"""Programs written against a release keep working, and what it stored still opens."""

import shutil

import pytest

import textpare
from tests import released, tiny
from textpare.runs.model_folder import FORMAT_VERSION
from textpare.training.lightning_cli import TextpareCLI

VERSIONS = range(1, FORMAT_VERSION + 1)
STORED = [(version, kind) for version in VERSIONS for kind in released.KINDS if version >= released.SINCE.get(kind, 1)]


def test_the_public_names_and_flags_are_those_of_the_snapshot():
    promised = set(released.SNAPSHOT.read_text().splitlines())
    offered = released.public_surface()
    assert not promised - offered, "These were released, and must stay."
    assert not offered - promised, "These are new. If they are meant to be public, run: python -m tests.released"


@pytest.mark.parametrize(("version", "kind"), [*STORED, *((version, "exported") for version in VERSIONS)])
def test_a_stored_model_gives_its_stored_answers(version, kind):
    folder = released.FIXTURES / f"format_{version}"
    stored = tiny.read_json(folder / kind / "answers.json")
    assert released.answers(folder, kind) == [pytest.approx(answer, abs=1e-4) for answer in stored]


@pytest.mark.parametrize(("version", "kind"), STORED)
def test_a_stored_run_is_tested_again_and_its_config_parses(cli, monkeypatch, tmp_path, version, kind):
    monkeypatch.chdir(folder := shutil.copytree(released.FIXTURES / f"format_{version}", tmp_path / "stored"))
    flags = [f"--{name}={path}" for name, path in released.locations(folder, kind).items()]
    cli("test", "--run", kind, *flags)
    then, now = (tiny.read_json(folder / kind / subfolder / "metrics.json") for subfolder in ("", "evals/test-1"))
    scores = [name for name in then if name.startswith(("test/", "baseline/")) and "flagged" not in name]
    assert {name: now[name] for name in scores} == pytest.approx({name: then[name] for name in scores}, abs=1e-4)
    if kind == "generation":  # whose stored scores are all 0, so score it against what it is known to write
        written = [answer[0] for answer in tiny.read_json(folder / kind / "answers.json")]
        rows = [
            {"text": text, "label": target}
            for text, target in zip(released.TEXTS, written, strict=True)
            if text and target
        ]
        cli("test", "--run", kind, "--input", tiny.write_csv("own.csv", rows), *flags)
        assert tiny.read_json(folder / kind / "evals/test-2/metrics.json")["test/rouge1_f1"] == pytest.approx(1)
    assert TextpareCLI("fit", [f"{kind}/config.yaml"], []).model.backbone == "encoder"


@pytest.mark.parametrize("version", range(released.SINCE["rare"], FORMAT_VERSION + 1))
def test_a_stored_model_keeps_its_recall_and_its_record_of_its_rows(version):
    model = textpare.load(released.FIXTURES / f"format_{version}" / "rare")
    rows = tiny.rare_rows(1000, seed=1)
    answers = model.predict_columns(rows[::10], min_recall={"spam": 0.8})["prediction"]
    assert (answers == "spam").mean() >= 0.8
    assert textpare.monitor(model, rows)["unfamiliar_share"] == 0
    assert textpare.monitor(model, ["an earthquake"] * 30)["unfamiliar_share"] == 1
