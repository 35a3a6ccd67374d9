import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests import tiny
from tests.scripted import DROP, Failure, truthful
from tests.tiny import read_csv, read_json, read_jsonl
from textpare.in_context.llm.backend import Reply, Request
from textpare.in_context.llm.completions import read_completion
from textpare.in_context.llm.faults import Fault
from textpare.in_context.llm.parsing import parse_choice
from textpare.in_context.llm.retrying import with_retries
from textpare.in_context.llm.server import ServerLLM

PREDICT = ["predict", "--run=run", "--input=new.csv", "--output=out.csv", "--overwrite"]


@pytest.fixture
def flat(fit_icl, server):
    """A flat model that has asked nothing yet, and eight new rows."""
    fit_icl("--data.policy=flat", "--data.test_share=0", "--data.timeout=1", "--data.concurrency=3")
    tiny.write_csv("new.csv", [{"text": f"row{n} soup"} for n in range(1, 9)])
    assert not server.asked


def test_each_fault_stays_with_its_row_and_a_rerun_pays_for_no_finished_call(flat, server, cli):
    def script(asked):
        row, first = asked.text[:4], sum(other.text == asked.text for other in server.asked) == 1
        if row == "row5":
            time.sleep(1.5)
        faults = {"row3": Failure(400, "bad row"), "row7": Failure(503)}
        passing = {"row4": Failure(429, headers={"Retry-After": "0"}), "row6": DROP} if first else {}
        return (faults | passing).get(row) or truthful(asked)

    server.script = script
    cli(*PREDICT, "--trace")
    rows = read_csv("out.csv")
    assert [row["status"] for row in rows] == ["ok", "ok", "http_400", "ok", "timeout", "ok", "http_503", "ok"]
    assert "bad row" in rows[2]["trace"]
    assert all(row["prediction"] in tiny.TOPICS for row in rows)
    server.script, server.asked = truthful, []
    cli(*PREDICT)
    assert sorted(asked.text[:4] for asked in server.asked) == ["row3", "row5", "row7"]


@pytest.mark.parametrize("failure", [Failure(401, "Incorrect key: sk-secret-123"), Failure(429, "insufficient_quota")])
def test_a_refused_account_stops_at_once(failure, flat, server, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-123")
    server.script = lambda _: failure
    message = cli(*PREDICT, ok=False).error
    assert failure.message.split()[0] in message and "secret" not in message
    assert len(server.asked) == 1 and not Path("out.csv").exists()


def test_the_key_is_sent_and_never_stored(fit_icl, server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "hush-hush-key")
    server.script = lambda asked: Failure(400, "hush-hush-key") if len(server.asked) == 3 else truthful(asked)
    result = fit_icl("--trainer.logger=true")
    assert server.asked[0].authorization == "Bearer hush-hush-key"
    assert "hush" not in result.out + result.err
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"hush-hush" in file.read_bytes()]
    assert "OPENAI_API_KEY" in fit_icl("--data.base_url=" + server.url.replace("//", "//me:word@"), ok=False).error


@pytest.mark.parametrize(
    ("field", "failure"),
    [
        ("logprobs", Failure(400, "logprobs are not supported with this model")),
        ("response_format", Failure(400, "Invalid parameter: 'response_format'")),
        ("max_tokens", Failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")),
        ("temperature", Failure(400, "Unsupported value: 'temperature'")),
        ("top_logprobs", Failure(422, "Unexpected fields in the request")),
    ],
)
def test_what_a_server_refuses_is_dropped_once(field, failure, flat, server, cli):
    server.script = lambda asked: failure if field in asked.body else f"I think it is {truthful(asked)}."
    assert "does without" in cli(*PREDICT).err
    assert {(row["prediction"], row["status"]) for row in read_csv("out.csv")} == {("food", "ok")}
    assert len(server.asked) == 9


def test_log_probabilities_become_the_confidence(flat, server, cli):
    tops = [
        {"token": token, "logprob": logprob} for token, logprob in (("food", -0.5), ("tech", -1.5), ("sport", -1.5))
    ]
    server.script = lambda _: {
        "message": {"content": "food"},
        "logprobs": {"content": [tops[0] | {"top_logprobs": tops}]},
    }
    cli(*PREDICT)
    assert float(read_csv("out.csv")[0]["confidence"]) == pytest.approx(0.5761, abs=1e-4)


def test_a_prompt_that_the_server_finds_too_long_is_shortened(flat, server, cli):
    server.script = lambda asked: (
        Failure(400, "the request exceeds the available context size") if len(asked.prompt) > 300 else truthful(asked)
    )
    assert "8 shortened prompts" in cli(*PREDICT).out
    assert {row["status"] for row in read_csv("out.csv")} == {"ok"}


def test_concurrency_is_used_and_bounded(flat, server, cli):
    active, peak, three = set(), [], threading.Barrier(3)

    def script(asked):
        active.add(asked.text)
        peak.append(len(active))
        if 1 < len(peak) <= 4:
            three.wait(10)
        active.remove(asked.text)
        return truthful(asked)

    server.script = script
    cli(*PREDICT)
    assert max(peak) == 3


def test_no_server_is_one_clear_error(flat, cli):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # ours, and not listening
        assert (
            "No LLM server answers"
            in cli(*PREDICT, f"--base_url=http://127.0.0.1:{reserved.getsockname()[1]}/v1", ok=False).error
        )


def test_ctrl_c_says_how_to_resume_and_loses_no_finished_call(fit_icl, server, cli):
    fit_icl("--data.policy=flat", "--data.test_share=0", "--data.concurrency=1")
    tiny.write_csv("new.csv", [{"text": f"row{n} soup"} for n in range(3)])
    hung, over = threading.Event(), threading.Event()
    server.script = lambda asked: truthful(asked) if len(server.asked) < 3 else (hung.set(), over.wait(100), DROP)[-1]
    with subprocess.Popen([sys.executable, tiny.CLI, *PREDICT], stderr=subprocess.PIPE, text=True) as process:
        assert hung.wait(100)
        process.send_signal(signal.SIGINT)
        notices = process.communicate(timeout=30)[1]
    over.set()
    assert process.returncode == 130 and "Repeat the same command to resume" in notices and "Traceback" not in notices
    assert not list(Path().glob("*out.csv*"))
    server.script, server.asked = truthful, []
    cli(*PREDICT)
    assert len(server.asked) == 1


def test_flagged_rows_stay_in_the_denominator(fit_icl, server):
    server.script = lambda asked: "no idea" if tiny.topic_of(asked.text) == "tech" else truthful(asked)
    fit_icl("--data.shots=0")
    metrics, rows = read_json("run/metrics.json"), read_jsonl("run/predictions.jsonl")
    assert (metrics["test/rows"], metrics["test/flagged_rows"]) == (9, 3)
    assert metrics["test/accuracy"] == pytest.approx(sum(row["prediction"] == row["label"] for row in rows) / 9)


def test_rows_that_are_always_refused_block_neither_a_rerun_nor_a_cap(flat, server, cli):
    tiny.write_csv("new.csv", [{"text": f"row{n} {'soup' if n % 3 < 2 else 'filtered'}"} for n in range(72)])
    server.script = lambda asked: Failure(400, "no") if "filtered" in asked.text else truthful(asked)
    assert [cli(*PREDICT, "--max_calls=20", ok=False).status for _ in range(5)] == [3, 3, 3, 0, 0]
    assert "48 ok, 24 http_400" in cli(*PREDICT).out


def test_a_gateway_that_took_too_long_is_asked_the_same_again(flat, server, cli):
    server.script = lambda asked: Failure(504, "It took too long") if len(server.asked) == 1 else truthful(asked)
    cli(*PREDICT)
    assert server.asked[0].prompt == server.asked[1].prompt


def test_a_reasoning_model_gets_room_to_think(flat, server, cli):
    cut_off = {"message": {"role": "assistant", "content": "<think>Well"}, "finish_reason": "length"}
    server.script = lambda asked: cut_off if "max_tokens" in asked.body else "<think>Well.</think> food"
    assert "8 ok" in cli(*PREDICT).out and len(server.asked) == 9


def test_a_key_from_a_windows_file_works_and_a_mistyped_port_is_one_message(flat, server, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hush\r")
    cli(*PREDICT)
    assert server.asked[0].authorization == "Bearer hush"
    assert "must be like" in cli(*PREDICT, "--base_url", server.url.replace("/v1", "v1"), ok=False).error


def test_without_log_probabilities_nothing_is_claimed_about_confidence(fit_icl, cli, topics):
    fit_icl()
    assert not [key for key in read_json("run/metrics.json") if "calibration" in key or "accept" in key]
    assert "no confidence" in cli(*PREDICT, f"--input={topics}", "--min_confidence=0.5", ok=False).error


def test_a_403_for_an_option_or_for_one_moderated_row_blames_no_key(flat, server, cli):
    def script(asked):
        if "row1" in asked.text:
            return Failure(403, "This model requires moderation, and your input was flagged")
        return Failure(403, "You are not allowed to request logprobs") if "logprobs" in asked.body else truthful(asked)

    server.script = script
    assert "7 ok, 1 http_403" in cli(*PREDICT).out
    server.script = lambda _: Failure(403, "Forbidden")
    assert "OPENAI_API_KEY" in cli(*PREDICT, ok=False).error


@pytest.mark.parametrize("words", ["API key not valid. Please pass a valid API key.", "Your credit balance is too low"])
def test_a_refused_account_as_a_400_stops_every_time(words, flat, server, cli):
    server.script = lambda _: Failure(400, words)
    assert all(words in cli(*PREDICT, ok=False).error for _ in range(2)) and len(server.asked) == 2


def test_no_run_finishes_on_fallbacks_alone(fit_icl, server):
    server.script = lambda _: Failure(400, "something is amiss")
    assert all("something is amiss" in fit_icl("--data.policy=flat", ok=False).error for _ in range(2))


def test_an_option_is_asked_for_in_its_other_form(flat, server, cli):
    def script(asked):
        if "max_tokens" in asked.body:
            return Failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return Failure(400, "top_logprobs must be at most 5") if asked.body["top_logprobs"] > 5 else truthful(asked)

    server.script = script
    assert "8 ok" in cli(*PREDICT).out and len(server.asked) == 10
    assert server.asked[-1].body["top_logprobs"] == 5 and server.asked[-1].body["max_completion_tokens"] > 0


def test_an_error_in_a_200s_body_is_shown(flat, server, cli):
    server.script = lambda asked: (
        Failure(200, "Provider returned an error") if "row2" in asked.text else truthful(asked)
    )
    cli(*PREDICT, "--trace")
    assert "Provider returned an error" in read_csv("out.csv")[1]["trace"]


def test_a_rate_limit_without_a_time_is_waited_out():
    waits, outcomes = [], [Fault("http_429", "slow down")]
    stop = SimpleNamespace(wait=waits.append)
    assert with_retries(lambda: outcomes[0] if sum(waits) < 60 else Reply("food"), ServerLLM.backoff, stop) == Reply(
        "food"
    )


def test_only_what_follows_a_thought_is_the_answer(flat, server, cli):
    cut_off = {"message": {"content": "It could be about sport, since"}, "finish_reason": "length"}
    server.script = lambda asked: (
        cut_off if "max_tokens" in asked.body or "row2" in asked.text else "Sport? No.</think>food"
    )
    cli(*PREDICT)
    rows = read_csv("out.csv")
    assert rows.pop(1)["status"] == "cut_off" and {(row["prediction"], row["status"]) for row in rows} == {
        ("food", "ok")
    }


def test_log_probabilities_may_cover_a_thought_and_split_a_character():
    def step(*tops):
        found = [SimpleNamespace(token="?", bytes=list(raw), logprob=logprob) for raw, logprob in tops]
        return SimpleNamespace(**vars(found[0]), top_logprobs=found)

    good, bad = "好".encode(), "坏".encode()
    steps = [
        step(("坏?".encode(), -1)),
        step((b"</think>", -1)),
        step((good[:2], -0.1), (bad[:2], -2.4)),
        step((good[2:], 0)),
    ]
    choice = SimpleNamespace(
        message=SimpleNamespace(content="坏?</think>好"), logprobs=SimpleNamespace(content=steps), finish_reason="stop"
    )
    reply = read_completion(SimpleNamespace(choices=[choice], usage=None), Request("", "", ("好", "坏")))
    assert reply.logprobs == pytest.approx([-0.1, -2.4])


def test_a_letter_and_a_label_need_no_space_between_them():
    assert parse_choice("B,C", ["A, C", "B, C", "B, D"]) == "B, C"
