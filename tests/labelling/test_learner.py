import numpy as np
import pytest
from scipy.stats import binomtest

from tests import tiny
from tests.labelling.piles import NAMES, pile_of, unlabelled
from textpare.data.example import Example
from textpare.labelling.advice import advice
from textpare.labelling.batches import Progress, next_batch
from textpare.labelling.learner import Learner
from textpare.labelling.model import KernelModel
from textpare.labelling.plan import Curve, Point


def run_loop(learner, rows, task, count, names=()):
    """Label `count` rows with their own labels, and return the offers, the progress and the last plan."""
    pile = pile_of([{name: cell for name, cell in row.items() if name != "label"} for row in rows])
    progress = Progress(task, list(names))
    offers = []
    while len(offers) < count:
        for offer in next_batch(pile, progress, 20, learner.plan):
            row = pile.rows[offer.key]
            label = rows[row.index]["label"]
            label = tuple(label) if isinstance(label, list) else label
            is_chosen = offer.chosen_by != "random"
            progress.labelled[offer.key] = Example(row.example.text, label, row.example.text_pair, is_chosen=is_chosen)
            offers.append(offer)
    return offers, progress, pile


def test_the_loop_learns_and_scores_only_the_random_rows_each_left_out(backbone):
    learner = Learner(str(backbone))
    offers, progress, pile = run_loop(learner, tiny.topic_rows(200), "classification", 60)
    assert [offer.chosen_by for offer in offers].count("random") == 12
    assert {offer.chosen_by for offer in offers[:20]} == {"random", "diverse"}
    assert {offer.chosen_by for offer in offers[40:]} == {"random", "unsure"}
    assert [offer.key for offer in offers if offer.chosen_by == "random"] == pile.order[:12]
    assert not {offer.key for offer in offers if offer.chosen_by != "random"} & set(pile.order[:40])

    plan = learner.plan(progress.lesson(pile, 20))
    model = learner.model
    right = 0
    for index, row in enumerate(progress.labelled.values()):
        if not row.is_chosen:
            others = KernelModel.fit(model.rows.take(np.delete(np.arange(60), index)), model.task, 0, model.penalty)
            right += others.rule.answers(others.scores(model.rows.take(np.array([index])))) == [row.label]
    interval = binomtest(right, 12).proportion_ci(method="wilson")
    assert plan.curve.points[-1] == pytest.approx((60, right / 12, interval.low, interval.high))
    assert (plan.curve.metric, plan.curve.scored_rows) == ("accuracy", 12)

    topics = [tiny.topic_of(pile.rows[offer.key].example.text) for offer in plan.offers]
    assert np.mean([offer.guess.label == topic for offer, topic in zip(plan.offers, topics, strict=True)]) > 0.8
    strongest = [offer.guess.words["for"][0] in tiny.TOPICS[offer.guess.label] for offer in plan.offers]
    assert np.mean(strongest) > 0.8


def test_a_wrong_label_is_the_most_doubted(backbone):
    learner = Learner(str(backbone))
    rows = tiny.topic_rows(150, filler=4)
    _, progress, pile = run_loop(learner, rows, "classification", 80, NAMES)
    key, row = next((key, row) for key, row in progress.labelled.items() if row.label == "food")
    progress.labelled[key] = Example(row.text, "tech", is_chosen=row.is_chosen)
    verdicts = learner.plan(progress.lesson(pile, 1)).verdicts
    assert max(verdicts, key=lambda key: verdicts[key].doubt) == key and verdicts[key].suggestion == "food"


@pytest.mark.parametrize(
    ("rows", "task", "metric", "is_good"),
    [
        (tiny.tag_rows(200), "multi_label", "micro_f1", lambda score: score > 0.7),
        (tiny.score_rows(200), "regression", "mae", lambda score: score < 0.8),
        (tiny.pair_rows(200), "classification", "accuracy", lambda score: score > 0.7),
    ],
)
def test_tags_scores_and_pairs_are_learned_too(backbone, rows, task, metric, is_good):
    learner = Learner(str(backbone))
    _, progress, pile = run_loop(learner, rows, task, 100)
    plan = learner.plan(progress.lesson(pile, 5))
    _, score, low, high = plan.curve.points[-1]
    assert plan.curve.metric == metric and is_good(score) and low <= score <= high
    assert all(offer.guess for offer in plan.offers)


def test_a_wild_score_is_doubted_and_tags_are_not_guessed_too_freely(backbone):
    learner = Learner(str(backbone))
    _, progress, pile = run_loop(learner, tiny.score_rows(120), "regression", 60)
    key, row = next(iter(progress.labelled.items()))
    progress.labelled[key] = Example(row.text, 45.0, is_chosen=row.is_chosen)
    assert learner.plan(progress.lesson(pile, 1)).verdicts[key].doubt > 0.99

    rows = [row | {"label": [f"tag{index % 20}"]} for index, row in enumerate(tiny.topic_rows(120))]
    _, progress, pile = run_loop(learner, rows, "multi_label", 40)
    assert np.mean([len(offer.guess.label) for offer in learner.plan(progress.lesson(pile, 30)).offers]) < 2


def test_a_first_plan_comes_from_a_part_of_the_pile_with_guesses_from_the_names(backbone):
    learner = Learner(str(backbone), rows_a_round=30)
    lesson = Progress(label_names=NAMES).lesson(pile_of(unlabelled(100)), 5)
    plans = [learner.plan(lesson) for _ in range(3)]
    assert [plan.is_final for plan in plans] == [False, False, True]
    assert all(offer.guess.label in NAMES for offer in plans[0].offers) and plans[0].curve is None


@pytest.mark.parametrize(
    ("labels", "gain", "words"),
    [(200, 0.052, "another 200 may gain about 5 points"), (200, 0.01, "pay little"), (60, 0.01, "too early")],
)
def test_the_advice_follows_the_forecast_and_names_rare_labels(labels, gain, words):
    text = advice(Curve("accuracy", [Point(labels, 0.8, 0.7, 0.9)], 40, gain), {"common": 50, "rare": 1}, 0.2)
    assert words in text and text.endswith("examples of rare.")
