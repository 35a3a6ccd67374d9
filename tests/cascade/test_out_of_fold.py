"""Folds, and scores from models that did not see the rows they score."""

import numpy as np

from textpare.cascade.out_of_fold import FOLDS, OutOfFoldScores, folds_of, out_of_fold
from textpare.cascade.scorer import ScorerOutput
from textpare.data.example import Example


def test_a_group_shares_a_fold():
    rows = [Example(f"text {index}", group=f"customer {index % 50}".encode()) for index in range(500)]
    folds = folds_of(rows).reshape(10, 50)  # a column for each group
    assert (folds == folds[0]).all()
    assert set(folds[0]) == set(range(FOLDS))


def test_copies_share_a_fold_whatever_their_labels_and_the_other_rows():
    rows = [Example(f"Text {index}", "a") for index in range(50)]
    copies = [Example(f" text  {index}", "b") for index in reversed(range(20))]
    assert folds_of(copies).tolist() == folds_of(rows)[:20][::-1].tolist()


def test_each_row_is_scored_from_the_other_folds_alone_and_in_the_order_asked():
    folds = np.array([2, 0, 1, 0, 2])
    values = np.array([1, 10, 100, 1_000, 10_000])

    def sum_of_training_values(is_training, scored):
        return np.column_stack([scored, np.full(len(scored), values[is_training].sum())])

    assert out_of_fold(folds, sum_of_training_values)[:, 1].tolist() == [1_110, 10_101, 11_011, 10_101, 1_110]
    assert out_of_fold(folds, sum_of_training_values, np.array([4, 1])).tolist() == [[4, 1_110], [1, 10_101]]


def test_a_table_keeps_a_shorter_output_in_step_with_its_rows():
    rows = [Example(text) for text in "abcd"]
    every_row = ScorerOutput({"cheap": np.array([[0], [1], [2], [3]])})
    first_rows = ScorerOutput({"costly": np.array([[10], [11]])})
    table = OutOfFoldScores(rows, (every_row, first_rows)).where(np.array([False, True, False, True]))
    assert [row.text for row in table.rows] == ["b", "d"]
    assert table.outputs[0].scores["cheap"].tolist() == [[1], [3]]
    assert table.outputs[1].scores["costly"].tolist() == [[11]]
