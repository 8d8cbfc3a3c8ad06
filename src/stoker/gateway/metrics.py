"""The routes' counters as Prometheus's metrics. They are plain numbers until someone scrapes them."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from stoker.gateway.answers import Piecemeal
from stoker.gateway.exposition import CONTENT_TYPE, histograms, series
from stoker.gateway.figures import BATCH_BOUNDS, HOLD_BOUNDS, WAKE_BOUNDS
from stoker.gateway.route import Route

LATENCY_BOUNDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
NOT_FOR_PAGES = "# Cards, runs and cost are left out for a browser, since workloads serve pages from this origin.\n"

_ENDPOINT = ("endpoint",)


def scrape(routes: Collection[Route], more: Iterable[str]) -> Piecemeal:
    families = chain(_of_requests(routes), _of_replicas(routes), more)
    return Piecemeal((text.encode(errors="replace") for text in families), CONTENT_TYPE)


def _of_requests(routes: Collection[Route]) -> Iterator[str]:
    yield series(
        *("stoker_requests_total", "counter", "Requests for a model or server, answered.", ("endpoint", "status")),
        samples=(((each.name, str(status)), count) for each in routes for status, count in each.answered.items()),
    )
    yield series(
        *("stoker_abandoned_requests_total", "counter", "Requests whose caller left before any answer.", _ENDPOINT),
        samples=(((each.name,), each.figures.abandoned) for each in routes),
    )
    yield series(
        *("stoker_open_requests", "gauge", "Requests not yet answered.", _ENDPOINT),
        samples=(((each.name,), each.open_requests) for each in routes),
    )
    yield histograms(
        *("stoker_request_duration_seconds", "From a request's head to its answer's last byte.", _ENDPOINT),
        bounds=LATENCY_BOUNDS,
        samples=(((each.name,), each.figures.latency) for each in routes),
    )
    yield series(
        *("stoker_held_requests", "gauge", "Requests that wait for a replica to start or to have room.", _ENDPOINT),
        samples=(((each.name,), len(each.main.held) + len(each.canary.held)) for each in routes),
    )
    yield histograms(
        *("stoker_hold_duration_seconds", "How long those requests waited that had to.", _ENDPOINT),
        bounds=HOLD_BOUNDS,
        samples=(((each.name,), each.figures.holds) for each in routes),
    )


def _of_replicas(routes: Collection[Route]) -> Iterator[str]:
    yield series(
        *("stoker_endpoint_state", "gauge", "1 for the present state.", ("endpoint", "state")),
        samples=(((each.name, each.state), 1) for each in routes),
    )
    yield series(
        *("stoker_replicas", "gauge", "Replicas that are ready or draining.", _ENDPOINT),
        samples=(((each.name,), len(each.links)) for each in routes),
    )
    yield series(
        *("stoker_starts_total", "counter", "Replicas that became ready.", _ENDPOINT),
        samples=(((each.name,), each.starts) for each in routes),
    )
    yield histograms(
        *("stoker_wake_duration_seconds", "From wanting a replica until it was ready.", ("endpoint", "source")),
        bounds=WAKE_BOUNDS,
        samples=(((each.name, source), wakes) for each in routes for source, wakes in each.figures.wakes.items()),
    )
    yield histograms(
        *("stoker_batch_size", "Instances in each call of a model that batches.", _ENDPOINT),
        bounds=BATCH_BOUNDS,
        samples=(((each.name,), each.figures.batches) for each in routes),
    )
