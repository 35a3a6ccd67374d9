"""The work that goes on while the page is in use: the model learns, and the output catches up with the journal."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from tqdm import tqdm

from textpare.errors import TextpareError, first_line, os_errors
from textpare.labelling.batches import Planner
from textpare.labelling.plan import Lesson, Plan
from textpare.labelling.screening import Screener
from textpare.labelling.session import Session
from textpare.notices import quiet_libraries, showing, warn

_OFFERS = 30  # of a plan: more than anyone labels while the next is made
_ROWS_A_ROUND = 500  # of the pile, that the learner reads between two plans: some seconds' work
_SAVING_SECONDS = 1.0
_RETRY_SECONDS = 30.0
# In bf16, torch keeps a kernel for each shape of batch that it has seen. Over a pile, those come to 650 MB.
_SMALL_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32", "LRU_CACHE_CAPACITY": "32"}


@contextmanager
def working(session: Session, planner: Planner) -> Iterator[None]:
    """Keep the session's plan and its output up to date within the block."""
    has_ended = threading.Event()
    saver = threading.Thread(target=_keep_saving, args=(session, has_ended))
    saver.start()
    threading.Thread(target=_keep_learning, args=(session, planner, has_ended), daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
        session.has_changed.set()
        saver.join()


def _keep_saving(session: Session, has_ended: threading.Event) -> None:
    while not has_ended.wait(_SAVING_SECONDS):
        try:
            session.file.save()
            session.saving_problem = ""
        except TextpareError as error:
            session.saving_problem = str(error)
        except Exception as error:  # whatever it is, the page must say so, and the journal has the answers
            reason = error.strerror if isinstance(error, OSError) and error.strerror else first_line(error)
            session.saving_problem = (
                f"{session.file.path.name} cannot be written ({reason}). The answers so far are safe in its journal."
            )


def _keep_learning(session: Session, planner: Planner, has_ended: threading.Event) -> None:
    while not has_ended.is_set():
        session.has_changed.clear()
        try:
            plan = planner(session.file.progress().lesson(session.file.pile, _OFFERS))
        except Exception as error:  # labelling goes on without the model, whatever has stopped it
            problem = f"The model has stopped learning, so rows will be drawn at random. {_reason(error)}"
            if problem != session.learner_problem and not has_ended.is_set():
                warn(problem)
            session.learner_problem = problem
            has_ended.wait(_RETRY_SECONDS)
            continue
        session.learner_problem = ""
        session.plan = plan
        if plan.is_final:
            session.has_changed.wait()


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, TextpareError) else f"{type(error).__name__}: {first_line(error)}"


class LearnerProcess:
    """A `Learner`, or else this `Screener`, in a process of its own. In a thread it would hold up the requests."""

    def __init__(self, backbone: str | None, screener: Screener | None = None) -> None:
        self._arguments = (backbone, screener)
        self._start()

    def plan(self, lesson: Lesson) -> Plan:
        if self._connection.closed:
            self._start()
        try:
            self._connection.send(lesson)
            reply = self._connection.recv()
        except (EOFError, OSError) as error:
            self._connection.close()
            raise TextpareError("Its process died, perhaps for lack of memory.") from error
        if isinstance(reply, str):
            raise TextpareError(reply)
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, far_end = context.Pipe()
        self._process = context.Process(target=_answer_lessons, args=(far_end, *self._arguments), daemon=True)
        self._process.start()
        far_end.close()


def _answer_lessons(connection: Connection, backbone: str | None, screener: Screener | None) -> None:
    """Reply to each lesson with a plan, or with what went wrong, until the other end is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches this process too, and its parent ends it
    quiet_libraries()
    for name, value in _SMALL_KERNEL_CACHES.items():
        os.environ.setdefault(name, value)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leave behind
    from textpare.labelling.learner import Learner

    learner = screener or Learner(backbone, _ROWS_A_ROUND)
    with showing(logging.WARNING), suppress(EOFError, ConnectionError):
        while True:
            lesson = connection.recv()
            reply: Plan | str
            try:
                with os_errors():
                    reply = learner.plan(lesson)
            except Exception as error:
                reply = _reason(error)
            connection.send(reply)
