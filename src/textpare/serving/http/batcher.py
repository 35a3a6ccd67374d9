"""The one thread that runs the model. Requests that wait for it meanwhile share its next batch."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice

from textpare.data.example import Example
from textpare.data.formats.images import read_image
from textpare.data.prediction import Prediction
from textpare.data.streaming import chunks
from textpare.errors import TextpareError
from textpare.notices import logger, muted
from textpare.serving.http.metrics import Metrics
from textpare.serving.http.schema import Refusal
from textpare.serving.output_spec import Cells, OutputSpec
from textpare.tasks.predictor import Options, Predictor

Outcome = list[Cells] | Refusal

BUSY = "The server is busy. Try again shortly."
_PATIENCE = 0.1  # seconds, within which no client is taken to have left


@dataclass(frozen=True, eq=False)
class _Job:
    rows: list[Example]
    wanted: OutputSpec
    is_abandoned: Callable[[], Awaitable[bool]]
    outcome: "asyncio.Future[Outcome]" = field(default_factory=asyncio.Future)
    since: float = field(default_factory=time.monotonic)

    @property
    def way(self) -> Options:
        """Abstaining comes after the model, so requests that differ only in that can share a batch."""
        return replace(self.wanted.options, min_confidence=0.0)


class Batcher:
    """Takes no more once `most_requests` wait, or `most_rows`."""

    def __init__(self, model: Predictor, most_requests: int, most_rows: int, metrics: Metrics) -> None:
        self._model, self._most_requests, self._most_rows, self._metrics = model, most_requests, most_rows, metrics
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[_Job] = []
        self._draining: asyncio.Task[None] | None = None

    def check_room(self) -> None:
        if len(self._waiting) >= self._most_requests or sum(len(job.rows) for job in self._waiting) >= self._most_rows:
            raise Refusal(503, BUSY)

    async def answer(
        self, rows: list[Example], wanted: OutputSpec, is_abandoned: Callable[[], Awaitable[bool]]
    ) -> list[Cells]:
        self.check_room()
        self._waiting.append(job := _Job(rows, wanted, is_abandoned))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        if isinstance(outcome := await asyncio.shield(job.outcome), Refusal):
            raise outcome
        return outcome

    async def _drain(self) -> None:
        while self._waiting:
            if not (jobs := [job for job in self._next_batch() if await self._is_awaited(job)]):
                continue
            outcomes = await asyncio.wrap_future(self._thread.submit(self._run, jobs))
            for job, outcome in zip(jobs, outcomes, strict=True):
                job.outcome.set_result(outcome)

    async def _is_awaited(self, job: _Job) -> bool:
        """A client that has given up gets no work done."""
        if time.monotonic() - job.since > _PATIENCE and await job.is_abandoned():
            job.outcome.set_result(Refusal(499, "The client went away."))
        return not job.outcome.done()

    def _next_batch(self) -> list[_Job]:
        """The oldest request, and those that ask in the same way while there is room."""
        first, *later = self._waiting
        jobs, self._waiting, room, way = [first], [], self._model.batch_size - len(first.rows), first.way
        for job in later:
            shares = len(job.rows) <= room and job.way == way
            (jobs if shares else self._waiting).append(job)
            room -= len(job.rows) * shares
        return jobs

    def _run(self, jobs: Sequence[_Job]) -> list[Outcome]:
        """One request's failure is not another's: a batch that fails is run again, a request at a time."""
        try:
            with muted():  # a notice may quote a text
                rows = [_readable(row) for job in jobs for row in job.rows]
                batches = chunks(rows, self._model.batch_size)
                answers = iter([one for batch in batches for one in self._model.answer(batch, jobs[0].way)])
                return [self._shown(list(islice(answers, len(job.rows))), job.wanted) for job in jobs]
        except Exception as error:  # the server outlives whatever a model raises
            return [self._run([job])[0] for job in jobs] if jobs[1:] else [_failure(error)]

    def _shown(self, answers: list[Prediction], wanted: OutputSpec) -> Outcome:
        try:
            shown = wanted.shown(answers)
        except TextpareError as error:
            return Refusal(422, f"min_confidence: {error}")
        self._metrics.count_answers(answers, shown)
        return shown


def _readable(row: Example) -> Example:
    return row if row.image is None else replace(row, image=read_image(row.image))


def _failure(error: Exception) -> Refusal:
    """The log gets where it failed, and never the error's message, which may quote a text."""
    if isinstance(error, TextpareError):
        logger.error("A request could not be answered. Its client was told why.")
        return Refusal(503, str(error))
    logger.error(
        "A request failed with %s:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    )
    return Refusal(500, "The model failed on this request. The server's log says where.")
