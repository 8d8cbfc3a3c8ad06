"""Calls an object that uses a provider's SDK, in a process of its own. SDKs are large, and they block."""

import asyncio
import itertools
import os
import pickle
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from stoker.host.process import Lifeline
from stoker.pools.clouds.errors import CloudError, Fault

_Api = TypeVar("_Api")
_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")

_IDLE_SECONDS = 120
_PATIENCE_SECONDS = 600  # beyond any SDK's own


class Envoy(Generic[_Api]):
    """`_Api` is a Protocol, so that the server imports no SDK. Calls may overlap, each on a thread.

    The process starts with the first call, and ends with the server or when it has long had none.
    """

    def __init__(self, maker: str, *arguments: object) -> None:
        """`maker` is the object's class, as `module:Name`."""
        self._recipe = (maker, arguments)
        self._process: _Process | None = None
        self._starting = asyncio.Lock()
        self._idle: asyncio.TimerHandle | None = None

    async def call(
        self,
        method: Callable[Concatenate[_Api, _Arguments], _Result],
        *arguments: _Arguments.args,
        **keywords: _Arguments.kwargs,
    ) -> _Result:
        """Raises CloudError. If this is cancelled, the call goes on."""
        async with self._starting:
            if not (process := self._process) or process.is_over:
                process = self._process = await _Process.start(self._recipe)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return cast(_Result, await process.ask((method.__name__, arguments, keywords)))
        except TimeoutError:
            process.end()
            raise CloudError(Fault.UNSURE, f"The provider did not answer in {_PATIENCE_SECONDS} s.") from None
        finally:
            if self._idle:
                self._idle.cancel()
            self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, process.end_if_idle)

    async def close(self) -> None:
        if self._idle:
            self._idle.cancel()
        if self._process:
            self._process.end()
            await asyncio.wait([self._process.reading])


class Envoys(Generic[_Api]):
    """One for each place that is called, so that its callers share a process."""

    def __init__(self) -> None:
        self._all: dict[Hashable, Envoy[_Api]] = {}

    def of(self, maker: str, *arguments: Hashable) -> Envoy[_Api]:
        if (key := (maker, arguments)) not in self._all:
            self._all[key] = Envoy(maker, *arguments)
        return self._all[key]

    async def close(self) -> None:
        await asyncio.gather(*(envoy.close() for envoy in self._all.values()))


class _Process:
    def __init__(self, process: asyncio.subprocess.Process, lifeline: Lifeline) -> None:
        self.is_over = False
        self._process, self._lifeline = process, lifeline
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self.reading = asyncio.create_task(self._read())

    @classmethod
    async def start(cls, recipe: object) -> "_Process":
        lifeline = Lifeline()
        try:
            process = await lifeline.start_module(
                "stoker.pools.clouds.envoy_process",
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,  # SDKs log signed addresses
                env={**os.environ, "AWS_MAX_ATTEMPTS": os.environ.get("AWS_MAX_ATTEMPTS", "5")},
            )
        except BaseException as error:
            lifeline.cut()
            if isinstance(error, OSError):
                raise CloudError(Fault.UNSURE, f"The SDK's process could not be started: {error}.") from None
            raise
        started = cls(process, lifeline)
        started._send(recipe)
        return started

    async def ask(self, call: object) -> Any:
        number = next(self._numbers)
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        self._send((number, call))
        if isinstance(outcome := await asyncio.shield(answer), CloudError):
            raise outcome
        return outcome

    def end_if_idle(self) -> None:
        if not self._answers:
            self.end()

    def end(self) -> None:
        self.is_over = True
        self._lifeline.cut()

    def _send(self, message: object) -> None:
        assert self._process.stdin is not None
        with suppress(RuntimeError):  # it has just ended, which `_read` is about to find
            self._process.stdin.write(pickle.dumps(message))

    async def _read(self) -> None:
        output = self._process.stdout
        assert output is not None
        try:
            with suppress(asyncio.IncompleteReadError):
                while True:
                    number, outcome = pickle.loads(
                        await output.readexactly(int.from_bytes(await output.readexactly(4)))
                    )
                    self._answers.pop(number).set_result(outcome)
        finally:
            self.end()
            for answer in self._answers.values():
                answer.set_result(CloudError(Fault.UNSURE, "The SDK's process ended before the provider answered."))
        await self._process.wait()
