import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests import tiny
from tests.labelling.piles import Tab, unlabelled
from tests.served import Served, until
from textpare.labelling import server

FILES = ["--input=pile.csv", "--output=labels.csv", "--port=0"]


@pytest.fixture(autouse=True)
def pile_file(isolated):
    return tiny.write_csv("pile.csv", unlabelled(80))


@contextmanager
def as_command(*flags):
    command = [sys.executable, tiny.CLI, "label", *FILES, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            yield Served(int(line.split("/")[2].rpartition(":")[2]), process)
        finally:
            process.kill()


def test_the_same_command_resumes_after_a_kill_and_ends_with_the_fit_command(cli, backbone, pile_file):
    before = pile_file.read_bytes()
    flags = ["--labels=food, sport, tech, no", f"--backbone={backbone}"]
    with as_command(*flags) as served:
        assert "Another textpare" in cli("label", *FILES, ok=False).error
        until(lambda: not Tab(served).ok("status")["status"]["is_reading"])
        cards = Tab(served).label_truly(7)
        assert {card["chosen_by"] for card in cards} == {"diverse", "random"}
        children = psutil.Process(served.process.pid).children()
        served.process.kill()
    until(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children))

    with as_command(*flags) as served:
        assert [name for name, _ in Tab(served).ok("status")["status"]["labels"]] == ["food", "sport", "tech", "no"]
        cards += Tab(served).label_truly(2)
        served.process.send_signal(signal.SIGINT)
        out, err = served.process.communicate()
    assert served.process.returncode == 0 and "Warning" not in err and "Traceback" not in err
    assert "labels.csv has 9 labelled rows." in out and "fit --data.train labels.csv --data.unlabelled pile.csv" in out
    rows = tiny.read_csv("labels.csv")
    assert [row["text"] for row in rows] == [card["texts"][0] for card in cards]
    assert list(rows[0]) == ["id", "text", "label", "suggestion", "chosen_by", "labelled_by"]
    assert pile_file.read_bytes() == before


@pytest.fixture
def not_serving(monkeypatch):
    """The command goes as far as listening, on loopback whatever its host, and the tokens of its apps are kept."""
    tokens = []
    listen = server.listen
    monkeypatch.setattr(server, "listen", lambda address, port: listen("127.0.0.1", 0))
    monkeypatch.setattr(server, "make_app", lambda session, command, token: tokens.append(token))
    monkeypatch.setattr(server.uvicorn.Server, "run", lambda *_: None)
    monkeypatch.setattr("textpare.commands.label.free_address", lambda host, port: (host, port))
    return tokens


def test_beyond_loopback_the_page_gets_a_token(cli, not_serving):
    assert "token" not in cli("label", *FILES).out
    printed = cli("label", *FILES, "--host=0.0.0.0").out
    on_loopback, beyond = not_serving
    assert not on_loopback and len(beyond) > 30 and f"/#token={beyond} " in printed


@pytest.mark.parametrize(
    ("header", "flags"), [("", ["--header=false"]), ("id,suggestion\n", ["--text_column=suggestion"])]
)
def test_the_printed_fit_command_reads_the_pile_as_label_did(cli, not_serving, backbone, header, flags):
    Path("pile.csv").write_text(header + "".join(f"{row['id']},{row['text']}\n" for row in unlabelled(40)))
    cli("suggest", "--input=pile.csv", "--output=labels.csv", "--rows=15", "--random_share=1", *flags)
    rows = tiny.read_csv("labels.csv")
    tiny.write_csv("labels.csv", [row | {"label": tiny.topic_of(list(row.values())[1])} for row in rows])
    command = cli("label", *FILES, *flags, f"--backbone={backbone}").out.splitlines()[-1].split()[2:]
    assert "Unlabelled: 25 of the 40 rows" in cli(*command, "--dry_run").err


def test_earlier_labels_are_copied_into_the_output_once(cli, not_serving):
    tiny.write_csv("old.csv", [{"body": row["text"], "category": row["label"]} for row in tiny.topic_rows(6)])
    for _ in range(2):
        assert "labels.csv has 6 labelled rows" in cli("label", *FILES, "--labelled=old.csv").out
    rows = [{"text": row["text"], "label": row["label"]} for row in tiny.read_csv("labels.csv")]
    assert rows == tiny.topic_rows(6)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--output=pile.csv"], "is also the input"),
        (["--labels=[a, [b]]"], "--labels must be like"),
        (["--labels=[a, b]", "--task=regression"], "Scores have no names"),
        (["--max_calls=3"], "is for an LLM"),
        (["--port=70000"], "--port must be"),
    ],
)
def test_mistakes_get_one_message(cli, flags, words):
    assert words in cli("label", *FILES, *flags, ok=False).error and not Path("labels.csv").exists()
