import threading
from dataclasses import replace

import pytest

from tests import tiny
from tests.labelling.piles import (
    Tab,
    after_a_crash,
    labelling,
    opened,
    pile_of,
    serving,
    shown,
    unlabelled,
    without_a_model,
)
from tests.served import until
from textpare.errors import TextpareError
from textpare.labelling.answers import Answer
from textpare.labelling.journal import Change
from textpare.labelling.learner import Learner
from textpare.labelling.plan import Verdict
from textpare.labelling.session import Session

JSON = {"Content-Type": "application/json"}


def test_the_page_never_waits_for_the_model_and_then_mixes_chosen_and_random_rows(backbone):
    may_learn = threading.Event()
    learner = Learner(str(backbone))

    def held_up(lesson):
        may_learn.wait()
        return learner.plan(lesson)

    with labelling(unlabelled(200), held_up) as (session, served):
        tab = Tab(served)
        assert {(card["chosen_by"], card["guess"]) for card in tab.label_truly(10)} == {("random", None)}
        may_learn.set()
        until(lambda: tab.ok("status")["status"]["curve"])
        cards = tab.label_truly(25)
        until(lambda: len(session.plan.verdicts) == 35)
        cards += tab.label_truly(25)
        assert sum(card["chosen_by"] == "random" for card in cards) == 2  # which makes 12 of the 60
        assert all(bool(card["guess"]) == (card["chosen_by"] != "random") for card in cards)
        until(lambda: len(tiny.read_csv("labels.csv")) == 60 if session.file.path.exists() else False)


def test_a_model_that_fails_is_reported_and_labelling_goes_on():
    def broken(lesson):
        raise TextpareError("No such backbone.")

    with labelling(unlabelled(20), broken) as (_, served):
        (problem,) = until(lambda: Tab(served).ok("status")["status"]["problems"])
        assert "No such backbone." in problem and len(Tab(served).label_truly(3)) == 3


def test_two_tabs_get_different_rows_and_never_overwrite_each_other():
    with without_a_model(unlabelled(20)) as (file, served):
        first = Tab(served, "first")
        second = Tab(served, "second")
        card = first.card()
        assert second.card()["key"] != card["key"] == first.card()["key"]

        stale = second.ok("pick", key=card["key"])["card"]
        first.answer(card, "food")
        assert "problem" not in first.answer(card, "food")[1]  # a repeat, as after a lost reply
        assert "Another tab" in second.answer(stale, "tech")[1]["problem"]
        assert after_a_crash(file.pile).answers[card["key"]].label == "food"

        second.answer(second.ok("pick", key=card["key"])["card"], "sport")
        assert "Another tab" in first.post("undo")[1]["problem"]
        answer = after_a_crash(file.pile).answers[card["key"]]
        assert (answer.label, answer.chosen_by) == ("sport", "random")


def test_undo_goes_back_through_skips_answers_and_renamings():
    with without_a_model(unlabelled(20)) as (file, served):
        tab = Tab(served)
        answered = tab.card()
        skipped = tab.answer(answered, "food")[1]["card"]
        tab.ok("skip", **shown(skipped))
        assert after_a_crash(file.pile).skipped == {skipped["key"]}
        tab.ok("rename_label", name="food", new_name="meals")
        assert [tab.ok("undo")["card"] for _ in range(2)] == [skipped, answered]
        found = after_a_crash(file.pile)
        assert not found.answers and not found.skipped
        assert "nothing to undo" in tab.post("undo")[1]["problem"]


def test_the_review_lists_the_doubted_answers_first_and_hides_the_guess_on_random_rows():
    with opened(pile_of(unlabelled(20))) as file:
        keys = file.pile.order[:4]
        marks = ["unsure", "random", "unsure", "unsure"]
        file.commit(Change({key: Answer("food", mark, "person") for key, mark in zip(keys, marks, strict=True)}))
        session = Session(file)
        verdicts = [Verdict("tech", 0.4), Verdict("tech", 0.9), Verdict("sport", 0.6), Verdict("food", 0.01)]
        session.plan = replace(session.plan, verdicts=dict(zip(keys, verdicts, strict=True)))
        with serving(session) as served:
            rows = Tab(served).ok("review")["rows"]
    expected = [(keys[1], None), (keys[2], "sport"), (keys[0], "tech"), (keys[3], None)]
    assert [(row["key"], row["suggestion"]) for row in rows] == expected


def test_wrong_labels_are_refused():
    with without_a_model(unlabelled(20)) as (file, served):
        tab = Tab(served)
        tab.answer(tab.card(), "food")
        replies = [
            tab.answer(tab.card(), "travel"),
            tab.answer(tab.card(), ["food"]),
            tab.post("add_label", name=" FOOD "),
            tab.post("add_label", name="a\x1b[2J"),
            tab.post("add_label", name=" "),
            tab.post("rename_label", name="sport", new_name="Food"),
            tab.post("remove_label", name="food"),
            tab.post("answer", key=3),
        ]
        assert all(status == 422 and reply["problem"] for status, reply in replies)
        assert file.labels == ["food", "sport", "tech"] and len(file.answers) == 1


def test_near_copies_of_answered_rows_are_not_offered_and_the_pile_ends():
    texts = [row["text"] for row in unlabelled(4)]
    with without_a_model([{"text": prefix + text} for text in texts for prefix in ("", "re: ")]) as (_, served):
        tab = Tab(served)
        assert sorted(card["texts"][0].removeprefix("re: ") for card in tab.label_truly(4)) == sorted(texts)
        assert tab.card() is None and tab.ok("search", query="e")["total"] == 0


def test_other_sites_can_neither_read_nor_post():
    with without_a_model(unlabelled(5)) as (_, served):
        body = {"tab": "a"}
        assert served.send("/api/current", body, **JSON, Origin=f"http://127.0.0.1:{served.port}")[0] == 200
        assert served.send("/api/current", body, **JSON, Origin="http://other.example")[0] == 403
        assert served.send("/api/current", body, **JSON, Origin="null")[0] == 403
        assert served.send("/api/current", body, **JSON, Host="other.example")[0] == 403
        assert served.send("/api/current", body, **{"Content-Type": "text/plain"})[0] == 415
        assert served.send("/api/current")[0] == 405
        connection = served.connect()
        connection.request("GET", "/")
        with connection.getresponse() as response:
            assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
            assert "Access-Control-Allow-Origin" not in response.headers
        connection.close()


@pytest.mark.parametrize(("authorization", "status"), [("", 401), ("Bearer wrong", 401), ("Bearer secret", 200)])
def test_a_token_guards_all_data(authorization, status):
    with without_a_model(unlabelled(5), token="secret") as (_, served):
        headers = JSON | {"Authorization": authorization, "Host": "workstation"}
        assert served.send("/api/current", {"tab": "a"}, **headers)[0] == status
