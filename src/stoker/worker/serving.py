"""A replica's loop: read requests, call the model, write answers. One thread does it all."""

import select
import socket
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import msgspec

from . import asking, bodies, calls, memory, wire
from .asking import Asked
from .batching import Batch, Batcher, Piece
from .errors import is_fatal, is_out_of_memory, own_traceback, refusal_for
from .models.interface import Model
from .streams import Streams

_TURN_SECONDS = 0.0002  # calls that are quicker than this share one write, which would cost more than they do
_READ_BYTES = 1 << 16
_ALIVE_INTERVAL = 0.1
_TRIM_AFTER_IDLE_MS = 1000
_REMEMBERED_FAULTS = 256


@dataclass(slots=True)
class _Request:
    payload: bytes
    asked: Asked
    tokens: int
    pieces: list[Piece] = field(default_factory=list)
    predictions: dict[int, Any] = field(default_factory=dict)  # as `asked` keeps them, by position


def introduce(model: Model, gateway: socket.socket) -> None:
    """A description that is too long for this is asked for when it is wanted."""
    if len(description := msgspec.msgpack.encode(model.describe())) <= wire.MAX_DESCRIPTION_BYTES:
        gateway.sendall(wire.pack(wire.DESCRIPTION, payload=description))


class Serving:
    def __init__(self, model: Model, gateway: socket.socket) -> None:
        self._model = model
        self._gateway = gateway
        gateway.settimeout(None)  # the model may have set a default for all sockets
        self._readable = select.poll()
        self._readable.register(gateway, select.POLLIN)
        self._reader = wire.FrameReader()
        self._arrived: dict[int, bytes] = {}
        self._batched: dict[int, _Request] = {}
        self._batcher = Batcher(model.batch or 1)
        self._streams = Streams(model.streams_at_once)
        self._unsent: list[bytes] = []
        self._last_sign_of_life = 0.0
        self._shown_faults: set[str] = set()
        model.report_progress_to(self._show_life)

    def run(self) -> None:
        while True:
            if self._streams.works:
                self._run_streams()
                if self._streams.has_the_model_to_itself:
                    continue
            else:
                self._receive(wait=not (self._arrived or self._batcher))
            if self._model.batch:
                while self._arrived:
                    self._admit(*self._oldest_arrival())
                self._flush()
                if self._batcher:
                    self._run_batch(self._batcher.take())
            else:
                self._flush()
                turn_ends = time.monotonic() + _TURN_SECONDS
                while self._arrived:
                    self._run_alone(*self._oldest_arrival())
                    if time.monotonic() > turn_ends or self._streams.works:
                        break
            self._flush()

    def _run_streams(self) -> None:
        """One piece of each. Before that, it looks for callers who have left or fallen behind."""
        has_other_work = (self._arrived or self._batcher) and not self._streams.has_the_model_to_itself
        if not has_other_work and not self._streams.due():
            self._readable.poll(1000 * _ALIVE_INTERVAL)
        self._receive(wait=False)
        for request_id in self._streams.due():
            try:
                if chunk := self._streams.step(request_id):
                    self._unsent.append(wire.pack(wire.CHUNK, request_id, 200, chunk))
            except StopIteration as end:
                self._answer(request_id, 200, end.value)
            except Exception as error:
                self._fail([request_id], error)
            self._flush()
        self._show_life()  # also while it only waits for a slow reader, which is no hang
        self._flush()

    def _receive(self, wait: bool) -> None:
        readable = bool(self._readable.poll(_TRIM_AFTER_IDLE_MS if wait else 0))
        if wait and not readable:
            memory.return_freed_memory()
            readable = True  # recv waits
        while readable:
            data = self._gateway.recv(_READ_BYTES)
            readable = len(data) == _READ_BYTES and bool(self._readable.poll(0))
            if not data:
                sys.exit(0)
            for kind, request_id, _, payload in self._reader.feed(data):
                if kind == wire.PREDICT:
                    self._arrived[request_id] = payload
                elif kind == wire.PAUSE:
                    self._streams.pause(request_id)
                elif kind == wire.RESUME:
                    self._streams.resume(request_id)
                else:
                    self._cancel(request_id)

    def _cancel(self, request_id: int) -> None:
        work = self._streams.remove(request_id)
        if work or self._arrived.pop(request_id, None) or request_id in self._batched:
            try:
                if work:
                    work.close()  # this runs the model's `finally` blocks
            except Exception as error:
                self._fail([request_id], error)
            else:
                self._answer(request_id, wire.CALLER_GONE, b"")

    def _oldest_arrival(self) -> tuple[int, bytes]:
        request_id = next(iter(self._arrived))
        return request_id, self._arrived.pop(request_id)

    def _read(self, request_id: int, payload: bytes) -> Asked | None:
        """None for a request that is no prediction. It has then been answered, or has become a stream."""
        asked = asking.read(self._model, payload)
        if isinstance(asked, Asked):
            return asked
        self._answer(request_id, 200, asked) if isinstance(asked, bytes) else self._streams.add(request_id, asked)
        return None

    def _run_alone(self, request_id: int, payload: bytes) -> None:
        try:
            if payload[:1] != calls.MARK:  # the usual case, kept short
                instances, parameters = bodies.read_request(payload, self._model.top_level_parameters)
                self._model.check(parameters)
                answer = bodies.encode({"predictions": self._predict(instances, parameters, False)})
            elif asked := self._read(request_id, payload):
                predictions = self._predict(asked.instances, asked.parameters, asked.needs_arrays)
                answer = asked.answer(list(map(asked.keep, predictions)), 0)
            else:
                return
        except Exception as error:
            self._fail([request_id], error)
        else:
            self._answer(request_id, 200, answer)

    def _admit(self, request_id: int, payload: bytes) -> None:
        try:
            if (asked := self._read(request_id, payload)) is None:
                return
            lengths = self._model.lengths(asked.instances, asked.parameters)
        except Exception as error:
            self._fail([request_id], error)
            return
        tokens = sum(lengths) if self._model.counts_tokens else 0
        request = self._batched[request_id] = _Request(payload, asked, tokens)
        key = bodies.sharing_key(asked.parameters)
        request.pieces = self._batcher.add(request_id, key, lengths, self._model.piece_size)
        self._show_life()

    def _run_batch(self, batch: Batch) -> None:
        started = time.perf_counter()
        try:
            predictions = self._predict_pieces(batch.pieces)
        except Exception as error:
            if len(batch.pieces) == 1 or is_fatal(error):
                self._fail(list({piece.request for piece in batch.pieces}), error)
                return
            if is_out_of_memory(error):
                self._batcher.record_out_of_memory(batch)
        else:
            self._batcher.record(batch, time.perf_counter() - started)
            self._collect(batch.pieces, predictions)
            return
        self._run_apart(batch.pieces)  # outside the handler, whose traceback would keep the batch's tensors alive

    def _run_apart(self, pieces: list[Piece]) -> None:
        """Find out whose instance spoiled a shared call."""
        for request_id in {piece.request for piece in pieces}:
            request = self._batched[request_id]
            request.asked = self._read(request_id, request.payload) or request.asked  # the call may have changed it
        for piece in pieces:
            if piece.request in self._batched:
                try:
                    predictions = self._predict_pieces([piece])
                except Exception as error:
                    self._fail([piece.request], error)
                else:
                    self._collect([piece], predictions)
                self._flush()

    def _predict_pieces(self, pieces: list[Piece]) -> list[Any]:
        each = [self._batched[piece.request].asked for piece in pieces]
        instances = [asked.instances[at] for asked, piece in zip(each, pieces, strict=True) for at in piece.positions]
        self._unsent.append(wire.pack(wire.BATCH, len(instances)))
        return self._predict(instances, each[0].parameters, any(asked.needs_arrays for asked in each))

    def _predict(self, instances: list[Any], parameters: dict[str, Any], keeps_arrays: bool) -> list[Any]:
        count = len(instances)
        return bodies.as_predictions(self._model.predict(instances, parameters), count, keeps_arrays)

    def _collect(self, pieces: list[Piece], predictions: list[Any]) -> None:
        """Copy predictions at once, since the model may reuse their buffers in its next call."""
        stop = 0
        for piece in pieces:
            start, stop = stop, stop + len(piece.positions)
            if (request := self._batched.get(piece.request)) is None:
                continue
            asked, kept = request.asked, request.predictions
            try:
                kept.update(zip(piece.positions, map(asked.keep, predictions[start:stop]), strict=True))
                if len(kept) == len(asked.instances):
                    self._answer(piece.request, 200, asked.answer([kept[at] for at in sorted(kept)], request.tokens))
            except Exception as error:
                self._fail([piece.request], error)
        self._show_life()

    def _fail(self, request_ids: list[int], error: Exception) -> None:
        refusal, fatal = refusal_for(error), is_fatal(error)
        if refusal is not error and (refusal.status >= 500 or self._model.is_users_code):
            self._show_once(request_ids[0], refusal.status, error)
        if fatal:
            self._unsent.insert(0, wire.pack(wire.FATAL))
        for request_id in request_ids:
            self._answer(request_id, refusal.status, refusal.body())
        if fatal:
            self._flush()
            sys.exit(1)

    def _show_once(self, request_id: int, status: int, error: Exception) -> None:
        """Send a traceback the first time that each place raises, so that callers can't flood the log."""
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        place = f"{type(error)} {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}" if trace else ""
        if place not in self._shown_faults and len(self._shown_faults) < _REMEMBERED_FAULTS:
            self._shown_faults.add(place)
            self._unsent.append(wire.pack(wire.TRACEBACK, request_id, status, own_traceback(error).encode()))

    def _answer(self, request_id: int, status: int, body: bytes) -> None:
        if request := self._batched.pop(request_id, None):
            self._batcher.drop(request.pieces)
        elif self._streams.works:
            self._streams.remove(request_id)
        self._unsent.append(wire.pack(wire.ANSWER, request_id, status, body))

    def _show_life(self) -> None:
        now = time.monotonic()
        if (self._batched or self._streams.works) and now - self._last_sign_of_life > _ALIVE_INTERVAL:
            self._last_sign_of_life = now
            self._unsent.append(wire.pack(wire.ALIVE))
            self._flush()

    def _flush(self) -> None:
        if self._unsent:
            self._gateway.sendall(b"".join(self._unsent))
            self._unsent.clear()
