"""The routes' counters in Prometheus's format. They are plain integers until someone scrapes them."""

from collections.abc import Iterable, Iterator

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stoker.gateway.answers import Answer
from stoker.gateway.route import Route


def scrape(routes: Iterable[Route]) -> Answer:
    return Answer(200, generate_latest(_RouteCollector(routes)), f"content-type: {CONTENT_TYPE_LATEST}\r\n".encode())


class _RouteCollector(Collector):
    def __init__(self, routes: Iterable[Route]) -> None:
        self._routes = routes

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily(
            "stoker_requests", "Requests for a model or server, answered.", labels=["endpoint", "status"]
        )
        waiting = GaugeMetricFamily("stoker_open_requests", "Requests not yet answered.", labels=["endpoint"])
        starts = CounterMetricFamily("stoker_starts", "Replicas that became ready.", labels=["endpoint"])
        state = GaugeMetricFamily("stoker_endpoint_state", "1 for the present state.", labels=["endpoint", "state"])
        for route in self._routes:
            for status, count in sorted(route.answered.items()):
                requests.add_metric([route.name, str(status)], count)
            waiting.add_metric([route.name], route.open_requests)
            starts.add_metric([route.name], route.starts)
            state.add_metric([route.name, route.state], 1)
        yield from (requests, waiting, starts, state)
