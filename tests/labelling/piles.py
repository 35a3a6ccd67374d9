"""Small piles, and a labelling page on loopback in a thread of the test."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from tests import tiny
from tests.served import Served, running
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.frames import frame_table
from textpare.labelling.app import make_app
from textpare.labelling.background import working
from textpare.labelling.earlier_labels import EarlierLabels
from textpare.labelling.label_file import LabelFile
from textpare.labelling.pile import Pile
from textpare.labelling.server import UVICORN
from textpare.labelling.session import Session

NAMES = ["food", "sport", "tech"]


def unlabelled(count, seed=1):
    return [{"id": index, "text": row["text"]} for index, row in enumerate(tiny.topic_rows(count, seed=seed))]


def pile_of(rows, random_share=None):
    return Pile.read(frame_table(rows, "pile"), ColumnChoice(), random_share)


def opened(pile, name="labels.csv", task=None, names=NAMES):
    return LabelFile.opened(Path(name).resolve(), pile, task, names, EarlierLabels())


def after_a_crash(pile, name="labels.csv", task=None, names=NAMES):
    """What a new process would find on the disk now."""
    return LabelFile(Path(name).resolve(), pile, task, names, EarlierLabels())


@dataclass
class Tab:
    """A client that sends what the page does."""

    served: Served
    name: str = "a"

    def post(self, route, **body):
        return self.served.send(f"/api/{route}", {"tab": self.name, **body}, **{"Content-Type": "application/json"})

    def ok(self, route, **body):
        status, reply = self.post(route, **body)
        assert status == 200 and "problem" not in reply, json.dumps(reply)
        return reply

    def card(self):
        return self.ok("current")["card"]

    def answer(self, card, label):
        return self.post("answer", **shown(card), label=label)

    def label_truly(self, count):
        cards = []
        for _ in range(count):
            cards.append(self.card())
            self.ok("answer", **shown(cards[-1]), label=tiny.topic_of(cards[-1]["texts"][0]))
        return cards


def shown(card):
    return {name: card[name] for name in ("key", "version", "chosen_by")}


def serving(session, token="", port=0):
    return running(uvicorn.Config(make_app(session, "textpare fit", token), **UVICORN), port)


@contextmanager
def without_a_model(rows, task=None, names=NAMES, token=""):
    with opened(pile_of(rows), task=task, names=names) as file, serving(Session(file), token) as served:
        yield file, served


@contextmanager
def labelling(rows, planner):
    """Yield a session whose learner is `planner`, and its server."""
    with opened(pile_of(rows)) as file:
        session = Session(file)
        with working(session, planner), serving(session) as served:
            yield session, served
