"""Naming a retriever: a user's own class, and wrong names."""

import re
import shutil
from pathlib import Path

import pytest

import textpare


class Longest:
    def __init__(self, reverse=True, broken=False):
        self.reverse = reverse
        self.broken = broken

    def select(self, pool, queries, shots):
        assert all(row.label is None for row in queries.examples)
        order = sorted(range(len(pool)), key=lambda index: len(pool.examples[index].text), reverse=self.reverse)
        return [[len(pool)] if self.broken else order] * len(queries)


def test_a_users_class_plugs_in_and_a_model_never_names_it(fit_icl, server, cli):
    path = "tests.in_context.retrieval.test_naming.Longest"
    Path("own.yaml").write_text(
        f"data: {{init_args: {{retriever: {{class_path: {path}, init_args: {{reverse: false}}}}}}}}"
    )
    fit_icl("--config=own.yaml", "--data.shots=1")
    assert len({re.search("Text: (.*)", asked.prompt).group(1) for asked in server.asked}) == 1
    assert "Longest" not in Path("run/model/in_context.json").read_text()
    assert textpare.load("run").predict(["a robot"])[0].prediction == "tech"
    shortest = server.asked[-1].prompt
    shutil.rmtree("cache")
    assert "--retriever" in cli("test", "--run=run", ok=False).error
    cli("test", "--run=run", f"--retriever={path}")
    textpare.load("run", retriever=Longest()).predict(["a robot"])
    assert len(server.asked[-1].prompt) > len(shortest)
    broken = f"--data.retriever={{class_path: {path}, init_args: {{broken: true}}}}"
    assert "places in the pool" in fit_icl(broken, "--run=other", ok=False).error


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ("icl_rerank", "is for images"),
        ("no.such.Class", "PYTHONPATH"),
        ("os.getcwd", "no class with a method"),
        ("{name: ppl, short: 2}", "options of ppl: shortlist"),
        ("{name: ttf, epochs: 0}", "1 or more"),
        ("{class_path: no.such.Class}", "No module named"),
    ],
)
def test_a_wrong_retriever_is_explained(named, message, fit_icl):
    assert message in fit_icl(f"--data.retriever={named}", "--data.shots=1", ok=False).error
