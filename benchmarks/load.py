"""Clients that keep a connection open and send one request after another, at as little cost to the CPU as can be."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

Exchange = tuple[bytes, Callable[[int, bytes], bool]]  # a request, and whether a status and body are its right reply


def post(body: Any) -> bytes:
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head % len(content) + content


async def client(
    port: int, exchanges: Iterator[Exchange], seconds: float, pause: float = 0
) -> list[tuple[float, int, bool]]:
    """Each reply's latency and status, and whether it was right. A lost one raises."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    found, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        request, is_right = next(exchanges)
        writer.write(request)
        async with asyncio.timeout(60):
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.lower().split(b"content-length: ")[1].split(b"\r")[0]))
            latency = time.perf_counter() - start
            await writer.drain()
        found.append((latency, int(head[9:12]), is_right(int(head[9:12]), body)))
        if pause:
            await asyncio.sleep(pause)
    writer.close()
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(command: Sequence[object], port: int | None = None, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process meanwhile, once it listens on `port`."""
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
