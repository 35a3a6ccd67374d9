"""The weights with which several models' scores are blended."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from textpare.in_context.fusion import ScoreFuser
from textpare.linear.blend import Blend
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


def test_fused_weights_are_drawn_together_only_where_the_rows_cannot_tell():
    chance = np.random.default_rng(0)
    fuser = ScoreFuser(Regression(low=0, high=5))
    signal = chance.uniform(0, 5, 80)
    truth = signal + chance.normal(0, 0.6, 80)
    twin = signal + chance.normal(0, 0.05, 80)
    noise = chance.uniform(0, 5, 80)
    assert fuser.fit(twin, signal, truth).weights == pytest.approx({"llm": 0.5, "cheap": 0.5}, abs=0.06)
    assert fuser.fit(noise, signal, truth).weights == pytest.approx({"llm": 0, "cheap": 1}, abs=0.12)
