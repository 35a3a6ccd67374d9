"""Each selector on a small case that is worked out here, then all of them through the command line."""

import math
import re
import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import textpare
from tests import tiny
from tests.tiny import read_json, read_jsonl
from textpare.data.example import Example
from textpare.in_context.decomposition.asking import Asker
from textpare.in_context.labels.grouping import Ordinal
from textpare.in_context.labels.space import Classes
from textpare.in_context.llm.backend import Reply
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.retrieval.naming import SELECTORS, find_retriever
from textpare.in_context.retrieval.selector import Tools
from textpare.networks.embedder import Embedder
from textpare.retrieval import Rows

ROOT = Classes(("no", "yes"), Ordinal())
FOR_TEXTS = [name for name, kind in SELECTORS.items() if kind.only_for != "images"]


def rows(*items):
    """Rows from (text, angle in degrees, label), with unit vectors at those angles."""
    examples = [item if isinstance(item, Example) else Example(item, label) for item, _, label in items]
    angles = np.radians([angle for _, angle, _ in items])
    return Rows(examples, np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32), examples)


def query(text, angle):
    return rows((text, angle, None))


def selector(spec, script=None, embedder=None, seed=0):
    def answer(requests, on_reply):
        for place, request in enumerate(requests):
            on_reply(place, script(request))

    llm = SimpleNamespace(identity={}, on_server=False, room=lambda _: 1, count=len, answer=answer)
    found = find_retriever(spec)
    found.tools = Tools(Asker(CachedLLM(llm, Counter()), Wording(), ROOT, ["no"]), embedder, seed)
    return found


def yes_with(chance):
    return Reply("yes", [math.log(1 - chance), math.log(chance)])


def texts_of(request):
    return re.findall(r"^Text: (.*)$", request.prompt, re.MULTILINE)


# Three tight groups, whose middle rows are 1, 4 and 7.
GROUPS = rows(*((f"t{angle}", angle, "yes") for angle in (0, 4, 10, 90, 95, 102, 200, 206, 210)))


def test_kate_takes_the_nearest_first():
    assert selector("kate").select(GROUPS, query("q", 99), 4) == [[5, 4, 3, 2]]


def test_cluster_diversity_takes_each_groups_middle_whatever_the_query():
    found = selector("cd").select(GROUPS, rows(("a", 0, None), ("b", 180, None), ("t95", 95, None)), 3)
    assert found[0] == found[1] and sorted(found[0]) == [1, 4, 7]
    assert sorted(found[2]) == [1, 3, 7]  # the middle of 90, 95 and 102 is 95.7, and 90 is next after the query itself


def test_clustering_retrieval_takes_each_groups_nearest():
    assert selector("clustering_retrieval").select(GROUPS, query("q", 70), 3) == [[3, 2, 6]]


def test_random_is_even_seeded_and_independent_of_the_other_queries():
    queries = rows(*((f"q{number}", 0, None) for number in range(900)))
    found = selector("random").select(GROUPS, queries, 2)
    counts = Counter(place for places in found for place in set(places))
    assert len(counts) == 9 and all(abs(count - 200) < 50 for count in counts.values())  # four standard deviations
    assert selector("random").select(GROUPS, queries.take([7]), 2) == [found[7]]
    assert selector("random", seed=1).select(GROUPS, queries, 2) != found


def test_bm25_follows_the_okapi_formula():
    documents = ["cat sat", "cat cat cat dog bird fish tree", "dog", "the cat and the dog", "bird", "cat"]
    words, wanted = [text.split() for text in documents], ["cat", "dog"]

    def okapi(document):
        norm = 1.5 * (0.25 + 0.75 * len(document) / np.mean(list(map(len, words))))
        having = {word: sum(word in one for one in words) for word in wanted}
        idf = {word: math.log(1 + (len(words) - count + 0.5) / (count + 0.5)) for word, count in having.items()}
        return sum(idf[word] * document.count(word) * 2.5 / (document.count(word) + norm) for word in wanted)

    pool, bm25 = rows(*((text, 0, "yes") for text in documents)), selector("bm25")
    assert bm25.select(pool, query("Cat, DOG, zebra", 0), 6) == [sorted(range(6), key=lambda at: -okapi(words[at]))]
    assert bm25.select(pool, rows(("zebra", 0, None), ("...", 0, None)), 2) == [[0, 1], [0, 1]]


def test_iccl_orders_the_nearest_from_easy_to_hard():
    pool = rows(("a", 0, "yes"), ("b", 10, "no"), ("c", 20, "yes"), ("far", 170, "yes"))
    yes = {"a": 0.6, "b": 0.9, "c": 0.8, "far": 0.99}  # so their own labels have 0.6, 0.1, 0.8 and 0.99
    iccl = selector("iccl", lambda request: yes_with(yes[texts_of(request)[0]]))
    assert iccl.select(pool, query("q", 0), 3) == [[2, 0, 1]]


def test_ppl_takes_the_lowest_perplexity_of_the_shortlist():
    pool = rows(*((text, angle, "yes") for angle, text in enumerate("abcde")))
    sums_and_lengths = {"a": (-6, 2), "b": (-10, 10), "c": (-4, 1), "d": (-8, 4), "e": (-1, 10)}  # 3, 1, 4, 2 a token

    def script(request):
        total, length = sums_and_lengths[request.answers[0].removesuffix(" yes")]
        return Reply("", [total], completion_tokens=length)

    assert selector({"name": "ppl", "shortlist": 2}, script).select(pool, query("q", 0), 2) == [[1, 3]]


def test_delta_knn_goes_by_the_gain_on_the_querys_neighbours():
    pool = rows(("a", 0, "yes"), ("b", 10, "yes"), ("c", 100, "yes"), ("d", 110, "yes"))
    alone = {"a": 0.8, "b": 0.2, "c": 0.5, "d": 0.5}
    helped = {"ab": 0.4, "ac": 0.9, "ad": 0.9, "ba": 0.9, "bc": 0.1, "bd": 0.1}
    helped |= {"ca": 0.8, "cb": 0.8, "cd": 0.6, "da": 0.1, "db": 0.2, "dc": 0.7}
    # On a and b the gains add up to: a 0.2, b 0.1, c 0.6, d -0.7. On c and d: a 0.8, b -0.8, c 0.1, d 0.2.
    spec = {"name": "delta_knn", "neighbours": 2}
    delta = selector(spec, lambda request: yes_with((alone | helped)["".join(texts_of(request))]))
    delta.fit(pool, 2)
    assert delta.select(pool, rows(("near a", 5, None), ("near c", 105, None)), 2) == [[2, 0], [0, 3]]


def test_icl_rerank_goes_by_agreement_with_the_caption():
    captions = {b"q": "A red truck.", b"0": "the sea", b"1": "a red car", b"2": "a red thing", b"3": "red truck"}
    labels = ["ship", "car", "truck", "truck"]  # with the labels they share 0 of 4 words, 1 of 3, 2 of 3 and 2 of 2
    pool = rows(*((Example("", label, image=b"%d" % at), at, None) for at, label in enumerate(labels)))
    rerank = selector("icl-rerank", lambda request: Reply(captions[request.images[0]]))
    asked = query(Example("", image=b"q"), 0)
    assert rerank.select(pool, asked, 1) == [[2]]  # the last row is too far for the shortlist of three
    assert rerank.select(pool, asked, 3) == [[3, 2, 1]]


def test_ttf_learns_to_go_by_the_word_that_decides_the_label(backbone, monkeypatch):
    monkeypatch.setattr("textpare.in_context.retrieval.tuned._NARROW_RATE", 0.03)  # the weights are random
    fillers = [" ".join([word] * 6) for word in tiny.FILLER]
    marked = [
        Example(f"{filler} {word}", label) for filler in fillers for word, label in (("soup", "no"), ("goal", "yes"))
    ]
    embedder = Embedder(str(backbone))
    pool = Rows(marked, embedder.embed(marked), marked)

    def same_label(chosen):
        return np.mean([marked[places[0]].label == row.label for row, places in zip(marked, chosen, strict=True)])

    assert same_label(pool.nearest(pool, 1)) == 0  # untuned, the nearest is the row with the same filler
    ttf = selector({"name": "ttf", "epochs": 40}, embedder=embedder)
    ttf.fit(pool, 1)
    assert same_label(ttf.select(pool, pool, 1)) > 0.9
    assert embedder.embed(marked) == pytest.approx(pool.vectors)


@pytest.fixture
def fit_local(cli, backbone, llms):
    train = tiny.write_csv("few.csv", tiny.topic_rows(30, filler=2))
    flags = [
        *tiny.fit_flags(backbone, train),
        f"--data.llm={llms['t5']}",
        f"--data.embedder={backbone}",
        "--data.shots=2",
    ]
    return lambda *more: cli("fit", "--config=icl", *flags, "--run=run", *more)


@pytest.mark.parametrize(
    ("name", "policy"), list(zip(FOR_TEXTS, ["flat", "free", "auto", "driven", "free"] * 2, strict=False))
)
def test_a_selector_fits_within_its_plan_and_its_saved_model_selects_the_same(name, policy, fit_local, cli):
    named = "{name: delta_knn, candidates: 3, rows: 4}" if name == "delta_knn" else name
    flags = [f"--data.retriever={named}", f"--data.policy={policy}"]
    flags += ["--data.selection_calls=60", "--data.answering=generate" if policy == "flat" else "--data.max_texts=4"]
    plan = fit_local(*flags, "--dry_run").out
    assert not Path("cache/responses.sqlite").exists()
    assert ("Selecting demonstrations" in plan) == (name in ("delta_knn", "iccl", "ppl"))
    fit_local(*flags)
    if policy != "flat":  # where bad replies are asked again
        assert read_json("run/resources.json")["llm"]["calls"] <= int(re.search(r"Total.*most (\d+)", plan).group(1))
    cli("test", "--run=run")
    assert read_json("run/evals/test-1/resources.json")["llm"]["calls"] == 0  # so every prompt is the same
    assert read_jsonl("run/evals/test-1/predictions.jsonl") == read_jsonl("run/predictions.jsonl")


def test_a_selector_that_learns_never_sees_the_rows_that_methods_are_tried_on(fit_local, monkeypatch):
    seen = []
    monkeypatch.setattr(SELECTORS["kate"], "learns", True)
    monkeypatch.setattr(SELECTORS["kate"], "fit", lambda self, rows, shots: seen.extend(rows.places))

    def select(self, pool, queries, shots):
        assert seen and not set(queries.places) & set(seen)
        return pool.nearest(queries, shots)

    monkeypatch.setattr(SELECTORS["kate"], "select", select)
    fit_local("--data.test_share=0")
    assert read_json("run/metrics.json")["val/rows"] == 6 == 30 - len(seen)


@pytest.mark.parametrize(("name", "calls"), [("ppl", 0), ("iccl", 3), ("delta_knn", 3)])
def test_a_selector_that_needs_log_probabilities_says_so_at_once(name, calls, fit_icl, server):
    assert "log-probabilit" in fit_icl(f"--data.retriever={name}", config="sicl_driven", ok=False).error
    assert len(server.asked) == calls


class Longest:
    def __init__(self, reverse=True, broken=False):
        self.reverse, self.broken = reverse, broken

    def select(self, pool, queries, shots):
        assert all(row.label is None for row in queries.examples)
        order = sorted(range(len(pool)), key=lambda at: len(pool.examples[at].text), reverse=self.reverse)
        return [[len(pool)] if self.broken else order] * len(queries)


def test_a_users_class_plugs_in_and_a_model_never_names_it(fit_icl, server, cli):
    path = "tests.test_selectors.Longest"
    Path("own.yaml").write_text(
        f"data: {{init_args: {{retriever: {{class_path: {path}, init_args: {{reverse: false}}}}}}}}"
    )
    fit_icl("--config=own.yaml", "--data.shots=1")
    assert len({re.search("Text: (.*)", asked.prompt).group(1) for asked in server.asked}) == 1
    assert "Longest" not in Path("run/model/in_context.json").read_text()
    assert textpare.load("run").predict(["a robot"])[0].prediction == "tech"
    shortest = server.asked[-1].prompt
    shutil.rmtree("cache")
    assert "--retriever" in cli("test", "--run=run", ok=False).error
    cli("test", "--run=run", f"--retriever={path}")
    textpare.load("run", retriever=Longest()).predict(["a robot"])
    assert len(server.asked[-1].prompt) > len(shortest)
    broken = f"--data.retriever={{class_path: {path}, init_args: {{broken: true}}}}"
    assert "places in the pool" in fit_icl(broken, "--run=other", ok=False).error


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ("icl_rerank", "is for images"),
        ("no.such.Class", "PYTHONPATH"),
        ("os.getcwd", "no class with a method"),
        ("{name: ppl, short: 2}", "options of ppl: shortlist"),
        ("{name: ttf, epochs: 0}", "1 or more"),
        ("{class_path: no.such.Class}", "No module named"),
    ],
)
def test_a_wrong_retriever_is_explained(named, message, fit_icl):
    assert message in fit_icl(f"--data.retriever={named}", "--data.shots=1", ok=False).error
