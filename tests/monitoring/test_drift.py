"""The alarm that a labelled sample raises."""

import numpy as np

from textpare.monitoring.drift import labelled_reasons
from textpare.monitoring.estimates import wilson_interval
from textpare.monitoring.tally import ScoreTally, Tally
from textpare.tasks.classes import Classification


def test_a_weak_models_steady_probabilities_do_not_pass_for_a_well_known_share():
    task = Classification(("a", "b"))
    generator = np.random.default_rng(0)
    alarm_count = 0
    for _ in range(200):
        probabilities = generator.binomial(60, 0.4) / 60 + generator.uniform(-0.05, 0.05, 60)
        fit = Tally(60, 3, ScoreTally.of(task, np.column_stack([probabilities, 1 - probabilities])))
        share = generator.binomial(300, 0.4) / 300
        now = {"share/a": wilson_interval(share, 300), "share/b": wilson_interval(1 - share, 300)}
        alarm_count += bool(labelled_reasons(fit, {}, now, task))
    assert alarm_count <= 1
