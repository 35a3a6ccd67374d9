"""`--min_recall`, in Python, `predict` and `serve`."""

import numpy as np
import pytest

import textpare
from tests import released, tiny
from tests.served import in_thread
from textpare.cascade.recall import RecallEvidence

FRESH = tiny.rare_rows(3000, seed=1)
TEXTS = [row["text"] for row in FRESH]
IS_SPAM = np.array([row["label"] == "spam" for row in FRESH])


def is_answered_spam(model, **options):
    return model.predict_columns(TEXTS, **options)["prediction"] == "spam"


@pytest.mark.parametrize("recall", [0.8, 0.9, 0.95])
def test_the_recall_holds_on_fresh_rows_without_giving_every_row_the_label(rare_run, recall):
    model = textpare.load(rare_run)
    is_given = is_answered_spam(model, min_recall={"spam": recall})
    assert is_given[IS_SPAM].mean() >= recall > is_answered_spam(model)[IS_SPAM].mean()
    assert is_given.mean() < 0.85


def test_every_way_of_asking_gives_the_same_answers(rare_run, cli):
    model = textpare.load(rare_run)
    texts = TEXTS[:100]
    predictions = model.predict(texts, min_recall={"spam": 0.9})
    answers = [prediction.prediction for prediction in predictions]
    assert all(prediction.confidence == prediction.probabilities[prediction.prediction] for prediction in predictions)
    assert model.predict_columns(texts, min_recall={"SPAM": 0.9})["prediction"].tolist() == answers

    tiny.write_csv("new.csv", [{"text": text} for text in texts])
    cli("predict", f"--run={rare_run}", "--input=new.csv", "--output=out.csv", "--min_recall", "spam=0.9")
    assert [row["prediction"] for row in tiny.read_csv("out.csv")] == answers
    with in_thread(rare_run) as served:
        assert [row["prediction"] for row in served.predict(texts, min_recall={"spam": 0.9})] == answers
        assert [row["prediction"] for row in served.predict(texts)] != answers
        status, body = served.send("/predict", {"texts": texts, "min_recall": {"spam": 0.999}})
    assert status == 422 and body["detail"].startswith("min_recall: A recall of 99.9%")


def test_the_cascade_spares_no_row_the_stage_that_the_promise_rests_on(fit, cli):
    rows = tiny.write_csv("mail.csv", tiny.rare_rows(1000, rare_share=0.5))
    fit(f"--data.train={rows}", "--data.validation_share=0.4", "--data.cascade_loss=0.01", "--data.stop_early=false")
    cli("export", "--run=run", "--output=export")
    for model in map(textpare.load, ("run", "export")):
        assert "linear" in model.predict_columns(TEXTS[:100], show_stage=True)["stage"]
        answers = model.predict_columns(TEXTS[:1500], min_recall={"spam": 0.9}, show_stage=True)
        assert set(answers["stage"]) == {"network"}
        assert np.mean(answers["prediction"][IS_SPAM[:1500]] == "spam") >= 0.9


def test_the_last_stage_with_enough_rows_of_the_label_is_read():
    def evidence(linear_rows, network_rows):
        stages = np.repeat([0, 1], [linear_rows, network_rows])
        return RecallEvidence(stages, np.zeros(len(stages), int), np.linspace(0.1, 0.9, len(stages)))

    assert evidence(1000, 150).rule(0, 0.9).stage_index == 1
    assert evidence(1000, 40).rule(0, 0.9).stage_index == 0
    assert evidence(1000, 150).rule(0, 0.99).stage_index == 0
    assert evidence(30, 30).rule(0, 0.9) is None


def test_tags_are_added_to_the_others(fit):
    fit("--config=fast", "--data.train", tiny.write_jsonl("tags.jsonl", tiny.tag_rows(300)))
    model = textpare.load("run")
    model.recall_evidence.probabilities[:] = 0  # so that every row needs the tag
    (prediction,) = model.predict(["a goal for the team"], min_recall={"food": 0.9, "tech": 0.8})
    assert prediction.prediction == ["food", "sport", "tech"] and prediction.confidence < 0.1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--min_recall=spam=0.99"], "would take 368 held-out rows of it, and the fit had 135. Label more, or ask for"),
        (["--min_recall=spma=0.9"], "'spma' is not one of the labels"),
        (["--min_recall=spam"], "takes a label and a number from 0 to 1"),
        (["--min_recall=spam=90"], "takes a label and a number from 0 to 1"),
        (["--min_recall=spam=1"], "above 0 and below 1"),
        (["--min_recall=spam=0.9", "--min_recall=ham=0.9"], "takes only one"),
        (["--min_recall=spam=0.9", "--min_confidence=0.8"], "does not go with"),
    ],
)
def test_what_cannot_be_promised_is_refused_before_any_output(rare_run, cli, topics, tmp_path, flags, message):
    assert (
        message in cli("predict", f"--run={rare_run}", f"--input={topics}", "--output=out.csv", *flags, ok=False).error
    )
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(("kind", "message"), [("classifier", "cannot promise"), ("pair_scores", "classes and tags")])
def test_a_model_without_the_evidence_says_so(kind, message):
    with pytest.raises(textpare.TextpareError, match=message):
        textpare.load(released.FIXTURES / "format_2" / kind).predict(["a"], min_recall={"food": 0.9})
