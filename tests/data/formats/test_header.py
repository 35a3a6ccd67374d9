"""Finding a table's header, and the rows under it."""

from pathlib import Path

import openpyxl
import pytest

from tests.data.files import TOPIC_ROWS, csv_text, save, save_and_read, survey
from tests.tiny import read_csv
from textpare.data.formats.table import open_table


def test_cells_under_nameless_columns_are_kept_with_a_notice(fit):
    rows = [[label, text, "", ""] for text, label in TOPIC_ROWS]
    rows[7][2] = " and more"
    Path("spam.csv").write_text(csv_text([["v1", "v2", "", ""], *rows]))
    notices = fit("--data.train=spam.csv", "--data.text_column=v2", "--data.label_column=v1", "--dry_run").err
    assert "Read 30 of 30" in notices and "line 9 has cells" in notices


@pytest.mark.parametrize("again", ["Text, LABEL ", "\ufefftext,label", '\ufeff"text","label"'])
def test_a_header_that_repeats_in_another_spelling_is_left_out(again):
    assert save_and_read(
        "joined.csv", f"text,label\r\n{csv_text(TOPIC_ROWS[:9])}{again}\r\n{csv_text(TOPIC_ROWS[9:])}"
    ) == sorted(TOPIC_ROWS)


def test_a_header_of_several_rows_is_left_out_in_any_case_and_wherever_it_repeats():
    assert save_and_read("survey.csv", survey().lower()) == sorted(TOPIC_ROWS)
    assert save_and_read("survey.csv", survey() * 2) == sorted(TOPIC_ROWS * 2)


def test_an_empty_row_counts_in_a_sheets_only_column_wherever_that_is():
    sheet = (book := openpyxl.Workbook()).active
    sheet["C2"] = "text"
    sheet["C3"] = "soup"
    sheet["C5"] = "goal"
    book.save("gap.xlsx")
    assert [row["text"] for _, row in open_table("gap.xlsx")] == ["soup", "", "goal"]


@pytest.mark.parametrize(
    "content",
    [
        "Feedback\n\nID,Text\n1,soup\n2,goal\n",
        "Source,Zendesk\nid,text\n1,soup\n2,goal\n",
        "id,text,channel,kind\n1,soup,web,bug\n2,goal,email,rating\n",
        "message,channel\nsoup,text\ngoal,text\n",
        '{"texts": ["soup", "goal"]}',
    ],
)
def test_neither_a_title_nor_a_row_is_taken_for_the_header(content, trained, cli):
    cli("predict", "--run", trained, "--input", save("in.csv", content), "--output=out.csv", "--show_text")
    assert [row["pared_text"] for row in read_csv("out.csv")] == ["soup", "goal"]
