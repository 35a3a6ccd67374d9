"""Static vectors from a backbone's embedding table."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax

from tests import tiny
from tests.linear.long_rows import batch_of
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.linear.static import StaticVectors
from textpare.linear.trainer import LinearTrainer
from textpare.tasks.classes import Classification
from textpare.text.splitting import SplitTexts


def test_a_static_vector_is_the_weighted_mean_of_its_tokens():
    tokenizer = tiny.wordpiece()
    texts = ["The soup, the soup and zucchini", "a goal", "the chip"]
    table = np.random.default_rng(0).normal(size=(tokenizer.get_vocab_size(), 16)).astype(np.float32)
    static = StaticVectors.of_table(table, tokenizer).fitted(SplitTexts.of(texts))
    unit = (centred := table - table.mean(axis=0)) / np.linalg.norm(centred, axis=1, keepdims=True)
    bags = [
        Counter(tokenizer.encode(text.replace(",", ""), add_special_tokens=False).ids)
        for text in [*texts, "unseen soup"]
    ]
    idf = lambda token: math.log(4 / (1 + sum(token in bag for bag in bags[:3]))) + 1  # noqa: E731
    wanted = np.array([sum((1 + math.log(n)) * idf(token) * unit[token] for token, n in bag.items()) for bag in bags])
    wanted /= np.linalg.norm(wanted, axis=1, keepdims=True)
    actual = static.transform(SplitTexts.of([*texts, "unseen soup"]))
    assert actual @ actual.T == pytest.approx(wanted @ wanted.T, abs=0.01)


def test_static_vectors_carry_a_class_to_words_that_training_never_saw():
    tokenizer = tiny.wordpiece()
    task = Classification(["food", "sport"])
    table = np.random.default_rng(0).normal(size=(tokenizer.get_vocab_size(), 16)).astype(np.float32) / 10
    for sign, topic in ((1, "food"), (-1, "sport")):
        table[[tokenizer.token_to_id(word) for word in tiny.TOPICS[topic]], 0] = sign
    rows = [
        row
        for row in tiny.topic_rows(120, task.labels, filler=3)
        if not {"soup", "goal"} & set(row["text"][:-1].split())
    ]
    batch = Batch.of([Example(**row) for row in rows])
    ensemble = LinearTrainer(batch, task, StaticVectors.of_table(table, tokenizer)).fit_ensemble()
    assert softmax(ensemble.scores(batch_of(["soup", "goal"]))["teacher"], axis=1).diagonal().min() > 0.9
