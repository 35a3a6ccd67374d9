import errno
import os
from pathlib import Path

import pytest

from tests import tiny
from tests.labelling.piles import NAMES, after_a_crash, opened, pile_of, unlabelled
from textpare.errors import TextpareError
from textpare.labelling import label_names
from textpare.labelling.answers import Answer
from textpare.labelling.journal import Change

FOOD = Answer("food", "random", "person")
SPORT = Answer("sport", "unsure", "llm", "tech")


@pytest.fixture
def pile():
    return pile_of(unlabelled(20))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "csv.gz"])
@pytest.mark.parametrize(
    ("task", "labels"),
    [
        ("classification", ["=1+1", "a;b", "007", "no", "<b>é"]),
        ("multi_label", [["a, b", "no"], [], ["007"], ["007", "no"], ["no"]]),
        ("regression", [1.0, -2.5, 0.0, 1e-5, 3.0]),
    ],
)
def test_each_format_gives_back_the_answers_and_their_rows(suffix, task, labels):
    texts = ["=SUM(A1)", 'a "quote",\nand a line', "  -spaced\t", "我们喜欢 😀", "half \ud83d"]
    pile = pile_of(
        [{"ticket": {"text": text}, "number": index, "answer": "reject"} for index, text in enumerate(texts)]
    )
    answers = {key: Answer(label, "unsure", "person", labels[0]) for key, label in zip(pile.order, labels, strict=True)}
    with opened(pile, f"labels.{suffix}", task, []) as file:
        file.commit(Change(answers))
    with opened(pile, f"labels.{suffix}", None, []) as file:
        assert (file.task, file.answers) == (task, answers)
        file.save(force=True)
    assert after_a_crash(pile, f"labels.{suffix}", None, []).answers == answers


def test_a_crash_loses_nothing_and_a_line_that_was_cut_short_never_counted(pile):
    first, second, third = pile.order[:3]
    with opened(pile) as file:
        file.commit(Change({first: FOOD}))
        file.save()
        file.commit(Change({second: SPORT}, {third: True}, labels=[*NAMES, "new"]))
        file.commit(Change({first: None}))
        with Path("labels.csv.journal").open("a") as journal:
            journal.write('{"answers": {"')
        found = after_a_crash(pile)
        assert (found.answers, found.skipped, found.labels) == ({second: SPORT}, {third}, [*NAMES, "new"])
    assert [row["label"] for row in tiny.read_csv("labels.csv")] == ["sport"]


def test_a_full_disk_changes_nothing(pile, monkeypatch):
    def no_room(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with opened(pile) as file:
        with monkeypatch.context() as patch, pytest.raises(OSError, match="labels.csv.journal"):
            patch.setattr(os, "fsync", no_room)
            file.commit(Change({pile.order[0]: FOOD}))
        assert file.answers == after_a_crash(pile).answers == {}
        file.commit(Change({pile.order[1]: FOOD}))
        assert list(after_a_crash(pile).answers) == [pile.order[1]]


def test_edits_to_the_output_are_kept_even_if_made_meanwhile(pile):
    with pytest.raises(TextpareError, match="Another program has changed"), opened(pile) as file:
        file.commit(Change({pile.order[0]: FOOD}))
        file.save()
        (row,) = tiny.read_csv("labels.csv")
        own_rows = [row | {"text": "my own row", "label": label} for label in ("", "travel", "")]
        edited = [other | {"note": "mine"} for other in [row | {"label": "Tech"}, *own_rows]]
        tiny.write_csv("labels.csv", edited)
        file.commit(Change({pile.order[1]: SPORT}))
    assert tiny.read_csv("labels.csv") == edited
    with opened(pile) as file:
        assert file.labels == [*NAMES, "travel"]
    rows = [(row["label"], row["note"]) for row in tiny.read_csv("labels.csv")]
    assert rows == [("tech", "mine"), ("travel", "mine"), ("sport", ""), ("", "mine"), ("", "mine")]


def test_an_old_copy_that_a_spreadsheet_saves_over_the_output_loses_nothing(pile):
    edited, changed, undone, *later = pile.order[:8]
    with pytest.raises(TextpareError, match="Another program has changed"), opened(pile) as file:
        file.commit(Change({edited: FOOD, changed: FOOD, undone: FOOD}))
        file.save()
        old_copy = tiny.read_csv("labels.csv")
        file.commit(Change({changed: SPORT, undone: None} | dict.fromkeys(later, FOOD)))
        file.save()
        tiny.write_csv("labels.csv", [old_copy[0] | {"label": "tech"}, *old_copy[1:]])
    labels = {key: answer.label for key, answer in after_a_crash(pile).answers.items()}
    assert labels == {edited: "tech", changed: "sport"} | dict.fromkeys(later, "food")


def test_deleting_the_output_starts_afresh(pile):
    with opened(pile) as file:
        file.commit(Change({pile.order[0]: FOOD}, {pile.order[1]: True}))
    Path("labels.csv").unlink()
    found = after_a_crash(pile, names=["other"])
    assert (found.labels, found.skipped) == (["other"], set())


def test_a_renamed_label_does_not_come_back_with_the_same_command(pile):
    with opened(pile) as file:
        file.commit(Change({pile.order[0]: FOOD}))
        file.commit(label_names.renaming(file, "food", "meals"))
    with opened(pile) as file:
        assert file.labels == ["meals", "sport", "tech"] and file.answers[pile.order[0]].label == "meals"


def test_what_could_lose_something_is_refused(pile):
    def refusal(*arguments, **options):
        with pytest.raises(TextpareError) as raised, opened(*arguments, **options):
            pass
        return str(raised.value)

    tiny.write_csv("mine.csv", tiny.topic_rows(3))
    assert "give it as --labelled" in refusal(pile, "mine.csv")
    assert "too long for Excel" in refusal(pile_of([{"text": "word " * 8000}]), "labels.xlsx")
    with opened(pile) as file:
        assert "Another textpare" in refusal(pile)
        file.commit(Change({pile.order[0]: FOOD}))
        with pytest.raises(TextpareError, match="1 answer for rows that --input lacks"):
            after_a_crash(pile_of(unlabelled(5, seed=2)))
    assert "was begun with --task classification" in refusal(pile, task="multi_label")
