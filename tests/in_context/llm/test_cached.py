"""The response cache and the cap on calls."""

import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests import tiny
from tests.in_context.llm.inputs import PREDICT
from tests.scripted import DROP, truthful
from tests.tiny import read_json
from textpare.networks.embedder import Embedder


def test_a_dry_run_spends_nothing_and_a_cap_stops_and_resumes(fit_icl, server, monkeypatch):
    plan = fit_icl("--dry_run", config="sicl_driven").out
    assert not server.asked and not Path("run").exists() and "Tuples from 16 texts" in plan
    about, most, tokens = (
        int(number.replace(",", ""))
        for number in re.search(r"Total: about (\S+) .*most (\S+)\) and (\S+)", plan).groups()
    )
    monkeypatch.setattr(
        Embedder,
        "forward",
        lambda self, texts, real=Embedder.forward: real(self, texts) if len(texts) < 10 else 1 / 0,
    )
    stopped = fit_icl("--data.max_calls=20", config="sicl_driven", ok=False)  # the pool is not embedded again
    assert (stopped.status, len(server.asked)) == (3, 20) and "repeat the command" in stopped.err
    fit_icl("--data.max_calls=1000", config="sicl_driven")
    assert len({asked.prompt for asked in server.asked}) == len(server.asked) <= most
    assert len(server.asked) == pytest.approx(about, rel=0.3)
    assert tokens == pytest.approx(sum(len(asked.prompt) for asked in server.asked) / 3.5, rel=0.35)
    assert read_json("run/resources.json")["llm"]["cache_hits"] >= 20


def test_the_cache_is_keyed_by_model_and_settings(fit_icl, server):
    for number, (flags, paid) in enumerate(
        [([], 9), ([], 0), (["--data.llm=other"], 9), (["--data.answering=generate"], 9)]
    ):
        server.asked = []
        fit_icl("--data.policy=flat", f"--run=run{number}", *flags)
        assert len(server.asked) == paid


def test_ctrl_c_says_how_to_resume_and_loses_no_finished_call(fit_icl, server, cli):
    fit_icl("--data.policy=flat", "--data.test_share=0", "--data.concurrency=1")
    tiny.write_csv("new.csv", [{"text": f"row{n} soup"} for n in range(3)])
    hung = threading.Event()
    over = threading.Event()
    server.script = lambda asked: truthful(asked) if len(server.asked) < 3 else (hung.set(), over.wait(100), DROP)[-1]
    with subprocess.Popen([sys.executable, tiny.CLI, *PREDICT], stderr=subprocess.PIPE, text=True) as process:
        assert hung.wait(100)
        process.send_signal(signal.SIGINT)
        notices = process.communicate(timeout=30)[1]
    over.set()
    assert process.returncode == 130 and "Repeat the same command to resume" in notices and "Traceback" not in notices
    assert not list(Path().glob("*out.csv*"))
    server.script = truthful
    server.asked = []
    cli(*PREDICT)
    assert len(server.asked) == 1
