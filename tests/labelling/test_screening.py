"""`--find`, in `suggest`, `label` and Python."""

from pathlib import Path

import pytest

import textpare
from tests import tiny
from tests.labelling.piles import Tab, opened, pile_of, serving
from tests.served import until
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.sources import open_split
from textpare.data.label_values import near_spellings
from textpare.labelling.background import working
from textpare.labelling.screening import Screener
from textpare.labelling.session import Session

ROWS = tiny.topic_rows(380, labels=("other", "other", "other"), filler=4, seed=2)
ROWS = [row for row in ROWS if tiny.topic_of(row["text"]) != "food"] + tiny.topic_rows(25, labels=["food"], filler=4)
PILE = [{"text": row["text"]} for row in ROWS]
LABELS = {row["text"]: row["label"] for row in ROWS}


def with_labels(rows):
    return [row | {"label": LABELS[row["text"]]} for row in rows]


@pytest.fixture
def suggest(cli, backbone):
    tiny.write_csv("pile.csv", PILE)
    return lambda *flags, ok=True: cli("suggest", "--input=pile.csv", f"--backbone={backbone}", *flags, ok=ok)


def test_batches_find_the_label_early_and_can_stop_before_the_pile_ends(suggest):
    labelled = []
    found_counts = []
    for number in range(1, 8):
        result = suggest("--find=food", f"--output={number}.csv", "--rows=40", *labelled)
        if "You can stop" in result.out:
            break
        rows = with_labels(tiny.read_csv(f"{number}.csv"))
        labelled += ["--labelled", tiny.write_csv(f"{number}.csv", rows)]
        found_counts.append(sum(row["label"] == "food" for row in rows))
    assert sum(found_counts[:2]) == 25
    assert "found 'food' in 25" in result.out and "You can stop" in result.out and "suggests about" in result.out
    assert {row["chosen_by"] for row in rows} == {"likely"}


def test_in_python_a_known_row_from_outside_the_pile_starts_it(backbone, capsys):
    known = [{"text": "bread and cheese, soup, salad and butter", "label": "food"}]
    rows = textpare.suggest(PILE, known, rows=10, find="food", backbone=backbone)
    assert [LABELS[row["text"]] for row in rows] == ["food"] * 10
    assert f"You have read 0 of the pile's {len(LABELS)} rows" in capsys.readouterr().err


def test_the_likeliest_rows_of_a_random_batch_are_not_marked_as_random(backbone):
    known = [{"text": "bread and cheese, soup, salad and butter", "label": "food"}]
    batch = [row | {"chosen_by": "random"} for row in PILE]
    rows = textpare.suggest(batch, known, rows=5, find="food", backbone=backbone)
    assert {row["chosen_by"] for row in rows} == {"likely"}


def test_the_page_offers_the_likeliest_rows_and_says_how_far_it_has_come(backbone):
    pile = pile_of(PILE, random_share=0)
    screener = Screener.of(pile, "food", "classification", str(backbone))
    with opened(pile, names=["food", "other"]) as file:
        session = Session(file, screener.progress({}))
        with working(session, screener.plan), serving(session) as served:
            tab = Tab(served)
            labels = []
            for count in range(1, 41):
                card = tab.card()
                labels.append(LABELS[card["texts"][0]])
                tab.answer(card, labels[-1])
                until(lambda count=count: len(session.plan.screening.is_found) == count)
            advice = tab.ok("current")["status"]["advice"]
    assert labels.count("food") >= 15
    assert f"found 'food' in {labels.count('food')}" in advice


def test_an_llm_screens_too(cli, backbone, server):
    tiny.write_csv("pile.csv", PILE)
    flags = ["--input=pile.csv", "--output=labels.csv", "--labels=[food, sport, tech]", f"--backbone={backbone}"]
    result = cli("label", *flags, "--find=food", "--llm=scripted", f"--base_url={server.url}", "--max_calls=75")
    assert sum(row["label"] == "food" for row in tiny.read_csv("labels.csv")) == 25
    assert "found 'food' in 25" in result.out


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--random_share=0.2", "leave out --random_share"), ("--task=regression", "--find is for classes and tags")],
)
def test_what_has_no_meaning_is_refused(suggest, flag, message):
    assert message in suggest("--find=food", "--output=1.csv", flag, ok=False).error


def test_a_mistyped_label_is_pointed_out(suggest, cli):
    tiny.write_csv("known.csv", with_labels(PILE[-30:]))
    assert "No row has the label 'fod' yet." in suggest("--find=fod", "--labelled=known.csv", "--output=1.csv").err
    flags = ["--input=pile.csv", "--output=labels.csv", "--labels=[food, other]", "--find=fod"]
    assert "not one of --labels" in cli("label", *flags, ok=False).error


def test_a_folder_of_batches_is_read_in_the_order_of_their_numbers(tmp_path):
    for number in (1, 2, 10):
        tiny.write_csv(tmp_path / f"{number}.csv", [{"text": f"row {number}", "label": "a", "chosen_by": "likely"}])
    table = open_split(str(tmp_path), "train", ColumnChoice().hints())
    assert [cells["text"] for _, cells in table] == ["row 1", "row 2", "row 10"]


def test_the_first_batch_takes_an_empty_folder_and_is_no_random_sample(suggest):
    Path("batches").mkdir()
    suggest("--find=food", "--labelled=batches", "--output=batches/1.csv", "--rows=20")
    rows = tiny.read_csv("batches/1.csv")
    assert {row["chosen_by"] for row in rows} == {"likely", "diverse"}

    labels = ["food", "foods", "other"] + [""] * 17
    tiny.write_csv("batches/1.csv", [row | {"label": label} for row, label in zip(rows, labels, strict=True)])
    notices = suggest("--find=food", "--labelled=batches", "--output=batches/2.csv").err
    assert "Rows labelled 'foods' do not count as 'food'" in notices and "17 offered rows without a label" in notices


def test_an_opposite_or_a_numbered_label_is_no_slip():
    assert near_spellings("relevant", ["irrelevant", "Not relevant", "relevent"]) == ["relevent"]
    assert near_spellings("priority 1", ["priority 2", "priority_1"]) == ["priority_1"]
