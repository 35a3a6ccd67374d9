"""Running trials, with a script that stands in for `fit`."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.tiny import CLI, read_json
from textpare.storage import remove
from textpare.studies import process
from textpare.studies.study import Cell, Study
from textpare.studies.trial_queue import TrialQueue, covers_cell
from textpare.studies.trials import SharedSettings


def test_a_trial_is_known_by_its_settings_and_its_datas_content(topics):
    def key(*flags):
        return SharedSettings([], flags).key({})

    before = key("--data.train", str(topics), "--data.shots=1")
    moved = topics.rename("moved.csv")
    assert key("--data.shots", "1", f"--data.train={moved}") == before != key(f"--data.train={moved}", "--data.shots=2")
    moved.write_text(moved.read_text() + "more,food\n")
    assert key(f"--data.train={moved}", "--data.shots=1") != before


TRIAL = """
import json, os, pathlib, sys, time
from textpare.studies.process import RUNGS
from textpare.studies.process import may_go_on
name, folder = sys.argv[1], pathlib.Path(sys.argv[2])
with open("started", "a") as started:
    print(name, file=started)
if name == "broken" or os.environ[RUNGS] and not may_go_on(0, 1 / 3, float(name)):
    sys.exit("error: it broke")
if name == "killed":
    os.kill(os.getpid(), 9)
while name.startswith("meet") and pathlib.Path("started").read_text().count("meet") < 2:
    time.sleep(0.02)
seen = {"pid": os.getpid(), "parent": os.getppid(), "gpu": os.environ.get("CUDA_VISIBLE_DEVICES")}
(folder / "metrics.json").write_text(json.dumps(seen | {"group": os.environ["WANDB_RUN_GROUP"]}))
"""


def run(names, storage=Path("study.log"), workers=1, **options):
    cells = [Cell(name, name, Path(name), [sys.executable, "-c", TRIAL, name, name]) for name in names.split()]
    return Study(TrialQueue("study", storage), "the group", workers, **options).run(cells)


def started():
    return Path("started").read_text().split()


def test_a_failure_ends_nothing_and_only_unfinished_trials_are_repeated():
    outcomes = run("a broken killed b")
    assert [(outcome.state, outcome.note) for outcome in outcomes] == [
        ("finished", ""),
        ("failed", "it broke"),
        ("failed", "ended by signal 9 (out of memory?)"),
        ("finished", ""),
    ]
    assert outcomes[0].metrics["pid"] != outcomes[3].metrics["pid"]
    assert outcomes[0].metrics["group"] == "the group"
    remove(Path("b"))
    run("a broken b c")
    assert started() == ["a", "broken", "killed", "b", "broken", "b", "c"]


def test_trials_spread_over_the_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert {outcome.metrics["gpu"] for outcome in run("meet1 meet2", workers=None)} == {"3", "5"}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert process.worker_environments(None) == [{}]


@pytest.mark.parametrize("storage", ["Path('study.log')", "'sqlite:///study.db'"])
def test_two_workers_share_a_study_and_run_each_trial_once(storage):
    names = "meet1 meet2 a b c d"
    code = (
        f"import sys; sys.path.append({str(CLI.parent)!r}); from tests.studies.test_study import *; "
        f"assert [outcome.state for outcome in run({names!r}, {storage})] == ['finished'] * 6"
    )
    workers = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [worker.wait(120) for worker in workers] == [0, 0]
    assert sorted(started()) == sorted(names.split())
    assert {read_json(f"{name}/metrics.json")["parent"] for name in names.split()} == {worker.pid for worker in workers}


def test_a_cell_has_one_claim_until_its_worker_is_gone():
    queue = TrialQueue("study", Path("study.log"))
    first = queue.claim("a", {})
    assert queue.claim("a", {}) is None
    first.set_user_attr("host", "another machine")
    assert covers_cell(queue.latest()["a"])
    first.set_user_attr("beat", time.time() - 3600)
    queue.claim("a", {}).set_user_attr("born", 0)  # as if the process id were now another process's
    assert [outcome.state for outcome in run("a")] == ["finished"]


def test_halving_stops_the_trials_that_are_behind():
    outcomes = run("0.5 0.7 0.3 0.4", halving=True)
    assert [outcome.state for outcome in outcomes] == ["finished", "stopped", "finished", "stopped"]
    assert outcomes[1].note == "at 33% of its steps"
    run("0.5 0.7 0.3 0.4", halving=True)
    assert len(started()) == 4


def test_no_trial_is_stopped_for_one_that_then_fails():
    Path("0.1/metrics.json").mkdir(parents=True)  # so that it cannot write its result
    assert [outcome.state for outcome in run("0.1 0.5 0.7", halving=True)] == ["failed", "finished", "stopped"]


def test_past_the_deadline_trials_go_on_only_until_there_is_a_result():
    assert [outcome.state for outcome in run("broken a b", deadline=time.monotonic())] == [
        "failed",
        "finished",
        "skipped",
    ]
