"""Who runs on each line, and with which settings. README.md gives the reasons."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench import distilbert, environments
from bench.options import Options

SERVERS = Path(__file__).resolve().parent / "servers"
ENDPOINT = "model"

STOKER = "Stoker"
STOKER_STOCK = "Stoker, stock kernel"
STOKER_SPAWN = "Stoker, --wake spawn"
FASTAPI = "FastAPI"
FASTAPI_TWO_WORKERS = "FastAPI, 2 workers"


@dataclass(frozen=True)
class Contender:
    name: str
    peer: str | None  # the environment that it runs in; None for Stoker
    command: tuple[str, ...]  # {port} and {home} are filled in at launch, here and in env
    path: str
    env: dict[str, str] = field(default_factory=dict)

    def variant(self, label: str, *arguments: str, **env: str) -> "Contender":
        name = f"{self.name}, {label}" if label else self.name
        return replace(self, name=name, command=(*self.command, *arguments), env={**self.env, **env})


def for_noop(options: Options) -> list[Contender]:
    peers = [
        _FASTAPI,
        _FASTAPI.variant("2 workers", "--workers", "2"),
        _MOSEC,
        _MOSEC.variant("batched", BENCH_BATCH="16"),
        _LITSERVE,
        _LITSERVE.variant("async", BENCH_ASYNC="1"),
        _LITSERVE.variant("async, fast queue", BENCH_ASYNC="1", BENCH_FAST_QUEUE="1"),
        _LITSERVE.variant("batched, fast queue", BENCH_BATCH="16", BENCH_FAST_QUEUE="1"),
        _KSERVE,
        *_RAYS,
    ]
    return [_stoker(f"{SERVERS / 'noop.py'}:predict", options.threads, gpu=0), *_chosen(peers, options)]


def for_bert(options: Options) -> list[Contender]:
    stoker = _stoker(distilbert.stoker_argument(), options.threads, options.gpu)
    peers = [_FASTAPI, _KSERVE]
    for peer in (_MOSEC, _LITSERVE, *_RAYS):
        peers += [peer, peer.variant("batched", BENCH_BATCH=str(options.batch))]
    return [
        stoker.variant("", "--kernel", "auto"),
        stoker.variant("stock kernel", "--kernel", "stock"),
        *_chosen(peers, options, BENCH_MODEL=distilbert.folder()),
    ]


def for_wake(options: Options) -> list[Contender]:
    stoker = _stoker(distilbert.stoker_argument(), options.threads, options.gpu).variant("", "--sleep-after", "1s")
    rays = [ray.variant("", **_RAY_FROM_ZERO) for ray in _RAYS]
    return [
        stoker.variant("", "--wake", "fork"),
        stoker.variant("--wake spawn", "--wake", "spawn"),
        *_chosen([_FASTAPI, _MOSEC, _LITSERVE, _KSERVE, *rays], options, BENCH_MODEL=distilbert.folder()),
    ]


def stoker_server(name: str, *arguments: str) -> Contender:
    command = (sys.executable, "-m", "stoker", "server", "--port", "0", "--api-port", "0", *arguments)
    return Contender(name, None, command, f"/endpoints/{ENDPOINT}/predict", {"STOKER_HOME": "{home}/state"})


def _stoker(model: str, threads: int, gpu: int) -> Contender:
    settings = f"--name {ENDPOINT} --port {{port}} --threads {threads} --gpu {gpu}".split()
    command = (sys.executable, "-m", "stoker", "serve", model, *settings)
    return Contender(STOKER, None, command, f"/endpoints/{ENDPOINT}/predict", {"STOKER_HOME": "{home}"})


def _chosen(peers: list[Contender], options: Options, **env: str) -> list[Contender]:
    threads = dict.fromkeys(("BENCH_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(options.threads))
    return [peer.variant("", **threads, **env) for peer in peers if peer.peer in options.peers]


def _peer(name: str, peer: str, arguments: str, path: str, **env: str) -> Contender:
    shared = {"PYTHONPATH": str(SERVERS), "BENCH_PORT": "{port}", "TOKENIZERS_PARALLELISM": "false", "TMPDIR": "{home}"}
    return Contender(name, peer, (str(environments.python(peer)), *arguments.split()), path, {**shared, **env})


_FASTAPI = _peer(
    FASTAPI,
    "fastapi",
    "-m uvicorn fastapi_app:app --port {port} --loop uvloop --http httptools --no-access-log --log-level warning",
    "/predict",
)
_KSERVE = _peer("KServe", "kserve", "-m kserve_app", "/v1/models/model:predict", PYTHONWARNINGS="ignore")
_LITSERVE = _peer("LitServe", "litserve", "-m litserve_app", "/predict")
_MOSEC = _peer(
    "mosec", "mosec", "-m mosec_app --address 127.0.0.1 --port {port} --timeout 120000 --log-level error", "/inference"
)

_RAY = _peer("Ray Serve", "ray", "-m ray_app", "/", RAY_USAGE_STATS_ENABLED="0", RAY_TMPDIR="{home}")
_RAY_OPTIMIZED = _RAY.variant("optimized", RAY_SERVE_THROUGHPUT_OPTIMIZED="1")
_RAY_HAPROXY = _RAY_OPTIMIZED.variant(
    "HAProxy",
    RAY_SERVE_ENABLE_HA_PROXY="1",
    # Ray's default of 4 threads only contends for the cores: one is enough for a single replica.
    RAY_SERVE_HAPROXY_NBTHREAD="1",
    # By default these are at fixed paths, which a real cluster on this machine might be using.
    RAY_SERVE_HAPROXY_CONFIG_FILE_LOC="{home}/haproxy.cfg",
    RAY_SERVE_HAPROXY_SOCKET_PATH="{home}/admin.sock",
    RAY_SERVE_HAPROXY_EXPORTER_SOCKET_PATH="{home}/exporter.sock",
    RAY_SERVE_HAPROXY_METRICS_SOCKET_PATH="{home}/metrics.sock",
    RAY_SERVE_HAPROXY_SERVER_STATE_BASE="{home}",
    RAY_SERVE_HAPROXY_SERVER_STATE_FILE="{home}/server-state",
)
_RAYS = (_RAY, _RAY_OPTIMIZED, _RAY_HAPROXY)
_RAY_FROM_ZERO = {
    "BENCH_FROM_ZERO": "1",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.05",
    "RAY_SERVE_HANDLE_AUTOSCALING_METRIC_PUSH_INTERVAL_S": "0.1",
    "RAY_SERVE_REPLICA_AUTOSCALING_METRIC_PUSH_INTERVAL_S": "0.1",
    "RAY_SERVE_ROUTER_RETRY_MAX_BACKOFF_S": "0.05",
    "RAY_SERVE_HAPROXY_BROADCAST_COALESCE_S": "0.01",
    "RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S": "0",  # only shortens the wait for it to fall asleep
}
