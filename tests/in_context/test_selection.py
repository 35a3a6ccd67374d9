"""Which method `icl` chooses on held-out rows."""

import numpy as np
import pytest

import textpare
from tests import tiny
from tests.scripted import keyed_rows
from tests.tiny import FOUR_TOPICS, TOPIC_ORDER_FLAG, read_json, shipped_method
from textpare.in_context.decomposition.method import Method
from textpare.in_context.selection import Trial, best_way_of_asking, gains_on


def test_icl_ships_no_llm_when_the_llm_adds_nothing(fit_icl, server):
    server.script = lambda asked: next(iter(asked.options))
    summary = fit_icl("--data.selection_calls=120", config="icl").out
    metrics = read_json("run/metrics.json")
    assert shipped_method() == "no_llm" and "The LLM is left out" in summary
    assert len(server.asked) <= 120 + 9
    assert metrics["test/accuracy"] == 1 and metrics["baseline/flat/accuracy"] == pytest.approx(1 / 3)
    assert {
        "baseline/embedding/accuracy",
        "selection/decomposed_5_shot/accuracy",
        "selection/fused_flat_0_shot/accuracy",
    } <= set(metrics)
    server.asked = []
    assert textpare.load("run").predict(["soup and bread"])[0].prediction == "food" and not server.asked


@pytest.mark.parametrize(
    ("needs", "winner"),
    [("nothing", "flat_0_shot"), ("demonstrations", "flat_5_shot"), ("a split", "decomposed_0_shot")],
)
def test_icl_ships_the_cheapest_way_of_asking_that_works(needs, winner, fit_icl, server):
    truth = keyed_rows(100, FOUR_TOPICS)

    def script(asked):
        able = {
            "nothing": True,
            "demonstrations": asked.prompt.count("Text: ") > 1,
            "a split": len(asked.options) == 2,
        }[needs]
        return asked.answer_for(truth[asked.text] if able else "")

    server.script = script
    fit_icl(
        "--data.train=keyed.csv", TOPIC_ORDER_FLAG, "--data.selection_calls=240", "--data.groups=letters", config="icl"
    )
    assert shipped_method().removeprefix("fused_") == winner
    assert read_json("run/metrics.json")["test/accuracy"] == 1


def test_with_many_labels_the_llm_is_asked_about_a_shortlist(fit_icl, server):
    words = [word for words in tiny.TOPICS.values() for word in words]
    tiny.write_csv(
        "many.csv", [{"text": f"{word} {filler}", "label": word} for word in words for filler in tiny.FILLER[:6]]
    )
    server.script = lambda asked: asked.answer_for(asked.text.split()[0])
    fit_icl("--data.train=many.csv", "--data.selection_calls=60", config="icl")
    assert max(len(asked.options) for asked in server.asked) == 5
    assert read_json("run/metrics.json")["baseline/flat/accuracy"] == 1


def test_a_validation_file_sorted_by_label_does_not_mislead_icl(fit_icl, server):
    server.script = lambda asked: asked.answer_for("food")
    tiny.write_csv("sorted.csv", sorted(tiny.topic_rows(45, seed=1), key=lambda row: row["label"]))
    fit_icl("--data.validation=sorted.csv", "--data.selection_calls=60", config="icl")
    assert read_json("run/metrics.json")["selection/no_llm/shipped"]


def test_icl_says_when_the_llm_failed_or_was_not_tried(fit_icl, server):
    server.script = lambda _: "Who can say?"
    assert "40 of the LLM's 40 tries failed" in fit_icl("--data.selection_calls=100", config="icl").err
    server.asked = []
    result = fit_icl("--data.selection_calls=50", "--run=small", config="icl")
    assert not server.asked and "not tried" in result.out and "adds nothing" not in result.out


def trial(losses, *, shots=5, is_blended=True):
    return Trial(Method("flat", shots), is_blended, np.zeros(0), np.asarray(losses, float), tokens=20 + 100 * shots)


def test_a_cheaper_prompt_ships_only_if_the_rows_show_that_it_is_as_good():
    chance = np.random.default_rng(0)
    losses = chance.uniform(0.2, 1, 100)
    default = trial(losses)
    noise = chance.normal(0, 0.3, 100)
    worse_but_within_noise = trial(losses + noise - noise.mean() + 0.03, shots=0)
    the_same = trial(losses + 0.001, shots=0)
    assert best_way_of_asking([worse_but_within_noise, default], negligible=0) is default
    assert best_way_of_asking([the_same, default], negligible=0) is the_same


def test_a_method_that_is_clearly_better_replaces_the_default():
    losses = np.random.default_rng(0).uniform(0.2, 1, 100)
    alone = trial(losses / 2, is_blended=False)
    assert best_way_of_asking([trial(losses), alone], negligible=0) is alone


def test_a_large_gain_counts_even_on_few_rows():
    with_llm = trial([0.2] * 18 + [0, 0])
    assert gains_on(with_llm, trial([0.2] * 18 + [2, 0]), negligible=0)
    assert not gains_on(with_llm, trial([0.2] * 18 + [0.2, -0.1]), negligible=0.001)


def test_flags_that_meet_the_presets_repairs(fit_icl, server):
    fit_icl("--data.policy=free", "--data.one_prompt=true", config="icl")
    assert textpare.load("run").prompter.asker.wording.groups == "letters" and server.asked
    assert (
        "leave out --data.grouping"
        in fit_icl("--data.grouping=confused", "--data.order=[food, sport, tech]", ok=False).error
    )
    fit_icl("--data.ask_below=1", "--run=insisted", config="icl")
    assert textpare.load("insisted").predict(["soup"], cascade=False)[0].stage == "llm"
