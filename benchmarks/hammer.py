"""A light HTTP client that keeps several connections busy, so that the server is what is timed."""

import asyncio
import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import uvloop

_LENGTH = re.compile(rb"content-length: (\d+)")


@dataclass
class Result:
    seconds: float = 0.0
    statuses: Counter = field(default_factory=Counter)
    latencies: list[float] = field(default_factory=list)

    @property
    def rate(self) -> float:
        assert set(self.statuses) == {200}, self.statuses
        return self.statuses[200] / self.seconds


def request(path: str, body: dict | None = None) -> bytes:
    content = b"" if body is None else json.dumps(body).encode()
    head = f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
    return head.encode() + content


def hammer(port: int, requests: Iterator[bytes], connections: int, seconds: float = 3600) -> Result:
    """Until the requests or the seconds run out."""
    result, started = Result(), time.perf_counter()

    async def keep_asking() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for each in requests:
            sent = time.perf_counter()
            writer.write(each)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(_LENGTH.search(head)[1]))
            result.statuses[int(head[9:12])] += 1
            result.latencies.append(time.perf_counter() - sent)
            if sent - started > seconds:
                break
        writer.close()

    async def together() -> None:
        await asyncio.gather(*(keep_asking() for _ in range(connections)))

    uvloop.run(together())
    result.seconds = time.perf_counter() - started
    return result
