"""The selectors that ask the LLM, each on a small case that is worked out here."""

import math
import re

import pytest

from tests.in_context.retrieval.pools import query, rows_at_angles, selector
from textpare.data.example import Example
from textpare.in_context.llm.backend import Reply


def yes_with(chance):
    return Reply("yes", [math.log(1 - chance), math.log(chance)])


def texts_of(request):
    return re.findall(r"^Text: (.*)$", request.prompt, re.MULTILINE)


def test_iccl_orders_the_nearest_from_easy_to_hard():
    pool = rows_at_angles(("a", 0, "yes"), ("b", 10, "no"), ("c", 20, "yes"), ("far", 170, "yes"))
    yes = {"a": 0.6, "b": 0.9, "c": 0.8, "far": 0.99}  # so their own labels have 0.6, 0.1, 0.8 and 0.99
    iccl = selector("iccl", lambda request: yes_with(yes[texts_of(request)[0]]))
    assert iccl.select(pool, query("q", 0), 3) == [[2, 0, 1]]


def test_ppl_takes_the_lowest_perplexity_of_the_shortlist():
    pool = rows_at_angles(*((text, angle, "yes") for angle, text in enumerate("abcde")))
    sums_and_lengths = {"a": (-6, 2), "b": (-10, 10), "c": (-4, 1), "d": (-8, 4), "e": (-1, 10)}  # 3, 1, 4, 2 a token

    def script(request):
        total, length = sums_and_lengths[request.answers[0].removesuffix(" yes")]
        return Reply("", [total], completion_tokens=length)

    assert selector({"name": "ppl", "shortlist": 2}, script).select(pool, query("q", 0), 2) == [[1, 3]]


def test_delta_knn_goes_by_the_gain_on_the_querys_neighbours():
    pool = rows_at_angles(("a", 0, "yes"), ("b", 10, "yes"), ("c", 100, "yes"), ("d", 110, "yes"))
    alone = {"a": 0.8, "b": 0.2, "c": 0.5, "d": 0.5}
    helped = {"ab": 0.4, "ac": 0.9, "ad": 0.9, "ba": 0.9, "bc": 0.1, "bd": 0.1}
    helped |= {"ca": 0.8, "cb": 0.8, "cd": 0.6, "da": 0.1, "db": 0.2, "dc": 0.7}
    # On a and b the gains add up to: a 0.2, b 0.1, c 0.6, d -0.7. On c and d: a 0.8, b -0.8, c 0.1, d 0.2.
    spec = {"name": "delta_knn", "neighbours": 2}
    delta = selector(spec, lambda request: yes_with((alone | helped)["".join(texts_of(request))]))
    delta.fit(pool, 2)
    assert delta.select(pool, rows_at_angles(("near a", 5, None), ("near c", 105, None)), 2) == [[2, 0], [0, 3]]


def test_icl_rerank_goes_by_agreement_with_the_caption():
    captions = {b"q": "A red truck.", b"0": "the sea", b"1": "a red car", b"2": "a red thing", b"3": "red truck"}
    labels = ["ship", "car", "truck", "truck"]  # with the labels they share 0 of 4 words, 1 of 3, 2 of 3 and 2 of 2
    pool = rows_at_angles(
        *((Example("", label, image=b"%d" % index), index, None) for index, label in enumerate(labels))
    )
    rerank = selector("icl-rerank", lambda request: Reply(captions[request.images[0]]))
    asked = query(Example("", image=b"q"), 0)
    assert rerank.select(pool, asked, 1) == [[2]]  # the last row is too far for the shortlist of three
    assert rerank.select(pool, asked, 3) == [[3, 2, 1]]


@pytest.mark.parametrize(("name", "calls"), [("ppl", 0), ("iccl", 3), ("delta_knn", 3)])
def test_a_selector_that_needs_log_probabilities_says_so_at_once(name, calls, fit_icl, server):
    assert "log-probabilit" in fit_icl(f"--data.retriever={name}", config="sicl_driven", ok=False).error
    assert len(server.asked) == calls
