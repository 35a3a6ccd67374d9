"""Steps, confusions, calibration and kept words, worked out by hand."""

import pytest

from textpare.reporting import answers


def test_a_steps_accuracy_counts_the_rows_that_could_still_be_right():
    def row(label, part, answer):
        cost = {"prompt_tokens": 10, "completion_tokens": 1}
        return {"label": label, "trace": [cost | {"answer": "part", "narrowed_to": part}, cost | {"answer": answer}]}

    rows = [row(label, {"labels": ["a", "b"]}, "a") for label in "aabc"]
    assert [line[2:5] for line in answers.steps(rows).rows] == [[4, 4, 0.75], [4, 3, pytest.approx(2 / 3)]]
    part = answers.label_tree(rows).children["part"]
    assert (part.rows, part.right, part.children["a"].right) == (4, 3, 2)
    rows = [row(score, {"low": 0, "high": 2.5, "closed": False}, 1.0) for score in (0.0, 2.0, 2.5)]
    assert [line[3:6] for line in answers.steps(rows).rows] == [[3, pytest.approx(2 / 3), None], [2, None, 1.0]]


def test_confusions_and_calibration_by_hand():
    outcomes = [("a", "a", 1.0), ("a", "b", 0.9), ("b", "b", 0.55), ("b", "b", None)]
    rows = [dict(zip(("label", "prediction", "confidence"), outcome, strict=True)) for outcome in outcomes]
    assert answers.confusions(rows) == (["a", "b"], [[1, 1], [0, 2]])
    assert answers.calibration(rows * 20) == [pytest.approx((0.55, 1, 20)), pytest.approx((0.95, 0.5, 40))]
    assert answers.calibration(rows * 10) == [pytest.approx((2.45 / 3, 2 / 3, 30))]  # the thin bin is pooled
    labels, counts = answers.confusions([{"label": str(n), "prediction": str(n or 99)} for n in range(100)])
    assert (len(labels), sum(map(sum, counts)), counts[labels.index("0")][labels.index("99")]) == (31, 100, 1)


def test_kept_words_are_marked_where_their_run_stands():
    pieces = answers.marked("The bank fell. A river<br />bank is wet, they say.", "river bank is fell")
    assert pieces == [
        ("The bank ", False),
        ("fell", True),
        (". A ", False),
        ("river bank is", True),
        (" wet, they say.", False),
    ]


def test_stop_words_are_not_marked_as_evidence():
    pieces = answers.marked("It is not the bank.", "is not the bank", as_evidence=True)
    assert [piece.text for piece in pieces if piece.kept] == ["not", "bank"]
