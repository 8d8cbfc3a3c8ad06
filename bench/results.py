"""What a run has measured, as plain data."""

import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


class Failure(Exception):
    """A contender gave no valid figure. The message is shown in its row."""


@dataclass
class Row:
    """One contender's samples on one line of the benchmark."""

    name: str
    is_peer: bool
    samples: list[float] = field(default_factory=list)
    memory_mib: list[float] = field(default_factory=list)
    phases: dict[str, list[float]] = field(default_factory=dict)
    details: dict[str, list[str]] = field(default_factory=dict)
    failure: str | None = None

    @property
    def median(self) -> float | None:
        """A failure in any round withdraws the figure."""
        return statistics.median(self.samples) if self.samples and self.failure is None else None

    def note(self, **details: str) -> None:
        """Keep every value seen, since a choice made at start-up may differ between rounds."""
        for name, value in details.items():
            if value not in self.details.setdefault(name, []):
                self.details[name].append(value)


@dataclass
class Table:
    title: str
    unit: str  # empty where each row is a figure of its own, whose name has the unit
    higher_is_better: bool = False
    rows: dict[str, Row] = field(default_factory=dict)

    def row(self, name: str, is_peer: bool) -> Row:
        return self.rows.setdefault(name, Row(name, is_peer))

    def record(self, name: str, *samples: float, **details: str) -> None:
        row = self.row(name, is_peer=False)
        row.samples += samples
        row.note(**details)

    @contextmanager
    def attempt(self, name: str, is_peer: bool = False) -> Iterator[None]:
        """A failure ends the block, and goes into the row of that name."""
        print(f"{self.title}: {name}", file=sys.stderr)
        try:
            yield
        except Failure as failure:
            self.row(name, is_peer).failure = str(failure)

    def median(self, name: str) -> float | None:
        return self.rows[name].median if name in self.rows else None

    def ranked_peers(self) -> list[Row]:
        """The peers that have a figure, best first."""
        measured = [row for row in self.rows.values() if row.is_peer and row.median is not None]
        return sorted(measured, key=lambda row: row.median or 0, reverse=self.higher_is_better)

    def advantage(self, name: str, over: str) -> float | None:
        """How many times better one row is than another."""
        ours, theirs = self.median(name), self.median(over)
        if not ours or not theirs:
            return None
        return ours / theirs if self.higher_is_better else theirs / ours


def empty_tables() -> dict[str, Table]:
    return {
        "wake": Table("Request to a sleeping DistilBERT, until its answer", "ms", higher_is_better=False),
        "noop": Table("No-op model, 32 connections", "req/s", higher_is_better=True),
        "latency": Table("No-op model, 1 connection, median latency", "µs", higher_is_better=False),
        "bert": Table("DistilBERT, texts of 5 to 100 words, 32 connections", "req/s", higher_is_better=True),
        "rss": Table("The server's own memory (RSS) after load", "MiB", higher_is_better=False),
        "sharing": Table("Many models on one simulated card", ""),
        "memory": Table("Each further running MiniLM, at rest (PSS)", "MiB", higher_is_better=False),
        "scale": Table("Many endpoints defined", ""),
        "scale_noop": Table("No-op model among many endpoints, 32 connections", "req/s", higher_is_better=True),
        "overhead": Table(
            "No-op model on a priced card, with half a core, 32 connections", "req/s", higher_is_better=True
        ),
        "overhead_cpu": Table("The server's CPU time for each of those requests", "µs"),
        "overhead_share": Table("The part of that rate which accounting and metrics cost", "%"),
        "proxy": Table("A trivial HTTP server, 32 connections", "req/s", higher_is_better=True),
        "proxy_latency": Table("A trivial HTTP server, 1 connection, median latency", "µs"),
        "proxy_wake": Table("A trivial HTTP server that is not running, until its answer", "ms"),
        "pod_wake": Table("An endpoint that has no pod, until its answer", "ms"),
        "api_idle": Table("An idle server with a Kubernetes pool", ""),
        "help": Table("Listing the commands, in a fresh process", "ms"),
        "check_one": Table("Checking one manifest, in a fresh process", "ms"),
        "check_many": Table("Checking 1,000 manifests, in a fresh process", "ms"),
        "cost": Table("A year of 200 workloads' costs, with advice, in a fresh process", "ms"),
        "cost_store": Table("The ledger of 200 workloads", ""),
        "job_start": Table("From submitting a job to its first instruction, on a free simulated card", "ms"),
        "job_steps": Table("From one step's only instruction to the next step's", "ms"),
        "queue_noop": Table("No-op model beside queued jobs, 32 connections", "req/s", higher_is_better=True),
        "queue_latency": Table("No-op model beside queued jobs, 1 connection, median latency", "µs"),
    }
