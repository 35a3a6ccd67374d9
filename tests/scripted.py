"""An OpenAI-compatible server on loopback that says what a test tells it to."""

import base64
import io
import json
import pickle
import random
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

from tests.tiny import FILLER, topic_of, write_csv

COLOURS = {Image.new("RGB", (1, 1), name).getpixel((0, 0)): name for name in ("red", "green", "blue", "yellow")}
DROP = object()


@dataclass
class Failure:
    status: int
    message: str = "no"
    headers: dict = field(default_factory=dict)


@dataclass
class Asked:
    """A request, read back from its prompt."""

    body: dict
    authorization: str

    @property
    def prompt(self):
        content = self.body["messages"][0]["content"]
        return content if isinstance(content, str) else "".join(part.get("text", "<image>") for part in content)

    @property
    def images(self):
        urls = (part["image_url"]["url"] for part in self.body["messages"][0]["content"] if "image_url" in part)
        return [Image.open(io.BytesIO(base64.b64decode(url.partition(";base64,")[2]))) for url in urls]

    @property
    def text(self):
        return re.findall(r"^Text(?: 1)?: (.*)$", self.prompt, re.MULTILINE)[-1]

    @property
    def is_final(self):
        return "Which label fits" in self.prompt or "What is the score" in self.prompt

    @property
    def options(self):
        """Each allowed answer, with the labels or the range that it stands for."""
        question = self.prompt.rpartition("Question: ")[2]
        if lettered := re.findall(r"^\((\w)\) (.*)$", question, re.MULTILINE):
            return dict(lettered)
        return {name: name for name in re.search(r"Options: (.*)", question).group(1).split(", ")}

    def answer_for(self, label):
        return next(
            (name for name, group in self.options.items() if label in re.split(r" or | \(|\)", group)),
            next(iter(self.options)),
        )


def truthful(asked):
    return asked.answer_for(topic_of(asked.text))


def assert_pickles(model, inputs, monkeypatch):
    """Copies made before and after it predicts give its answers, each with an empty cache. Returns the later one."""
    before = pickle.dumps(model)
    answers = model.predict(inputs)
    after = pickle.dumps(model)
    for number, pickled in enumerate((before, after)):
        monkeypatch.setenv("TEXTPARE_CACHE", f"cache{number}")
        assert pickle.loads(pickled).predict(inputs) == answers
    return after


class ScriptedServer(ThreadingHTTPServer):
    """`script` takes an `Asked` and returns a reply's text, a list of texts, a whole choice, a `Failure` or `DROP`."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = truthful
        self.asked = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = Asked(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers["Authorization"])
        self.server.asked.append(asked)
        reply = self.server.script(asked)
        if reply is DROP:
            return
        if isinstance(reply, Failure):
            status = reply.status
            headers = reply.headers
            body = {"error": {"message": reply.message}}
        else:
            texts = reply if isinstance(reply, list) else [reply]
            choices = [
                choice if isinstance(choice, dict) else {"message": {"role": "assistant", "content": choice}}
                for choice in texts
            ]
            usage = {"prompt_tokens": len(asked.prompt.split()), "completion_tokens": 1}
            status = 200
            headers = {}
            body = {"choices": choices, "usage": usage}
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def keyed_rows(count, labels=("food", "sport", "tech")):
    """Rows that only the scripted LLM can label: it knows them by heart."""
    chance = random.Random(0)
    truth = {" ".join(chance.choices(FILLER, k=8)): chance.choice(labels) for _ in range(count)}
    write_csv("keyed.csv", [{"text": text, "label": label} for text, label in truth.items()])
    return truth
