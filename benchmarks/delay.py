"""A TCP proxy on loopback that adds a round-trip time, and limits no bandwidth.

    with delayed([sshd.port], round_trip_seconds=0.05) as (port,):
        ...

It runs in a process of its own, so that it takes no time from the interpreter under test.
"""

import asyncio
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

_LOOPBACK = "127.0.0.1"


@contextmanager
def delayed(ports: Sequence[int], *, round_trip_seconds: float) -> Iterator[list[int]]:
    """For each of `ports`, another that leads to it with the delay."""
    command = [sys.executable, "-P", __file__, str(round_trip_seconds), *map(str, ports)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
        assert proxy.stdout is not None
        yield [int(port) for port in proxy.stdout.readline().split()]


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, seconds: float) -> None:
    clock = asyncio.get_running_loop().time
    in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def accept() -> None:
        with suppress(OSError):
            while data := await source.read(1 << 20):
                in_flight.put_nowait((clock() + seconds, data))
        in_flight.put_nowait((clock() + seconds, b""))

    accepting = asyncio.create_task(accept())
    with suppress(OSError):
        while True:
            due, data = await in_flight.get()
            await asyncio.sleep(due - clock())
            if not data:
                break
            sink.write(data)
            await sink.drain()
    accepting.cancel()
    sink.close()


async def _join(
    port: int, seconds: float, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        far_reader, far_writer = await asyncio.open_connection(_LOOPBACK, port, limit=1 << 20)
    except OSError:
        writer.close()
        return
    await asyncio.gather(_carry(reader, far_writer, seconds), _carry(far_reader, writer, seconds))


async def _serve(round_trip_seconds: float, ports: list[int]) -> None:
    servers = [
        await asyncio.start_server(partial(_join, port, round_trip_seconds / 2), _LOOPBACK, 0)
        for port in ports
    ]
    print(*(server.sockets[0].getsockname()[1] for server in servers), flush=True)
    # It ends when its parent closes the pipe, or dies.
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_serve(float(sys.argv[1]), [int(port) for port in sys.argv[2:]]))
