import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
import yaml

from tests import tiny
from textpare.reporting import answers
from textpare.reporting.comparison import Comparison, pareto_front
from textpare.reporting.runs import Run


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def variant(trained):
    """A copy of a real run, with other settings and figures."""

    def make(recipe, seed, score, seconds, backbone="org/small", cached=0.0):
        folder = Path(f"runs/{recipe}-{seed}-{Path(backbone).name}")
        shutil.copytree(trained, folder, ignore=shutil.ignore_patterns("model", "checkpoints"))
        config = yaml.safe_load((folder / "config.yaml").read_text()) | {"seed_everything": seed}
        config["data"]["init_args"]["recipe"], config["model"]["init_args"]["backbone"] = recipe, backbone
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        figures = {"test/macro_f1": score, "data/bytes": 2**22, "data/pared_bytes": 2**20}
        metrics = tiny.read_json(folder / "metrics.json") | figures | {"data/cached_extraction_s": cached}
        (folder / "metrics.json").write_text(json.dumps(metrics))
        phases = {"extraction": {"seconds": 1}, "training": {"seconds": seconds}, "test": {"seconds": seconds / 10}}
        (folder / "resources.json").write_text(json.dumps({"peak_rss_mb": 10 * seconds, "phases": phases}))
        return Run.read(folder)

    return make


def test_medians_spreads_and_changes_from_full_length(cli, variant):
    for seed, (minimized, full) in enumerate([(0.80, 0.90), (0.82, 0.90), (0.90, 0.93)]):
        variant("nouns:5", seed, minimized, 10 + 10 * seed, cached=7)
        variant("full", seed, full, 80)
    variant("nouns:5", 0, 0.5, 10, "org/large")
    printed = cli("report", "runs", "--output=report.html").out
    assert re.search(r"nouns:5 +small +3 +9 +0.8200 ±0.0529 \(-0.0800\) .* 20.0 ±10.0 \(-75%\)", printed)
    full, minimized, large = tiny.read_csv("report.csv")
    wanted = {"score": 0.82, "score_change": -0.08, "memory_mb_change": -0.75, "total_s": 30, "data_mb_change": -0.75}
    assert {name: float(minimized[name]) for name in wanted} == pytest.approx(wanted)
    assert (full["data.recipe"], full["data_mb"], large["score_change"], large["score_sd"]) == ("full", "4.0", "", "")
    page = Page("report.html")
    assert re.search(r"nouns:5\s*0.5000\s*0.8200\s*0.6600", page.text)  # by backbone, with the mean
    for title in ("Pareto front", "end to end", "Memory over time", "Confusion matrix", "Calibration"):
        assert title in page.text
    assert "mark" in page.tags and all(address.startswith("#") for address in page.addresses)
    assert "already there" in cli("report", "runs", "--output=report.html", ok=False).error
    cli("report", "runs", "--output=report.html", "--overwrite", "--no_texts")
    assert "mark" not in Page("report.html").tags


def test_only_other_seeds_on_the_same_data_are_one_row(variant):
    runs = [variant("head", seed, 0.5, 1) for seed in range(3)]
    groups = Comparison([*runs[:2], replace(runs[1]), replace(runs[2], source="changed")]).groups
    assert sorted(len(group.runs) for group in groups) == [1, 2]


def test_the_pareto_front(variant):
    figures = {"first": (0.7, 10), "last": (0.6, 20), "head": (0.8, 30), "second": (0.8, 40), "full": (0.9, 90)}
    groups = Comparison([variant(recipe, 0, *pair) for recipe, pair in figures.items()]).groups
    assert [group.name for group in pareto_front(groups, "total_s")] == ["first", "head", "full"]


def test_texts_labels_and_settings_stay_text(cli, fit, variant):
    labels = ("<script>a()</script>", "=1+1 $x^$", "{{ 7*7 }}")
    rows = [row | {"text": f"<video src=x> &lt;script&gt; {row['text']}"} for row in tiny.topic_rows(60, labels)]
    fit(f"--data.train={tiny.write_csv('odd.csv', rows)}")
    variant("=<iframe>$^$", 0, 0.5, 1)
    cli("report", "run", "runs", "--output=report.html")
    page = Page("report.html")
    assert not {"script", "video", "iframe"} & set(page.tags)
    assert all(text in page.text for text in (*labels, "<video src=x>", "=<iframe>$^$"))
    assert ",'=<iframe>" in Path("report.csv").read_text()


def test_an_in_context_run_shows_its_tree_steps_and_tokens(cli, fit_icl, trained):
    fit_icl()
    printed = cli("report", "run", trained, "--output=report.html").out
    traces = [row["trace"] for row in tiny.read_jsonl("run/predictions.jsonl")]
    tokens = sum(step["prompt_tokens"] + step["completion_tokens"] for trace in traces for step in trace)
    (row,) = (row for row in tiny.read_csv("report.csv") if row["data.llm"])
    assert float(row["tokens_per_row"]) == pytest.approx(tokens / 9) and "tokens a row" in printed
    text = Page("report.html").text
    assert re.search(r"1\s*which part\s*9\s*9\s*1.0000", text) and "6 sent here, 6 rightly" in text


def test_a_steps_accuracy_counts_the_rows_that_could_still_be_right():
    def row(label, part, answer):
        cost = {"prompt_tokens": 10, "completion_tokens": 1}
        return {"label": label, "trace": [cost | {"answer": "part", "narrowed_to": part}, cost | {"answer": answer}]}

    rows = [row(label, {"labels": ["a", "b"]}, "a") for label in "aabc"]
    assert [line[2:5] for line in answers.steps(rows).rows] == [[4, 4, 0.75], [4, 3, pytest.approx(2 / 3)]]
    part = answers.label_tree(rows).children["part"]
    assert (part.rows, part.right, part.children["a"].right) == (4, 3, 2)
    rows = [row(score, {"low": 0, "high": 2.5, "closed": False}, 1.0) for score in (0.0, 2.0, 2.5)]
    assert [line[3:6] for line in answers.steps(rows).rows] == [[3, pytest.approx(2 / 3), None], [2, None, 1.0]]


def test_confusions_and_calibration_by_hand():
    outcomes = [("a", "a", 1.0), ("a", "b", 0.9), ("b", "b", 0.55), ("b", "b", None)]
    rows = [dict(zip(("label", "prediction", "confidence"), one, strict=True)) for one in outcomes]
    assert answers.confusions(rows) == (["a", "b"], [[1, 1], [0, 2]])
    assert answers.calibration(rows) == [(0.55, 1, 1), (0.95, 0.5, 2)]
    labels, counts = answers.confusions([{"label": str(n), "prediction": str(n or 99)} for n in range(100)])
    assert (len(labels), sum(map(sum, counts)), counts[labels.index("0")][labels.index("99")]) == (31, 100, 1)


def test_kept_words_are_marked_where_their_run_stands():
    pieces = answers.marked("The bank fell. A river<br />bank is wet, they say.", "river bank is fell")
    assert pieces == [
        ("The bank ", False),
        ("fell", True),
        (". A ", False),
        ("river bank is", True),
        (" wet, they say.", False),
    ]


def test_what_is_no_run_is_refused(cli, variant):
    Path("empty").mkdir()
    assert "no finished run" in cli("report", "empty", ok=False).error
    assert "no folder" in cli("report", "missing", ok=False).error
    (variant("head", 0, 0.5, 1).folder / "metrics.json").write_text("{")
    assert "head-0-small is damaged" in cli("report", "runs", ok=False).error
