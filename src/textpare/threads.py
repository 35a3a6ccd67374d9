"""Running compiled code on every core. Kernels, Arrow and onnxruntime all release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_is_nested = ContextVar("is_nested", default=False)  # in a call of `in_threads`, which keeps the cores busy already
_ITEMS_AHEAD = 2  # for each thread; enough to keep it busy, and a bound on memory


def thread_count() -> int:
    """Return how many cores this process may use. `OMP_NUM_THREADS` sets that, as it does for torch."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit):
        return int(limit)
    return _core_count()


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], most_threads: int | None = None
) -> Iterator[Result]:
    """Yield the function's result for each item, in order, with a thread for each core.

    The items are drawn in the caller's thread, a few ahead of the results. A nested call starts no more threads.
    """
    remaining = iter(items)
    first_items = list(islice(remaining, 2))
    all_items = chain(first_items, remaining)
    count = min(thread_count(), most_threads or thread_count())
    if len(first_items) < 2 or count == 1 or _is_nested.get():
        yield from map(function, all_items)
        return

    pool = ThreadPoolExecutor(count)
    running: deque[Future[Result]] = deque()
    try:
        for item in all_items:
            context = copy_context()
            context.run(_is_nested.set, True)
            running.append(pool.submit(context.run, function, item))
            if len(running) > _ITEMS_AHEAD * count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _core_count() -> int:
    from joblib import cpu_count  # which, unlike the standard library's, heeds a container's quota

    return int(cpu_count())
