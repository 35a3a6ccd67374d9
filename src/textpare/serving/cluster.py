"""Predicting on a Dask cluster. The workers hold the model. They read and write the parts that they can see, and the
client does so for any other rows.
"""

import asyncio
import logging
import pickle
import threading
import time
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from distributed import Client, Future, KilledWorker, Security, WorkerPlugin, get_worker, rpc

from textpare.data.answer_columns import AnswerColumns
from textpare.data.example import Example
from textpare.errors import TextpareError, first_line, require
from textpare.notices import at_level, counted, quiet_libraries, warn
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import ModelFolder
from textpare.serving.batch import Local, RowCounts
from textpare.serving.loading import open_model
from textpare.serving.output_folder import Part
from textpare.serving.output_spec import OutputSpec
from textpare.serving.packing import pack, unpack
from textpare.serving.part_prediction import PartPredictor
from textpare.storage import remove
from textpare.tasks.predictor import Predictor
from textpare.version import __version__

_CONNECT_SECONDS = 4  # allowed for connecting to the scheduler, and for each step of leaving it
_POLL_SECONDS = 2  # how long to wait for a result before counting the workers again
_SCHEDULER_REPLY_SECONDS = 60  # after which a scheduler that does not reply is given up
_WORKER_WAIT_SECONDS = 300  # how long to wait for a worker to join a cluster that has none
_BATCHES_PER_WORKER = 3  # batches that are submitted ahead, which bounds the rows that the client holds
_PAUSED = "Every worker is paused for lack of memory. Start them with a higher --memory-limit."
_SAME_SETUP = "The scheduler and every worker need this version of textpare, with its `cluster` extra."


@contextmanager
def connected(address: str) -> Iterator[Client]:
    """Yield a client of the scheduler at `address`, and close it afterwards."""
    require(address.strip(), "--cluster takes a scheduler's address, such as tcp://10.0.0.5:8786.")
    with at_level(logging.CRITICAL, "distributed", "distributed.client"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a batch's texts have to travel
        try:
            asyncio.run(_check_scheduler(address))
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # a wrong address, silence and another service's reply each fail in their own way
            raise TextpareError(
                f"No Dask scheduler answers at {address} ({first_line(error)}). Start one with `dask scheduler`, and "
                "give its address, such as tcp://10.0.0.5:8786."
            ) from error
        try:
            yield client
        finally:
            with suppress(TimeoutError):
                client.close(_CONNECT_SECONDS)


async def _check_scheduler(address: str) -> None:
    """Raise unless a scheduler replies in time. A `Client` would wait for ever on a port that is open and silent."""
    connection_args = Security().get_connection_args("client")
    async with rpc(address, timeout=_CONNECT_SECONDS, connection_args=connection_args) as peer:
        identity = await asyncio.wait_for(peer.identity(), _CONNECT_SECONDS + 1)
    require(identity["type"] == "Scheduler", f"that is a {identity['type'].lower()}")


class Cluster:
    """An `Answerer` whose model runs on a cluster's workers.

    The scheduler keeps each batch until the client has its answers, so the batches of a dead worker are done again.
    """

    def __init__(self, client: Client, plugin_name: str, tracker: ResourceTracker) -> None:
        self._client = client
        self._plugin_name = plugin_name
        self._tracker = tracker
        self._worker_count = 0  # as last seen while waiting for a result

    @classmethod
    @contextmanager
    def holding(
        cls, client: Client, folder: ModelFolder, locations: dict[str, Any], tracker: ResourceTracker
    ) -> Iterator["Cluster"]:
        """Yield a cluster on which every worker has the model, also one that joins late. Remove it afterwards."""
        plugin = _ModelPlugin(folder, locations)
        try:
            with _cluster_errors():
                client.register_plugin(plugin)
            yield cls(client, plugin.name, tracker)
        finally:
            with suppress(Exception):  # the scheduler may be what has failed
                client.sync(
                    client.scheduler.unregister_worker_plugin, name=plugin.name, callback_timeout=_CONNECT_SECONDS
                )

    @cached_property
    def batch_size(self) -> int:
        """The model's batch size, so that the rows are batched, and their sums rounded, as on one machine."""
        return int(self._result(self._submit(_batch_size)))

    @property
    def labels(self) -> Sequence[str]:
        return self._result(self._submit(_labels))

    def answer_batches(self, batches: Iterable[Sequence[Example]], spec: OutputSpec) -> Iterator[AnswerColumns]:
        return self._map(spec.answer, batches)

    def predict_parts(self, predictor: PartPredictor, parts: list[Part]) -> Iterator[RowCounts]:
        """Yield each part's counts. Those that their workers cannot see come last, and pass through this process."""
        unseen_parts = []
        for part, counts in zip(parts, self._map(predictor.predict_if_visible, parts), strict=True):
            if counts is not None and part.output.exists():
                yield counts
            else:
                unseen_parts.append(part)
        if unseen_parts:
            warn(
                f"The workers cannot see {counted(len(unseen_parts), 'part')} or the output folder under the same "
                "paths, so this process reads and writes those rows."
            )
        yield from predictor.predict(self, unseen_parts)

    def _map(self, function: Callable[..., Any], items: Iterable[Any]) -> Iterator[Any]:
        """Yield `function(model, item)` for each item, in order, with a few items ahead on each worker."""
        running: deque[Future] = deque()
        for item in items:
            running.append(self._submit(function, item))
            while len(running) > _BATCHES_PER_WORKER * max(1, self._worker_count):
                yield self._result(running.popleft())
        while running:
            yield self._result(running.popleft())

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """Have a worker call `function(model, *arguments)`.

        The call is sent as bytes, so that Dask neither looks for its task keys among the texts nor logs a text.
        """
        with _cluster_errors():
            pickled_call = pickle.dumps((function, arguments))
            return self._client.submit(_call_on_worker, self._plugin_name, pickled_call, pure=False)

    def _result(self, future: Future) -> Any:
        """Return a submitted call's result and count its LLM usage, or raise the call's error."""
        with _cluster_errors():
            result, llm_usage = pickle.loads(self._wait_for(future))
        if isinstance(result, Exception):
            raise result
        self._tracker.llm.update(llm_usage)
        return result

    def _wait_for(self, future: Future) -> bytes:
        """Return a worker's pickled reply. Give up if the cluster has had no running worker for too long."""
        worker_last_seen = time.monotonic()
        warned = False
        while True:
            statuses = self._worker_statuses()
            self._worker_count = statuses.count("running")
            with suppress(TimeoutError):
                return future.result(_POLL_SECONDS)
            is_paused = "paused" in statuses
            if self._worker_count:
                worker_last_seen = time.monotonic()
            elif not warned:
                cause = _PAUSED if is_paused else "The cluster has no worker. Start one with `dask worker ADDRESS`."
                warn(f"{cause} Waiting {_WORKER_WAIT_SECONDS} s.")
                warned = True
            has_time_left = time.monotonic() - worker_last_seen < _WORKER_WAIT_SECONDS
            require(has_time_left, _PAUSED if is_paused else "No worker joined the cluster.")

    def _worker_statuses(self) -> list[str]:
        client = self._client
        identity = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=_SCHEDULER_REPLY_SECONDS)
        return [worker["status"] for worker in identity["workers"].values()]


@contextmanager
def _cluster_errors() -> Iterator[None]:
    """Turn Dask's errors into messages that say what to do."""
    try:
        yield
    except TextpareError:
        raise
    except KilledWorker as error:
        raise TextpareError("Several workers died on the same rows. Give each more memory, and repeat.") from error
    except (CancelledError, OSError) as error:
        raise TextpareError("The scheduler went away, and no unfinished file is left. Repeat the command.") from error
    except Exception as error:  # what a scheduler or a worker raised comes here as it is
        raise TextpareError(f"The cluster could not run the model ({first_line(error)}). {_SAME_SETUP}") from error


class _ModelPlugin(WorkerPlugin):
    """Carries the model's files to each worker once, and holds the loaded model there.

    It is built on the client. Dask pickles it, and calls `setup` and `teardown` on each worker's copy.
    """

    def __init__(self, folder: ModelFolder, locations: dict[str, Any]) -> None:
        self.name = f"textpare-{uuid.uuid4().hex}"
        self.client_version = __version__
        # No `Path` is kept, since one from Windows does not unpickle elsewhere.
        self.manifest = folder.manifest
        self.shared = folder.shared
        self.locations = locations
        self.files = pack(folder)

    def setup(self, worker: Any) -> None:
        model_path = unpack(self.files, Path(worker.local_directory, self.name))
        self.folder = ModelFolder(model_path, self.manifest, self.shared)
        self.files = {}  # they are on the worker's disk, and need not stay in its memory
        self.lock = threading.Lock()
        self.tracker = ResourceTracker()

    def teardown(self, worker: Any) -> None:
        remove(self.folder.path.parent)

    @cached_property
    def model(self) -> Predictor:
        require(self.client_version == __version__, f"A worker has textpare {__version__}. {_SAME_SETUP}")
        quiet_libraries()
        return open_model(self.folder, self.tracker, self.locations)


def _call_on_worker(plugin_name: str, pickled_call: bytes) -> bytes:
    """Run a call from `Cluster._submit`. Return its result or its error, pickled with the LLM usage that it took."""
    plugin = cast(_ModelPlugin, get_worker().plugins[plugin_name])
    function, arguments = pickle.loads(pickled_call)
    with plugin.lock:  # a model serves one thread at a time
        usage_before = Counter(plugin.tracker.llm)
        try:
            result = function(plugin.model, *arguments)
        except (TextpareError, OSError) as error:
            result = TextpareError(f"On a worker: {error}")
        return pickle.dumps((result, plugin.tracker.llm - usage_before))


def _batch_size(model: Predictor) -> int:
    return Local(model).batch_size


def _labels(model: Predictor) -> list[str]:
    return list(model.labels)
