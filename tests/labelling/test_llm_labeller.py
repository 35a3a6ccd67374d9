from pathlib import Path

import pytest

from tests import tiny
from tests.labelling.piles import Tab, opened, pile_of, serving
from tests.scripted import Failure, truthful
from textpare.labelling.session import Session

ROWS = [{"text": row["text"]} for row in tiny.topic_rows(200, filler=4)]


@pytest.fixture
def label(cli, backbone, server):
    tiny.write_csv("pile.csv", ROWS)
    flags = ["--input=pile.csv", "--output=labels.csv", "--labels=[food, sport, tech]", f"--backbone={backbone}"]
    llm = ["--llm=scripted", f"--base_url={server.url}"]
    return lambda *more, ok=True: cli("label", *flags, *llm, *more, ok=ok)


def test_the_llm_labels_up_to_the_cap_and_a_score_on_its_rows_is_agreement(label, server, cli, backbone):
    assert "about 60 LLM calls" in label("--max_calls=60", "--dry_run").out
    assert not server.asked and not list(Path().glob("*labels*"))

    result = label("--max_calls=60", "--descriptions={food: Meals.}", "--instruction=Sort the note.")
    rows = tiny.read_csv("labels.csv")
    assert len(server.asked) == len(rows) == 60 and "Meals." in server.asked[0].prompt
    assert server.asked[0].prompt.startswith("Sort the note.")
    assert all((row["label"], row["labelled_by"]) == (tiny.topic_of(row["text"]), "llm") for row in rows)
    assert "Agreement with the LLM" in result.out and "ccuracy" not in result.out

    label("--max_calls=60")
    label("--max_calls=65")
    assert len(server.asked) == len(tiny.read_csv("labels.csv")) == 65

    command = result.out.splitlines()[-1].split()[2:]
    fit = cli(*command, "--config=fast", "--trainer.logger=false", "--run=run")
    metrics = tiny.read_json("run/metrics.json")
    assert "model-labelled" in fit.out and "ccuracy" not in fit.out + Path("run/model/README.md").read_text()
    assert metrics["val/rows"] == 13 and "val/agreement" in metrics
    assert not [key for key in metrics if "accuracy" in key or key.startswith("accept/")]


def test_replies_are_cached(label, server):
    label("--max_calls=10")
    Path("labels.csv").unlink()
    assert "10 cache hits" in label("--max_calls=10").out and len(server.asked) == 10


def test_a_person_starts_with_the_disagreements_and_labels_the_random_rows_blind(label, server):
    def sometimes_wrong(asked):
        return "tech" if len(asked.text) % 7 == 0 else truthful(asked)

    server.script = sometimes_wrong
    assert "opens the page on those first" in label("--max_calls=75").out
    rows = tiny.read_csv("labels.csv")
    disputed = [row["text"] for row in rows if row["suggestion"] not in ("", row["label"])]
    wrong = {row["text"] for row in rows if row["label"] != tiny.topic_of(row["text"])}
    assert len(wrong & set(disputed)) >= 2

    with opened(pile_of(ROWS)) as file, serving(Session(file)) as served:
        first, second, third = Tab(served).label_truly(3)
    assert [first["texts"][0], second["texts"][0]] == disputed[:2] and first["answer"]["by"] == "llm"
    assert third["texts"][0] == next(row["text"] for row in rows if row["chosen_by"] == "random")
    assert third["answer"] is third["guess"] is None
    assert [row["labelled_by"] for row in tiny.read_csv("labels.csv")].count("person") == 3


def test_bad_replies_give_no_label_and_never_pass_the_cap(label, server):
    server.script = lambda asked: "hmm" if len(asked.text) % 4 == 0 else truthful(asked)
    result = label("--max_calls=30")
    rows = tiny.read_csv("labels.csv")
    assert len(server.asked) == 30 and "no usable answer" in result.err
    assert {row["text"] for row in rows} == {asked.text for asked in server.asked if len(asked.text) % 4}


def test_a_failing_server_stops_the_command_and_keeps_the_earlier_answers(label, server):
    label("--max_calls=5")
    server.script = lambda asked: Failure(500)
    assert "http_500" in label("--max_calls=12", ok=False).error
    assert len(tiny.read_csv("labels.csv")) == 5


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "needs --max_calls"),
        (["--max_calls=5", "--task=multi_label"], "An LLM labels classes"),
        (["--max_calls=5", "--labels=[one]"], "two or more labels"),
        (["--max_calls=5", "--port=0"], "no page"),
        (["--max_calls=5", "--descriptions={fod: Meals.}"], "Did you mean 'food'"),
    ],
)
def test_mistakes_get_one_message_and_cost_no_call(label, server, flags, words):
    assert words in label(*flags, ok=False).error and not server.asked
