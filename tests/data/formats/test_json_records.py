"""JSON records, and Label Studio's exports."""

import json
from pathlib import Path

import pytest

from tests.data.files import TOPIC_ROWS, jsonl_text, save_and_read, studio
from textpare.data.formats.table import open_table


@pytest.mark.parametrize("fields", [{"complaint": "soup"}, {"body": None}, {}, {"body": "soup"}])
@pytest.mark.parametrize("name", ["comments", "items"])
def test_a_lone_record_in_json_lines_is_one_row(fields, name):
    record = {"id": 7, **fields, name: [{"body": "goal"}, {"body": "chip"}]}
    Path("one.jsonl").write_text(jsonl_text([record]))
    wraps = name == "items" and "body" not in fields
    assert [row for _, row in open_table("one.jsonl")] == (record[name] if wraps else [record])


def test_rows_that_are_taken_from_a_records_list_are_said(dry_run):
    Path("one.json").write_text(json.dumps({"id": 7, "comments": [{"text": a, "label": b} for a, b in TOPIC_ROWS]}))
    assert "taken from its list 'comments'" in dry_run("one.json").err


def test_label_studio_tasks_that_are_unlabelled_or_skipped_are_counted(dry_run):
    waiting = studio("soup", "food") | {"annotations": []}
    skipped = studio("goal", "wrong")
    skipped["annotations"][0]["was_cancelled"] = True
    assert save_and_read(
        "late.json", json.dumps([*[waiting] * 250, skipped, *(studio(*row) for row in TOPIC_ROWS)])
    ) == sorted(TOPIC_ROWS)
    notices = dry_run("late.json").err
    assert "250 rows with no label: row 1, 2, 3" in notices and "was_cancelled is true" in notices


def test_label_studio_answers_to_two_questions_are_never_mixed(dry_run):
    tasks = [studio(*row) for row in TOPIC_ROWS]
    for task in tasks:
        task["annotations"][0]["result"].append({"value": {"choices": ["urgent"]}, "from_name": "priority"})
    assert save_and_read("two.json", json.dumps(tasks)) == sorted(TOPIC_ROWS)
    assert "also has answers to 'priority'" in dry_run("two.json").err
    tasks[3]["annotations"][0]["result"].reverse()
    Path("two.json").write_text(json.dumps(tasks))
    assert "mixes the answers to 'priority', 'topic'" in dry_run("two.json", ok=False).error
