import numpy as np

from textpare.labelling.choosing import choose, nearness, weights_by_margin
from textpare.vectors import unit


def test_the_picks_are_those_of_the_slow_greedy_loop():
    chance = np.random.default_rng(0)
    positions = unit(chance.normal(size=(60, 5)))
    coverage = nearness(positions, positions)
    weights = chance.random(60)
    covered = coverage[0]
    expected = []
    for _ in range(12):
        totals = {index: np.maximum(covered, coverage[index]) @ weights for index in range(10, 60)}
        expected.append(max(totals, key=totals.get))
        covered = np.maximum(covered, coverage[expected[-1]])
    assert choose(coverage, coverage[0], weights, list(range(10, 60)), 12) == expected


def test_picks_come_from_each_crowd_and_first_from_the_unsure_one():
    crowds = np.repeat([0, 1, 2, 3], [30, 20, 10, 1])
    positions = unit(np.eye(4)[crowds] + np.random.default_rng(0).normal(0, 0.03, (61, 4)))
    coverage = nearness(positions, positions)
    rows = list(range(61))
    assert crowds[choose(coverage, np.zeros(61), np.ones(61), rows, 3)].tolist() == [0, 1, 2]
    weights = weights_by_margin(np.array([9.0, 1.0, 5.0, 0.0])[crowds])
    assert crowds[choose(coverage, np.zeros(61), weights, rows, 1)].tolist() == [1]  # and not the lone, least sure row
