"""The weights with which several models' scores are blended."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from textpare.cascade.blend import Blend
from textpare.tasks.classes import Classification
from textpare.tasks.regression import Regression


def test_the_blend_finds_the_true_scale_and_drops_noise():
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(4000, 3)) * 2
    labels = np.array([generator.choice(3, p=row) for row in softmax(logits, axis=1)])
    members = {"overconfident": 4 * logits, "noise": generator.normal(size=logits.shape)}
    blend = Blend.fit(members, labels, Classification("abc"))
    assert blend.weights == pytest.approx({"overconfident": 0.25, "noise": 0}, abs=0.03)
    assert log_loss(labels, softmax(blend.scores(members), axis=1)) <= log_loss(labels, softmax(logits, axis=1)) + 1e-3


def test_weights_are_drawn_together_only_where_the_rows_cannot_tell():
    chance = np.random.default_rng(0)
    signal = chance.uniform(0, 5, 80)
    truth = signal + chance.normal(0, 0.6, 80)
    twin = signal + chance.normal(0, 0.05, 80)
    noise = chance.uniform(0, 5, 80)
    task = Regression.of((), truth)

    def weights(other, prior_strength=5):
        members = {"other": task.targets(other), "signal": task.targets(signal)}
        return Blend.fit(members, task.targets(truth), task, prior_strength=prior_strength).weights

    assert weights(twin) == pytest.approx({"other": 0.5, "signal": 0.5}, abs=0.06)
    assert weights(twin, prior_strength=0)["other"] < 0.1
    assert weights(noise) == pytest.approx({"other": 0, "signal": 1}, abs=0.12)


def test_a_member_without_weight_may_be_missing():
    blend = Blend({"kept": 2.0, "dropped": 0.0}, offsets=[1.0, -1.0])
    assert blend.scores({"kept": np.array([[1.0, 3.0]])}).tolist() == [[3.0, 5.0]]
