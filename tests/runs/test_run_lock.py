"""A new run never replaces an earlier one or a user's files."""

from pathlib import Path

from filelock import FileLock

from tests import tiny
from textpare.storage import file_sha256


def test_earlier_runs_and_a_users_own_files_are_never_lost(fit, cli, backbone, topics):
    fit()
    before = file_sha256(Path("run/model/manifest.json"))
    assert "already holds a finished run" in fit("--seed_everything=1", ok=False).error
    assert file_sha256(Path("run/model/manifest.json")) == before
    Path("config.yaml").write_text("mine: true\n")
    assert "not from a textpare run" in fit("--run=.", ok=False).error
    for _ in range(2):
        cli("fit", *tiny.fit_flags(backbone, topics))
    assert sorted(path.parent.name for path in Path("runs").glob("*/metrics.json")) == ["topics", "topics-2"]
    with FileLock("busy/.lock"):
        assert "Another textpare is running" in fit("--run=busy", ok=False).error
