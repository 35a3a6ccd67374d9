"""Running the model on one thread. Requests that arrive while it is busy share its next batch."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from textpare.data.answer_columns import IS_UNFAMILIAR, IS_UNREADABLE, Cells, abstained, as_list
from textpare.data.example import Example
from textpare.data.formats.images import read_image
from textpare.errors import TextpareError
from textpare.notices import logger, muted
from textpare.serving.http.metrics import Metrics
from textpare.serving.http.schema import Refusal
from textpare.serving.output_spec import OutputSpec
from textpare.tasks.predictor import Options, Predictor

Outcome = list[Cells] | Refusal

BUSY = "The server is busy. Try again shortly."
_DISCONNECT_CHECK_SECONDS = 0.1  # how long a request must have waited before we check whether its client has left


@dataclass(frozen=True, eq=False)
class _Job:
    """A request that waits for the model.

    Attributes:
        rows: The rows to answer.
        spec: How to answer them, and which columns to give.
        is_disconnected: Tells whether the client has left.
        outcome: Gets the answers or a refusal, and is awaited by the request's handler.
        queued_at: When the request began to wait, on the monotonic clock.
    """

    rows: list[Example]
    spec: OutputSpec
    is_disconnected: Callable[[], Awaitable[bool]]
    outcome: "asyncio.Future[Outcome]" = field(default_factory=asyncio.Future)
    queued_at: float = field(default_factory=time.monotonic)

    @cached_property
    def model_options(self) -> Options:
        """The options that the model runs with. Jobs whose options are equal can share a batch.

        `min_confidence` is left out, because abstaining comes after the model.
        """
        return replace(self.spec.options, min_confidence=0.0)


class Batcher:
    """A queue of requests for the model. It takes no more once `max_requests` requests or `max_rows` rows wait."""

    def __init__(self, model: Predictor, max_requests: int, max_rows: int, metrics: Metrics) -> None:
        self._model = model
        self._max_requests = max_requests
        self._max_rows = max_rows
        self._metrics = metrics
        self._model_thread = ThreadPoolExecutor(1)
        self._waiting: list[_Job] = []
        self._drain_task: asyncio.Task[None] | None = None

    def check_room(self) -> None:
        """Raise a `Refusal` if the queue is full."""
        if len(self._waiting) >= self._max_requests:
            raise Refusal(503, BUSY)
        if sum(len(job.rows) for job in self._waiting) >= self._max_rows:
            raise Refusal(503, BUSY)

    async def answer(
        self, rows: list[Example], spec: OutputSpec, is_disconnected: Callable[[], Awaitable[bool]]
    ) -> list[Cells]:
        """Queue a request's rows, and return their answers or raise a `Refusal`."""
        self.check_room()
        job = _Job(rows, spec, is_disconnected)
        self._waiting.append(job)
        if self._drain_task is None or self._drain_task.done():
            self._drain_task = asyncio.create_task(self._drain())
        outcome = await asyncio.shield(job.outcome)
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    async def _drain(self) -> None:
        """Run one batch after another until no job waits."""
        while self._waiting:
            jobs = await _drop_disconnected(self._take_batch())
            if not jobs:
                continue
            outcomes = await asyncio.wrap_future(self._model_thread.submit(self._run, jobs))
            for job, outcome in zip(jobs, outcomes, strict=True):
                job.outcome.set_result(outcome)

    def _take_batch(self) -> list[_Job]:
        """Take the oldest job off the queue, with each later job that has the same options and fits in the batch."""
        oldest, *later_jobs = self._waiting
        options = oldest.model_options
        free_rows = self._model.batch_size - len(oldest.rows)
        batch = [oldest]
        self._waiting = []
        for job in later_jobs:
            if len(job.rows) <= free_rows and job.model_options == options:
                batch.append(job)
                free_rows -= len(job.rows)
            else:
                self._waiting.append(job)
        return batch

    def _run(self, jobs: Sequence[_Job]) -> list[Outcome]:
        """Return each job's outcome. A batch that fails is run again a job at a time, so that no job fails another."""
        try:
            with muted():  # a notice may quote a text
                return self._run_together(jobs)
        except Exception as error:  # the server outlives whatever a model raises
            if len(jobs) > 1:
                return [self._run([job])[0] for job in jobs]
            return [_log_failure(error)]

    def _run_together(self, jobs: Sequence[_Job]) -> list[Outcome]:
        """Put all the jobs' rows through the model, and hand each job its share of the predictions."""
        rows = [_with_image_read(row) for job in jobs for row in job.rows]
        names = {"stage", IS_UNFAMILIAR, IS_UNREADABLE}.union(*(job.spec.types for job in jobs))
        answers = self._model.answer_columns(rows, jobs[0].model_options, names)
        row_counts = [len(job.rows) for job in jobs]
        min_confidences = np.repeat([job.spec.options.min_confidence for job in jobs], row_counts)
        try:
            answers = abstained(answers, min_confidences)
        except TextpareError as error:
            if len(jobs) > 1:
                raise
            return [Refusal(422, f"min_confidence: {error}")]
        self._metrics.count_answers(answers)

        remaining = zip(*map(as_list, answers.values()), strict=True)
        outcomes: list[Outcome] = []
        for job in jobs:
            job_rows = [dict(zip(answers, values, strict=True)) for values in islice(remaining, len(job.rows))]
            outcomes.append([{name: row[name] for name in job.spec.types} for row in job_rows])
        return outcomes


async def _drop_disconnected(jobs: list[_Job]) -> list[_Job]:
    """Refuse the jobs whose clients have left, so that no work is done for them, and return the others."""
    for job in jobs:
        waited = time.monotonic() - job.queued_at
        if waited > _DISCONNECT_CHECK_SECONDS and await job.is_disconnected():
            job.outcome.set_result(Refusal(499, "The client went away."))
    return [job for job in jobs if not job.outcome.done()]


def _with_image_read(row: Example) -> Example:
    return row if row.image is None else replace(row, image=read_image(row.image))


def _log_failure(error: Exception) -> Refusal:
    """Log a failure of the model, and return the refusal for its client.

    The log gets where it failed, and never the error's message, which may quote a text.
    """
    if isinstance(error, TextpareError):
        logger.error("A request could not be answered. Its client was told why.")
        return Refusal(503, str(error))
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("A request failed with %s:\n%s", type(error).__name__, frames)
    return Refusal(500, "The model failed on this request. The server's log says where.")
