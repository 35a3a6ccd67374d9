"""A served model on loopback: in a thread of the test, or as the command."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

import uvicorn

import textpare
from tests import tiny
from textpare.commands import serve
from textpare.runs.model_folder import ModelFolder
from textpare.serving.http.app import make_app
from textpare.serving.http.server import UVICORN
from textpare.serving.http.settings import Settings
from textpare.serving.output_spec import FLAGS

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


def until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "It never came true."
        time.sleep(0.02)
    return result


@dataclass
class Served:
    port: int
    process: subprocess.Popen | None = None

    def connect(self):
        return HTTPConnection("127.0.0.1", self.port, timeout=60)

    def send(self, path, body=None, **headers):
        """The status, and the JSON or the text."""
        connection = self.connect()
        body = json.dumps(body).encode() if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, body, headers)
        with connection.getresponse() as response:
            content = response.read().decode()
            connection.close()
            return response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content

    def predict(self, texts, **options):
        status, body = self.send("/predict", {"texts": texts} | options)
        assert status == 200, body
        return body["predictions"]

    def is_up(self):
        assert self.process is None or self.process.poll() is None, self.process.communicate()
        try:
            return self.send("/health")[0] == 200
        except OSError:
            return False


def in_thread(run, model=None, **limits):
    flags = serve.parser().parse_args(["--run", str(run)])
    settings = Settings(str(run), {name: getattr(flags, name) for name in FLAGS}, **limits)
    app = make_app(model or textpare.load(run), ModelFolder.open(run).manifest, settings)
    return running(uvicorn.Config(app, log_config=None, **UVICORN))


@contextmanager
def running(config, port=0):
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", port)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield Served(listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def as_command(*flags, program=(sys.executable, tiny.CLI), **options):
    command = [*program, "serve", "--port=0", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            served = Served(int(line.split(". POST")[0].rpartition(":")[2]), process)
            until(served.is_up)
            yield served
        finally:
            process.terminate()
