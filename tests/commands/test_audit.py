"""`audit`, on rows with spoiled labels."""

import random

import numpy as np
import pytest

from tests import tiny
from tests.tiny import read_csv, read_jsonl, write_jsonl


@pytest.fixture
def audit(cli, backbone):
    return lambda source, output, *flags, ok=True: cli(
        "audit", "--input", source, "--output", output, "--backbone", backbone, *flags, ok=ok
    )


def test_audit_finds_spoiled_labels_and_keeps_every_row(audit):
    rows = [{"id": index} | row for index, row in enumerate(tiny.topic_rows(240))]
    for index in range(0, 240, 30):
        rows[index]["label"] = "tech"
    rows[7]["label"] = ""
    rows[8]["text"] = ""
    rows.append(rows[1] | {"id": 240, "text": "Fwd: " + rows[1]["text"], "label": "food"})
    result = audit(tiny.write_csv("rows.csv", rows), "audit.csv")
    audited = read_csv("audit.csv")
    assert [int(row["id"]) for row in audited] == list(range(241)) and audited[7]["doubt"] == audited[8][
        "suggestion"
    ] == ""
    doubted = sorted((row for row in audited if row["doubt"]), key=lambda row: -float(row["doubt"]))[:9]
    assert {int(row["id"]) for row in doubted} == set(range(0, 241, 30)) and float(doubted[4]["doubt"]) > 0.5
    assert {row["suggestion"] for row in doubted if row["id"] != "240"} == {"food"}
    assert "1 texts have copies with conflicting labels" in result.out and "3, 242" in result.out
    assert "input" in audit("rows.csv", "rows.csv", "--overwrite", ok=False).error


def test_audit_names_the_classes_that_cannot_be_told_apart(audit):
    chance = random.Random(0)
    rows = [
        row | {"label": chance.choice(["meals", "dishes"])} if row["label"] == "food" else row
        for row in tiny.topic_rows(240)
    ]
    last = audit(tiny.write_csv("rows.csv", rows), "audit.csv").out.partition("1 pairs of classes are hard")[2]
    assert "dishes" in last and "meals" in last and "sport" not in last


@pytest.mark.parametrize("shape", ["tags", "scores"])
def test_audit_serves_tags_and_scores(audit, shape):
    rows = tiny.tag_rows(300) if shape == "tags" else tiny.score_rows(300)
    if shape == "tags":
        rows[index := next(index for index, row in enumerate(rows) if not row["label"])]["label"] = [
            "food",
            "sport",
            "tech",
        ]
    else:
        rows[index := int(np.argmin([row["label"] for row in rows]))]["label"] = max(row["label"] for row in rows)
    audit(write_jsonl("rows.jsonl", rows), "audit.jsonl")
    doubts = [row["doubt"] for row in read_jsonl("audit.jsonl")]
    assert index in np.argsort(doubts)[-3:] and 0 <= min(doubts) <= max(doubts) <= 1
