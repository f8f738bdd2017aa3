"""Loopback TCP proxies, through which a router's connections can be cut or stalled."""

import asyncio
import threading
from contextlib import contextmanager, suppress

_HOST = "127.0.0.1"


def is_kafka_commit(request):
    """An EndTxn request: its API key follows its length."""
    return request[4:6] == (26).to_bytes(2) and int.from_bytes(request[:4]) == len(request) - 4


def is_database_commit(request):
    return request.endswith(b"COMMIT\0")


class Link:
    """One router's way to one service. Its methods may be called from any thread."""

    def __init__(self, loop, routes, is_commit):
        """`routes` pairs each port to listen on with the port that it leads to."""
        self.ports = [port for port, _ in routes]
        self.answers_lost = 0
        self._loop, self._is_commit = loop, is_commit
        self._refusing = self._losing_answers = False
        self._flowing, self._writers = asyncio.Event(), set()
        self._flowing.set()
        self._servers = [self._await(self._listen(*route)) for route in routes]

    @contextmanager
    def cut(self):
        """Breaks every connection, and each new one."""
        self._refusing = True
        self._call(self._break_all)
        try:
            yield
        finally:
            self._refusing = False

    @contextmanager
    def stalled(self):
        """Holds all bytes back. They arrive afterwards, even if their sender has given up."""
        self._call(self._flowing.clear)
        try:
            yield
        finally:
            self._call(self._flowing.set)

    @contextmanager
    def losing_answers(self):
        """Lets each commit through, and breaks its connection in place of the answer."""
        self._losing_answers = True
        try:
            yield
        finally:
            self._losing_answers = False

    def close(self):
        for server in self._servers:
            self._call(server.close)
        self._call(self._break_all)

    def _await(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _call(self, function):
        async def call():
            function()

        self._await(call())

    def _break_all(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _listen(self, port, target):
        async def serve(from_client, to_client):
            writers = [to_client]
            try:
                with suppress(OSError):
                    from_server, to_server = await asyncio.open_connection(_HOST, target)
                    writers.append(to_server)
                    if not self._refusing:
                        self._writers.update(writers)
                        await self._relay(from_client, to_client, from_server, to_server)
            finally:
                self._writers.difference_update(writers)
                for writer in writers:
                    writer.close()

        return await asyncio.start_server(serve, _HOST, port)

    async def _relay(self, from_client, to_client, from_server, to_server):
        doomed = False

        def request_passes(data):
            nonlocal doomed
            doomed = doomed or (self._losing_answers and self._is_commit(data))
            return True

        def answer_passes(_data):
            self.answers_lost += doomed
            return not doomed

        await asyncio.gather(
            self._pump(from_client, to_server, request_passes),
            self._pump(from_server, to_client, answer_passes),
        )

    async def _pump(self, reader, writer, passes):
        with suppress(OSError):
            while (data := await reader.read(2**18)) and passes(data):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()  # a stall hides that the other end has gone, too
        writer.close()


@contextmanager
def network():
    """Gives a function that makes links, which one thread serves."""
    loop, links = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def link(routes, is_commit):
        links.append(Link(loop, routes, is_commit))
        return links[-1]

    async def connections_ended():
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    try:
        yield link
    finally:
        for each in links:
            each.close()
        asyncio.run_coroutine_threadsafe(connections_ended(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
