"""A replica's loop: read requests, call the model, write answers. One thread does it all."""

import select
import socket
import sys
import time
from dataclasses import dataclass, field
from typing import Any

from . import bodies, memory, wire
from .batching import Batch, Batcher, Piece
from .errors import Refused, is_fatal, is_out_of_memory, own_traceback, refusal_for
from .models.interface import Model

_TURN_SECONDS = 0.0002  # calls that are quicker than this share one write, which would cost more than they do
_READ_BYTES = 1 << 16
_ALIVE_INTERVAL = 0.1
_TRIM_AFTER_IDLE_MS = 1000
_REMEMBERED_FAULTS = 256


@dataclass(slots=True)
class _Request:
    payload: bytes
    instances: list[Any]
    parameters: dict[str, Any]
    pieces: list[Piece] = field(default_factory=list)
    predictions: dict[int, bytes] = field(default_factory=dict)  # JSON, by position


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
        self._unsent: list[bytes] = []
        self._last_sign_of_life = 0.0
        self._shown_faults: set[str] = set()
        model.report_progress_to(self._show_life)

    def run(self) -> None:
        while True:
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
                    if time.monotonic() > turn_ends:
                        break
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
                elif self._arrived.pop(request_id, None) or request_id in self._batched:
                    self._answer(request_id, wire.CALLER_GONE, b"")

    def _oldest_arrival(self) -> tuple[int, bytes]:
        request_id = next(iter(self._arrived))
        return request_id, self._arrived.pop(request_id)

    def _read(self, payload: bytes) -> tuple[list[Any], dict[str, Any]]:
        instances, parameters = bodies.read_request(payload, self._model.top_level_parameters)
        self._model.check(parameters)
        return instances, parameters

    def _run_alone(self, request_id: int, payload: bytes) -> None:
        try:
            instances, parameters = self._read(payload)
            answer = bodies.encode({"predictions": self._predict(instances, parameters)})
        except Exception as error:
            self._fail([request_id], error)
        else:
            self._answer(request_id, 200, answer)

    def _admit(self, request_id: int, payload: bytes) -> None:
        try:
            instances, parameters = self._read(payload)
            lengths = self._model.lengths(instances, parameters)
        except Exception as error:
            self._fail([request_id], error)
            return
        request = self._batched[request_id] = _Request(payload, instances, parameters)
        key = bodies.sharing_key(parameters)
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
            request.instances, request.parameters = self._read(request.payload)  # the failed call may have changed them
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
        instances = [self._batched[piece.request].instances[at] for piece in pieces for at in piece.positions]
        return self._predict(instances, self._batched[pieces[0].request].parameters)

    def _predict(self, instances: list[Any], parameters: dict[str, Any]) -> list[Any]:
        count = len(instances)
        return bodies.as_predictions(self._model.predict(instances, parameters), count)

    def _collect(self, pieces: list[Piece], predictions: list[Any]) -> None:
        """Encode predictions at once, since the model may reuse their buffers in its next call."""
        stop = 0
        for piece in pieces:
            start, stop = stop, stop + len(piece.positions)
            if (request := self._batched.get(piece.request)) is None:
                continue
            try:
                encoded = [bodies.encode(prediction) for prediction in predictions[start:stop]]
            except Refused as error:
                self._fail([piece.request], error)
                continue
            request.predictions.update(zip(piece.positions, encoded, strict=True))
            if len(request.predictions) == len(request.instances):
                in_order = b",".join(request.predictions[at] for at in range(len(request.instances)))
                self._answer(piece.request, 200, b'{"predictions":[%b]}' % in_order)
        self._show_life()

    def _fail(self, request_ids: list[int], error: Exception) -> None:
        refusal, fatal = refusal_for(error), is_fatal(error)
        if refusal is not error and (refusal.status >= 500 or self._model.is_users_code):
            self._show_once(error)
        if fatal:
            self._unsent.insert(0, wire.pack(wire.FATAL))
        for request_id in request_ids:
            self._answer(request_id, refusal.status, refusal.body())
        if fatal:
            self._flush()
            sys.exit(1)

    def _show_once(self, error: Exception) -> None:
        """Print a traceback the first time that each place raises, so that callers can't flood the terminal."""
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        place = f"{type(error)} {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}" if trace else ""
        if place not in self._shown_faults and len(self._shown_faults) < _REMEMBERED_FAULTS:
            self._shown_faults.add(place)
            print(own_traceback(error), end="", file=sys.stderr)

    def _answer(self, request_id: int, status: int, body: bytes) -> None:
        if request := self._batched.pop(request_id, None):
            self._batcher.drop(request.pieces)
        self._unsent.append(wire.pack(wire.ANSWER, request_id, status, body))

    def _show_life(self) -> None:
        now = time.monotonic()
        if self._batched and now - self._last_sign_of_life > _ALIVE_INTERVAL:
            self._last_sign_of_life = now
            self._unsent.append(wire.pack(wire.ALIVE))
            self._flush()

    def _flush(self) -> None:
        if self._unsent:
            self._gateway.sendall(b"".join(self._unsent))
            self._unsent.clear()
