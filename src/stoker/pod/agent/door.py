"""Lets the server in, and ends the agent when none comes."""

import asyncio
import hmac
import os
import secrets
import socket
import sys
from contextlib import suppress
from typing import NoReturn

import msgspec

from stoker.background import Background
from stoker.host.environment import default_threads
from stoker.host.init import STOP_SIGNALS
from stoker.pod.agent.gauge import Gauge
from stoker.pod.agent.guests import Guests
from stoker.pod.agent.line import Connection
from stoker.pod.agent.messages import Hello, Leaving, News, Refusal, Welcome, digest_of, encode
from stoker.pod.agent.session import Session
from stoker.pod.protocol import PROTOCOL

_MOST_STRANGERS = 64


def serve(door: socket.socket, digest: str, patience: float, has_cards: bool) -> NoReturn:
    asyncio.new_event_loop().run_until_complete(_Door(digest, patience, has_cards).run(door))
    sys.stdout.flush()
    os._exit(0)  # a download's thread would be waited for


class _Door:
    def __init__(self, digest: str, patience: float, has_cards: bool) -> None:
        self._digest = digest
        self._patience = patience
        self._identity = secrets.token_hex(16)
        self._guests = Guests(self._tell)
        self._gauge = Gauge(has_cards, self._tell)
        self._session: Session | None = None
        self._strangers: list[Connection] = []
        self._visits = Background()
        self._admitting = asyncio.Lock()
        self._servers = 0
        self._is_over = asyncio.Event()

    async def run(self, door: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, self._is_over.set)
        self._count_down()
        await self._gauge.read()
        gauging = asyncio.create_task(self._gauge.run())
        listener = await loop.create_server(self._on_connection, sock=door)
        await self._is_over.wait()
        listener.close()
        gauging.cancel()
        self._tell(Leaving())  # before its replicas end, so that none is started here again
        await self._guests.workers.close()

    def _tell(self, news: News) -> None:
        if self._session:
            self._session.tell(news)

    def _count_down(self) -> None:
        def give_up() -> None:
            print(f"No server has been heard for {self._patience:g} s, so this agent ends.")
            self._is_over.set()

        self._countdown = asyncio.get_running_loop().call_later(self._patience, give_up)

    def _on_connection(self) -> Connection:
        connection = Connection(is_trusted=False)
        self._visits.start(self._receive(connection))
        return connection

    async def _receive(self, connection: Connection) -> None:
        if not (hello := await self._hello_from(connection)):
            return
        self._servers += 1
        self._countdown.cancel()
        try:
            async with self._admitting:
                await self._admit(connection, hello)
            await connection.closed.wait()
        finally:
            self._servers -= 1
            if not self._servers:
                self._count_down()

    async def _hello_from(self, connection: Connection) -> Hello | None:
        self._strangers.append(connection)
        if len(self._strangers) > _MOST_STRANGERS:  # the oldest, so that idle ones can't keep the server out
            self._strangers.pop(0).close()
        greeting = await connection.greeting
        with suppress(ValueError):
            self._strangers.remove(connection)
        try:
            hello = msgspec.msgpack.decode(greeting, type=Hello)
        except (ValueError, RecursionError, msgspec.DecodeError):
            hello = None
        if not (hello and hmac.compare_digest(digest_of(hello.token), self._digest)):
            connection.greet(encode(Refusal("does not know this server's token")))
        elif hello.version != PROTOCOL:
            connection.greet(
                encode(Refusal("is of another version of Stoker than the server", is_another_version=True))
            )
        else:
            return hello
        connection.close()
        return None

    async def _admit(self, connection: Connection, hello: Hello) -> None:
        if self._session and self._session.name != hello.session:
            await self._session.end()
            self._session = None
        if connection.closed.is_set():  # the server has given this one up, and may have another
            return
        session = self._session = self._session or Session(hello.session, self._guests, self._gauge, self._tell)
        tags = {key: guest.tag for key, guest in self._guests.by_key.items()}
        welcome = Welcome(self._identity, session.line.received, default_threads(), self._gauge.readings, tags)
        connection.greet(encode(welcome))
        session.line.attach(connection, hello.received)
