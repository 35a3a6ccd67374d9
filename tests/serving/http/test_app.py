"""The HTTP routes and their limits, over real connections."""

import base64
import json
import re
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

import textpare
from tests import tiny
from tests.scripted import Failure, truthful
from tests.served import in_thread, until
from tests.tiny import pair_rows, read_jsonl, write_jsonl
from textpare.classifier.model import MinimizedClassifier
from textpare.serving.http import app, batcher

TEXTS = ["soup", "", None, "The coach. Then a goal!", "a new chip " * 90, "足球 \x00 [SEP]", "half \ud83d bread"]
EVERYTHING = dict.fromkeys(("explain", "show_stage", "show_text", "probabilities", "trace"), True)


def assert_as_predict(served, cli, run, rows, inputs=None, **options):
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    cli("predict", "--run", run, "--input", write_jsonl("in.jsonl", rows), "--output=out.jsonl", "--overwrite", *flags)
    for answer, wanted in zip(served.predict(inputs or rows, **options), read_jsonl("out.jsonl"), strict=True):
        assert list(answer) == [name for name in wanted if name not in rows[0]]
        for name, value in answer.items():
            is_number = isinstance(value, float) or name == "probabilities"
            assert value == (pytest.approx(wanted[name], abs=1e-5) if is_number else wanted[name])


@pytest.fixture(scope="module")
def served(exported):
    with in_thread(exported, max_bytes=50_000, max_texts=20) as running:
        yield running


@pytest.mark.parametrize("options", [{}, EVERYTHING, {"cascade": False, "min_confidence": 0.9}])
def test_answers_are_predicts(served, exported, cli, options):
    assert_as_predict(served, cli, exported, [{"id": 1, "text": text} for text in TEXTS], TEXTS, **options)
    assert served.predict([]) == []


@pytest.mark.parametrize(
    "rows", [tiny.tag_rows(60), tiny.score_rows(60), pair_rows(60)], ids=["tags", "scores", "pairs"]
)
def test_each_task_is_served(rows, fit, cli):
    fit("--config=fast", f"--data.train={write_jsonl('rows.jsonl', rows)}")
    with in_thread("run") as served:
        assert_as_predict(served, cli, "run", rows[:5])
        if "text_pair" in rows[0]:
            assert served.predict([[row["text"], row["text_pair"]] for row in rows[:5]]) == served.predict(rows[:5])
            for wrong in ("ab", ["a"], ["a", "b", "c"], ["a", 2], {"text": "a"}):
                assert served.send("/predict", {"texts": [wrong]})[1]["detail"].startswith("texts[0]: must be a list")
            assert served.send("/predict", {"texts": [], "explain": True})[1]["detail"].startswith("explain: ")


def test_rows_that_are_out_of_scope(fit, cli):
    fit("--config=fast", f"--data.train={tiny.write_csv('more.csv', tiny.topic_rows(300))}")
    rows = [{"text": text} for text in (tiny.topic_rows(1)[0]["text"], "zzz qqq")]
    with in_thread("run") as served:
        assert_as_predict(served, cli, "run", rows, out_of_scope=True)
        assert served.predict(rows, out_of_scope=True)[1]["status"] == "out_of_scope"


@pytest.mark.parametrize("flags", [[], ["--data.task=generation", "--data.policy=flat"]])
def test_an_llm_is_served_and_its_outage_passes(flags, fit_icl, server, cli):
    server.script = script = (lambda asked: "some soup") if flags else truthful
    fit_icl(*flags)
    with in_thread("run") as served:
        assert_as_predict(served, cli, "run", [{"text": "soup"}, {"text": "a goal"}], trace=True)
        status, body = served.send("/predict", {"texts": ["soup"], "min_confidence": 0.5})
        assert status == 422 and body["detail"].startswith("min_confidence: ")
        server.script = lambda asked: Failure(401, "Wrong key")
        status, body = served.send("/predict", {"texts": ["bread"]})
        assert status == 503 and "Wrong key" in body["detail"]
        server.script = script
        assert served.predict(["bread"])[0]["status"] == "ok"


def test_an_image_comes_as_base64_and_never_as_a_path(fit_images):
    fit_images()
    file = next(Path("squares/red").iterdir())
    encoded = base64.b64encode(file.read_bytes()).decode()
    with in_thread("run") as served:
        answers = served.predict([encoded, f"data:image/png;base64,{encoded}", base64.b64encode(bytes(file)).decode()])
        assert [answer["status"] for answer in answers] == ["ok", "ok", "bad_image"] and answers[0][
            "prediction"
        ] == "red"
        for path in (str(file), {"path": str(file)}):
            assert served.send("/predict", {"texts": [path]})[0] == 422


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        (b"", 400, "body"),
        (b'{"texts": ["a"', 400, "body"),
        (b'{"texts": ["\xff"]}', 400, "body"),
        (b"[" * 40_000, 400, "body"),
        (["soup"], 422, "body"),
        ({}, 422, "texts"),
        ({"text": "soup"}, 422, "texts"),
        ({"texts": "soup"}, 422, "texts"),
        ({"texts": ["soup", 3]}, 422, "texts[1]"),
        ({"texts": [["a", "b"]]}, 422, "texts[0]"),
        ({"texts": [{"body": "soup"}]}, 422, "texts[0]"),
        ({"texts": [{"text": {"a": 1}}]}, 422, "texts[0]"),
        (b'{"texts": [{"text": ' + b"[" * 700 + b"]" * 700 + b"}]}", 422, "texts[0]"),
        ({"texts": [], "min_confidence": 2}, 422, "min_confidence"),
        ({"texts": [], "min_confidence": float("nan")}, 422, "min_confidence"),
        ({"texts": [], "cascade": "no"}, 422, "cascade"),
        ({"texts": [], "out_of_scope": True}, 422, "out_of_scope"),
        ({"texts": [], "explian": True}, 422, "explian"),
        ({"texts": [], "\ud83d": True}, 422, "body"),
        ({"texts": ["a"] * 21}, 413, "texts"),
        ({"texts": ["a" * 5_000_000]}, 413, "body"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_request_is_told_which_field(served, body, status, field):
    actual_status, problem = served.send("/predict", body)
    assert (actual_status, problem["detail"].partition(": ")[0]) == (status, field)
    assert served.predict(["soup"])[0]["prediction"] == "food"


@pytest.mark.parametrize(
    ("header", "start"),
    [(("Content-Length", 10**12), b""), (("Transfer-Encoding", "chunked"), b"fffff\r\n" + b" " * 60_000)],
    ids=["sized", "chunked"],
)
def test_a_body_that_is_too_large_is_refused_before_it_ends(served, header, start):
    connection = served.connect()
    connection.putrequest("POST", "/predict")
    connection.putheader(*header)
    connection.endheaders(start)
    assert connection.getresponse().status == 413
    connection.close()


def test_a_client_that_closes_its_connection_still_gets_the_413(served):
    with pytest.raises(HTTPError, match="413"):
        build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{served.port}/predict", b" " * 20_000_000)


def test_uploads_and_headers_are_bounded(served):
    with ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", served.port))) for _ in range(21)]
        for client in clients[1:]:
            client.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 50000\r\n\r\n" + b" " * 49_999)
        assert b" 503 " in select.select(clients, [], [], 60)[0][0].recv(100)
        clients[0].sendall(b"GET /health HTTP/1.1\r\nHost: " + b"a" * 70_000)
        assert b" 400 " in clients[0].recv(100)
    until(lambda: served.send("/predict", {"texts": ["a" * 49_000]})[0] == 200)


class Gated:
    """Holds a model's batches back until it is opened, and keeps their sizes."""

    def __init__(self, run):
        self.open = threading.Event()
        self.batches = []
        gate = self

        class HeldBack(MinimizedClassifier):
            def answer_columns(self, rows, options, names):
                gate.batches.append(len(rows))
                assert gate.open.wait(60)
                if any("poison" in row.text for row in rows):
                    raise ValueError(rows[0].text)
                return super().answer_columns(rows, options, names)

        self.model = HeldBack(**vars(textpare.load(run)))


def test_no_work_is_done_for_a_client_that_has_left(exported, monkeypatch):
    gated = Gated(exported)
    monkeypatch.setattr(batcher, "_DISCONNECT_CHECK_SECONDS", 0)
    with in_thread(exported, gated.model, max_waiting=1) as served, ThreadPoolExecutor(1) as pool:
        first = pool.submit(served.predict, ["soup"])
        until(lambda: gated.batches)
        (leaving := served.connect()).request("POST", "/predict", b'{"texts": ["a", "b"]}')
        until(lambda: served.send("/predict", b"{")[0] == 503)
        leaving.close()
        served.send("/health")
        gated.open.set()
        until(lambda: 'code="499"' in served.send("/metrics")[1])
        assert first.result() and gated.batches == [1]


def test_a_body_that_stalls_is_given_up(served, monkeypatch):
    monkeypatch.setattr(app, "_BODY_SECONDS", 0.05)
    assert served.send("/predict", b"{", **{"Content-Length": "9"})[0] == 408


def test_a_web_page_cannot_post_a_form(served):
    assert served.send("/predict", {"texts": []}, Origin="null")[0] == 415
    assert served.send("/predict", {"texts": []}, Origin="null", **{"Content-Type": "application/json"})[0] == 200


def test_waiting_requests_share_a_batch_and_overload_is_refused(exported, served):
    gated = Gated(exported)
    bodies = [{"texts": [row["text"], "soup"]} for row in tiny.topic_rows(6)]
    bodies[2] |= {"cascade": False}
    bodies[3] |= {"min_confidence": 1.0, "probabilities": True}
    with in_thread(exported, gated.model, max_waiting=5) as slow, ThreadPoolExecutor(6) as pool:
        sent = [pool.submit(slow.send, "/predict", bodies[0])]
        until(lambda: gated.batches)
        sent += [pool.submit(slow.send, "/predict", body) for body in bodies[1:]]
        until(lambda: slow.send("/predict", b"{")[0] == 503)
        assert slow.send("/health") == (200, {"status": "ok"})
        gated.open.set()
        for body, reply in zip(bodies, sent, strict=True):
            for batched, alone in zip(reply.result()[1]["predictions"], served.predict(**body), strict=True):
                assert batched["prediction"] == alone["prediction"] and batched.keys() == alone.keys()
                assert batched["confidence"] == pytest.approx(alone["confidence"], abs=1e-6)
        assert sorted(gated.batches) == [2, 2, 8]
        metrics = slow.send("/metrics")[1]
    assert 'textpare_requests_total{code="200"} 6.0' in metrics and 'code="503"} 1.0' in metrics
    assert "textpare_request_seconds_count 6.0" in metrics and 'stage="network",status="ok"}' in metrics
    assert sum(map(float, re.findall(r'predictions_total.*"low_confidence"} (.*)', metrics))) == 2


def test_one_requests_failure_is_not_anothers_and_no_text_is_logged(exported, caplog):
    gated = Gated(exported)
    with in_thread(exported, gated.model, max_waiting=2) as served, ThreadPoolExecutor(3) as pool:
        sent = [pool.submit(served.send, "/predict", {"texts": ["soup"]})]
        until(lambda: gated.batches)
        sent += [pool.submit(served.send, "/predict", {"texts": [text]}) for text in ("poison 4711", "goal")]
        until(lambda: served.send("/predict", b"{")[0] == 503)
        gated.open.set()
        assert [reply.result()[0] for reply in sent] == [200, 500, 200]
    assert "ValueError" in caplog.text and "4711" not in caplog.text + json.dumps(sent[1].result())


def test_a_token_guards_all_but_health_and_the_docs(exported, monkeypatch):
    monkeypatch.setenv("TEXTPARE_TOKEN", "s3cret\n")
    with in_thread(exported) as served:
        for path, body in (("/predict", {"texts": ["soup"]}), ("/metrics", None)):
            for wrong in (
                {},
                {"Authorization": "Bearer s3cre"},
                {"Authorization": "Basic s3cret"},
                {"Authorization": "Bearer é"},
            ):
                assert served.send(path, body, **wrong)[0] == 401
            assert served.send(path, body, Authorization="bearer s3cret")[0] == 200
        assert served.send("/health")[0] == served.send("/docs")[0] == 200
        described = served.send("/openapi.json")[1]
    route = described["paths"]["/predict"]["post"]
    assert route["security"] == [{"token": []}] and "token" in described["components"]["securitySchemes"]
    assert set(route["requestBody"]["content"]["application/json"]["schema"]["properties"]) > {"texts", *EVERYTHING}


def test_a_token_outside_ascii_is_taken_in_either_encoding(exported, monkeypatch):
    monkeypatch.setenv("TEXTPARE_TOKEN", "voilà")
    with in_thread(exported) as served:
        for sent, status in (("voilà", 200), ("voilà".encode().decode("latin-1"), 200), ("voila", 401)):
            assert served.send("/metrics", Authorization=f"Bearer {sent}")[0] == status


def test_the_docs_work_under_a_prefix(exported):
    with in_thread(exported, root_path="/api") as served:
        for prefix in ("", "/api"):  # a proxy may strip it or not
            assert "/api/openapi.json" in served.send(f"{prefix}/docs")[1]
            assert served.send(f"{prefix}/predict", {"texts": ["soup"]})[0] == 200
