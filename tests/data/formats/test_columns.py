"""Finding and naming the columns of the text and the label."""

from pathlib import Path

import pytest

from tests import tiny
from tests.data.files import AWKWARD_ROWS, TOPIC_ROWS, delimited, jsonl_text, save, save_and_read
from tests.tiny import read_csv


def test_a_message_lists_the_paths_and_every_verb_takes_them(fit, cli, trained):
    Path("deep.jsonl").write_text(
        jsonl_text({"ticket": {"said": text, "team": {"name": label}}} for text, label in TOPIC_ROWS)
    )
    assert "'ticket.said', 'ticket.team.name'" in fit("--data.train=deep.jsonl", ok=False).error
    fit("--data.train=deep.jsonl", "--data.text_column=ticket.said", "--data.label_column=ticket.team.name")
    cli("test", "--run=run", "--input=deep.jsonl")
    cli("predict", "--run", trained, "--input=deep.jsonl", "--output=out.csv", "--text_column=ticket.said")
    assert [row["prediction"] for row in read_csv("out.csv")] == [label for _, label in TOPIC_ROWS]


def test_a_lists_first_item_is_the_text_only_when_it_is_named(dry_run):
    tickets = [{"complaint": "soup", "comments": [{"body": text}], "label": label} for text, label in TOPIC_ROWS]
    assert save_and_read("tickets.jsonl", jsonl_text(tickets), "--data.text_column=comments.0.body") == sorted(
        TOPIC_ROWS
    )
    assert "has no text column" in dry_run("tickets.jsonl", ok=False).error


def test_the_choice_of_columns_is_printed_and_a_tie_names_the_flag(check, trained, cli):
    rows = [[text, n, label] for n, (text, label) in enumerate(AWKWARD_ROWS)]
    assert (
        "text = 'sentence', label = 'label_text'"
        in check(save("a.csv", delimited(rows, ("sentence", "label", "label_text")))).err
    )
    message = check(save("b.csv", delimited(rows, ("review", "body", "label"))), ok=False).error
    assert "'review', 'body'" in message and "--data.text_column" in message
    assert "could each be the text" in check(save("c.csv", delimited(rows, ("text", "text", "label"))), ok=False).error
    assert "Did you mean 'review'" in check("b.csv", "--data.text_column=reveiw", ok=False).error


@pytest.mark.parametrize("named", ["Subject,Body", "[Subject, Body]"])
def test_subject_and_body_are_joined_when_both_are_named(named, fit, cli):
    tiny.write_csv(
        "mail.csv",
        [
            {"Subject": f"re {n}", "Body": row["text"], "queue": row["label"]}
            for n, row in enumerate(tiny.topic_rows(30))
        ],
    )
    fit("--data.train=mail.csv", f"--data.text_column={named}", "--data.label_column=queue")
    cli("predict", "--run=run", "--input=mail.csv", "--output=out.csv", "--show_text")
    assert all(row["pared_text"] == f"{row['Subject']} {row['Body']}" for row in read_csv("out.csv"))


def test_trained_columns_are_found_in_any_case_and_never_in_part(fit, cli):
    rows = [{"Subject": "re", "Body": row["text"], "label": row["label"]} for row in tiny.topic_rows(30)]
    fit("--data.train", tiny.write_csv("mail.csv", rows), "--data.text_column=Subject,Body")
    predict = ["predict", "--run=run", "--output=out.csv", "--input"]
    assert "only some of them" in cli(*predict, save("a.csv", "body\nsoup\n"), ok=False).error
    assert "'subject' + 'body'" in cli(*predict, save("b.csv", "subject,body\nre,soup\n")).err
