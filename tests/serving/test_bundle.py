"""A bundle, in a new environment that has only its requirements."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.served import as_command
from tests.tiny import read_csv, read_json, table_rows, write_csv

CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def installed(bundle, environment):
    """The Python of a new environment with the bundle's requirements."""
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    python = Path(environment).resolve() / "bin" / "python"
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", "-r", "requirements.txt"], cwd=bundle, env=CLEAN, check=True
    )
    return python


def textpare_in(bundle, python, *arguments, **variables):
    environment = CLEAN | variables | {"HF_HUB_OFFLINE": "1", "TEXTPARE_CACHE": str(Path("empty").resolve())}
    command = [python, "-m", "textpare", *map(str, arguments)]
    return subprocess.run(command, cwd=bundle, env=environment, capture_output=True, text=True)


def assert_predicts_alike(cli, bundle, python, topics):
    flags = ["--input", topics, "--cascade=false", "--explain", "--show_text", "--overwrite", "--output"]
    cli("predict", "--run", bundle, *flags, "wanted.csv")
    done = textpare_in(bundle, python, "predict", "--run=model", *flags, Path("found.csv").resolve())
    assert done.returncode == 0 and "Compiling" not in done.stderr, done.stderr
    assert read_csv("found.csv") == read_csv("wanted.csv")


@pytest.mark.bundle
def test_a_bundle_runs_on_its_requirements_alone(cli, trained, topics):
    cli("export", "--run", trained, "--output=made", "--bundle", "--int8")
    shutil.move("made", "bundle")
    python = installed("bundle", "environment")
    subprocess.run([python, "-m", "pip", "uninstall", "--quiet", "--yes", "pip", "setuptools"], env=CLEAN, check=True)
    packages = {entry.name for entry in next(Path("environment/lib").glob("*/site-packages")).iterdir()}
    assert not {"torch", "lightning", "transformers", "spacy", "scipy", "textpare"} & packages
    files = (file for folder in ("environment", "bundle") for file in Path(folder).rglob("*") if not file.is_symlink())
    assert sum(file.stat().st_size for file in files) < 460e6  # which leaves 40 MB for an int8 model
    assert_predicts_alike(cli, "bundle", python, topics)
    with as_command(
        "--run=model", "--workers=2", program=(python, "-m", "textpare"), cwd="bundle", env=CLEAN
    ) as served:
        assert served.predict(["bread and soup"], cascade=False)[0]["prediction"] == "food"
    predict = ["predict", "--run=model", "--input", topics]
    assert textpare_in("bundle", python, *predict, "--output=out.xlsx").returncode == 0
    for arguments, advice in (
        ([*predict, "--output=out.parquet"], "pip install pyarrow"),
        ([*predict, "--input", trained / "splits/test.parquet", "--output=out.csv"], "pip install pyarrow"),
        ([*predict, "--output=out.csv", "--cluster=127.0.0.1:1"], "pip install distributed"),
        ([*predict, "--output=out.csv", "--cascade=false", "--run", trained], "runs exports alone"),
        (["fit"], "The verbs: predict, serve."),
    ):
        done = textpare_in("bundle", python, *arguments)
        assert done.returncode == 2 and advice in done.stderr, done.stderr


@pytest.mark.bundle
def test_a_recipe_that_needs_spacy_brings_it_and_its_pipeline(fit, cli, topics, pipeline):
    fit("--data.recipe=first+nouns:3+rake:2+tfidf:2", f"--data.spacy_pipeline={pipeline}")
    cli("export", "--run=run", "--output=bundle", "--bundle")
    assert "COPY --chown=65534:65534 spacy_pipeline" in Path("bundle/Dockerfile").read_text()
    assert_predicts_alike(cli, "bundle", installed("bundle", "environment"), topics)


def test_an_export_becomes_a_bundle_which_replaces_only_a_bundle(cli, exported, topics):
    again = ["export", "--run", exported, "--output=bundle", "--bundle"]
    cli(*again)
    assert read_json("bundle/model/manifest.json") == read_json(exported / "manifest.json")
    assert not [file for file in Path("bundle").rglob("*.*") if str(exported.parent).encode() in file.read_bytes()]
    assert "--overwrite" in cli(*again, ok=False).error
    cli(*again, "--overwrite")
    assert_predicts_alike(cli, "bundle", sys.executable, topics)
    predict = ["predict", "--run=model", "--input", topics, "--output", Path("elsewhere.csv").resolve()]
    on_another_cpu = textpare_in("bundle", sys.executable, *predict, NUMBA_CPU_NAME="generic")
    assert "90 ok" in on_another_cpu.stdout and "Compiling" not in on_another_cpu.stderr
    Path("bundle/new.csv").write_text("text\nmine\n")
    assert "more than an export" in cli(*again, "--overwrite", ok=False).error


@pytest.mark.bundle
def test_a_bundle_reads_feature_columns_without_scipy(cli, table_run):
    cli("export", "--run", table_run, "--output=bundle", "--bundle")
    rows = [row | {"opened": "3 March 2024"} for row in table_rows(20, seed=1)]
    assert_predicts_alike(cli, "bundle", installed("bundle", "environment"), write_csv(Path("new.csv").resolve(), rows))


def test_a_model_without_a_network_needs_no_onnxruntime(fit, cli):
    fit("--config=fast")
    cli("export", "--run=run", "--output=bundle", "--bundle")
    assert "onnxruntime" not in Path("bundle/requirements.txt").read_text()
