"""Drawing stratified splits and validation folds."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

import textpare
from tests import tiny
from textpare.data.example import Example
from textpare.data.splits import draw, subsample
from textpare.datamodules.minimized import MinimizedData

SHARES = {"test": 0.1, "validation": 0.1}


def test_rare_classes_stay_in_training_and_are_listed(fit):
    rows = [*tiny.topic_rows(300, [f"label{n}" for n in range(60)]), {"text": "the only one", "label": "a-loner"}]
    notices = fit("--data.train", tiny.write_csv("rare.csv", rows), "--data.few_labels=false").err
    assert "241 train, 30 validation, 30 test" in notices
    assert "31 classes are trained but not evaluated, having no held-out row: a-loner" in notices
    assert len(textpare.load("run").labels) == 61


@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from("abcd")), min_size=1, max_size=120), st.integers(0, 5))
def test_a_drawn_split_loses_no_row_and_shares_no_text(rows, seed):
    examples = [Example(str(text), label) for text, label in rows]
    splits = draw(examples, SHARES, seed)
    assert splits == draw(examples, SHARES, seed)
    assert Counter(row for part in splits.values() for row in part) == Counter(examples)
    assert sum(len({row.text for row in part}) for part in splits.values()) == len({row.text for row in examples})
    assert {row.label for row in splits["train"]} == {row.label for row in examples}


def test_splits_and_samples_are_stratified():
    examples = [Example(str(n), "a" if n < 700 else "b") for n in range(1000)]
    splits = draw(examples, SHARES, 0)
    assert [Counter(row.label for row in splits[name]) for name in SHARES] == [{"a": 70, "b": 30}] * 2
    assert splits["test"] != draw(examples, SHARES, 1)["test"]
    assert Counter(row.label for row in subsample(examples, 100, 0)) == {"a": 70, "b": 30}


def test_a_rare_tag_is_on_every_side():
    rows = [
        Example(f"text {index}", ("common", f"rare{index % 9}") if index < 27 else ("common",)) for index in range(500)
    ]
    for split in draw(rows, {"test": 0.1, "validation": 0.1}, seed=0).values():
        assert len({tag for row in split for tag in row.label}) == 10


def test_validation_folds_share_no_row_and_leave_the_test_rows():
    tiny.write_csv("rows.csv", tiny.topic_rows(300))
    folds = [MinimizedData(train="rows.csv", validation_fold=fold).dataset for fold in range(4)]
    assert len({text for dataset in folds for text in dataset.texts("validation")}) == 4 * 30
    assert all(dataset.test == folds[0].test and len(dataset.train) == 240 for dataset in folds)
