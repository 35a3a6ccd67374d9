"""Run folders with chosen settings and figures."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests import tiny
from textpare.reporting.runs import Run


@pytest.fixture
def variant(trained):
    """A copy of a real run, with other settings and figures."""

    def make(recipe, seed, score, seconds, backbone="org/small", cached=0.0):
        folder = Path(f"runs/{recipe}-{seed}-{Path(backbone).name}")
        shutil.copytree(trained, folder, ignore=shutil.ignore_patterns("model", "checkpoints"))
        config = yaml.safe_load((folder / "config.yaml").read_text()) | {"seed_everything": seed}
        config["data"]["init_args"]["recipe"] = recipe
        config["model"]["init_args"]["backbone"] = backbone
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        figures = {"test/macro_f1": score, "data/bytes": 2**22, "data/pared_bytes": 2**20}
        metrics = tiny.read_json(folder / "metrics.json") | figures | {"data/cached_extraction_s": cached}
        (folder / "metrics.json").write_text(json.dumps(metrics))
        phases = {"extraction": {"seconds": 1}, "training": {"seconds": seconds}, "test": {"seconds": seconds / 10}}
        (folder / "resources.json").write_text(json.dumps({"peak_rss_mb": 10 * seconds, "phases": phases}))
        return Run.read(folder)

    return make
