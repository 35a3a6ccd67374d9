"""TF-IDF words and RAKE phrases."""

import math
import subprocess
import sys

import pytest

from textpare.context.keywords import Idf, rake_phrases


def test_idf_comes_from_the_training_texts():
    idf = Idf.fit(["apple pear", "apple plum", "apple fig"])
    assert idf.weights["apple"] == pytest.approx(1)
    assert idf.weights["pear"] == pytest.approx(math.log(4 / 2) + 1)
    assert idf.top_words("apple pear kiwi", 2) == ["pear", "kiwi"]


def test_rake_phrases_are_unique_clean_and_the_same_in_every_process():
    text = "refund. refund. login broken -- reset failed ?!?!"
    assert rake_phrases(text, 9) == ["reset failed", "login broken", "refund"]
    assert rake_phrases("It is not working", 1) == ["not working"]
    code = f"from textpare.context.keywords import rake_phrases; print(rake_phrases({text!r}, 9))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(rake_phrases(text, 9))
