"""Put load on a server: clients that keep a connection open and send request after request, with little CPU time."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

# A request, and a function that tells from a reply's status and body whether the reply is right.
Exchange = tuple[bytes, Callable[[int, bytes], bool]]


class Reply(NamedTuple):
    seconds: float
    status: int
    is_right: bool


def post(body: Any) -> bytes:
    """Return the HTTP request that posts this body to /predict, as JSON unless it is bytes already."""
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head % len(content) + content


async def client(port: int, exchanges: Iterator[Exchange], seconds: float, pause: float = 0) -> list[Reply]:
    """Send requests for so many seconds, and return the replies. A reply that never comes raises an error."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    replies = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline:
        request, is_right = next(exchanges)
        writer.write(request)
        async with asyncio.timeout(60):
            head = await reader.readuntil(b"\r\n\r\n")
            content_length = int(head.lower().split(b"content-length: ")[1].split(b"\r")[0])
            body = await reader.readexactly(content_length)
            latency = time.perf_counter() - start
            await writer.drain()
        status = int(head[9:12])  # after "HTTP/1.1 "
        replies.append(Reply(latency, status, is_right(status, body)))
        if pause:
            await asyncio.sleep(pause)
    writer.close()
    return replies


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(command: Sequence[object], port: int | None = None, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command during the block. With a `port`, the block starts once the process listens on it."""
    with subprocess.Popen(list(map(str, command)), stdout=sys.stderr, **options) as process:
        try:
            while port and process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield process
        finally:
            process.terminate()
