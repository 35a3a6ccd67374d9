"""Minimizing the demonstrations and the queries of an in-context fit."""

import json
import re
from pathlib import Path

from tests import tiny
from tests.tiny import read_json
from textpare.datamodules.in_context import InContextData


def test_a_recipe_minimizes_the_demonstrations_and_the_query(fit_icl, server, cli):
    tiny.write_csv("long.csv", tiny.topic_rows(60, filler=300))
    fit_icl("--data.train=long.csv", "--data.recipe=evidence", "--data.max_tokens=14")
    assert read_json("run/metrics.json")["test/accuracy"] == 1
    cli("predict", "--run=run", "--input=long.csv", "--output=out.json", "--show_text")
    assert all(len(text.split()) <= 12 for asked in server.asked for text in re.findall("Text: (.*)", asked.prompt))
    assert {row["pared_text"] for row in json.loads(Path("out.json").read_text())} >= {server.asked[-1].text}


def test_a_pairs_label_shapes_neither_of_its_minimized_texts(backbone):
    rows = tiny.topic_rows(60, filler=30)
    rows = [row | {"text_pair": f"{other['text']} {row['text']}"} for row, other in zip(rows, rows[::-1], strict=True)]

    def minimized():
        train = str(tiny.write_csv("pairs.csv", rows))
        options = {"llm": "none", "base_url": "http://127.0.0.1/v1", "policy": "flat", "test_share": 0}
        data = InContextData(train=train, embedder=str(backbone), recipe="evidence", max_tokens=10, **options)
        pool = data.draft.prompter.pool
        return data.draft.prompter.demonstrations.minimizer.evidence_mode, pool.shown[
            [row.text for row in pool.examples].index(rows[0]["text"])
        ].input

    before = minimized()
    rows[0]["label"] = "tech"
    assert minimized() == before
