"""Stoker's targets, judged from the tables."""

from dataclasses import dataclass

from bench import jobs, kubernetes, memory, overhead, proxy, scale, sharing
from bench.contenders import FASTAPI, FASTAPI_TWO_WORKERS, STOKER, STOKER_STOCK
from bench.results import Table
from bench.wake import TEMPLATE_GONE

_COMMANDS = (  # each one's table, its line, and its limit in ms
    ("help", "The list of commands", 150),
    ("check_one", "One file", 500),
    ("check_many", "1,000 files", 10_000),
    ("cost", "A year", 1000),
)


@dataclass(frozen=True)
class Verdict:
    line: str
    target: str
    measured: str = ""
    met: bool | None = None  # None when there is nothing to compare


def judge(tables: dict[str, Table]) -> list[Verdict]:
    verdicts = []
    if table := tables.get("wake"):
        verdicts.append(_against_best_peer("Wake", table, STOKER, 30))
        verdicts.append(_against_best_peer("Wake, template gone", table, TEMPLATE_GONE, 10))
    if table := tables.get("noop"):
        verdicts.append(_against_best_peer("No-op throughput", table, STOKER, 2.5))
    if table := tables.get("latency"):
        verdicts.append(_latency(table))
    if table := tables.get("bert"):
        verdicts.append(_against_best_peer("DistilBERT throughput", table, STOKER, 1.5 if _kernels(table) else 1.2))
    if table := tables.get("rss"):
        verdicts.append(_rss(table))
    if table := tables.get("sharing"):
        verdicts += _sharing(table)
    if table := tables.get("memory"):
        verdicts.append(_further_minilm(table))
    if table := tables.get("scale"):
        verdicts += _scale(table)
        verdicts.append(_speed_kept("throughput", tables.get("scale_noop"), scale.MANY, scale.ONE, "one"))
    if table := tables.get("overhead_share"):
        verdicts.append(_overhead(table))
    if table := tables.get("proxy"):
        verdicts.append(_proxy_rate(table))
    if table := tables.get("proxy_latency"):
        verdicts.append(_added("Proxy, 1 connection", table, STOKER, proxy.DIRECT, 500))
    if table := tables.get("proxy_wake"):
        kinds = [kind for kind in (proxy.COMMAND, proxy.CONTAINER) if proxy.woken(kind) in table.rows]
        verdicts += [_added(f"{kind}'s wake", table, proxy.woken(kind), proxy.alone(kind), 100) for kind in kinds]
    if table := tables.get("pod_wake"):
        kinds = [proxy.CONTAINER, kubernetes.MODEL]
        verdicts += [_added(f"{kind}'s pod", table, proxy.woken(kind), proxy.alone(kind), 300) for kind in kinds]
    if table := tables.get("api_idle"):
        verdicts.append(_under(f"{kubernetes.ENDPOINTS} idle endpoints", table, kubernetes.RATE, 1, " a second"))
    for key, line, limit in _COMMANDS:
        if table := tables.get(key):
            names = [row.name for row in table.rows.values() if not row.is_peer]
            verdicts += [_under(f"{line}: {name}", table, name, limit, " ms") for name in names]
    if table := tables.get("job_start"):
        verdicts += [_under(f"A job's start: {name}", table, name, 200, " ms") for name in (jobs.CLIENT, jobs.COMMAND)]
    if table := tables.get("job_steps"):
        verdicts.append(_under("Between two steps", table, jobs.STEPS, 100, " ms"))
    for key, what in (("queue_noop", "throughput"), ("queue_latency", "speed with 1 connection")):
        if table := tables.get(key):
            verdicts.append(_speed_kept(what, table, jobs.MANY, jobs.NONE, "none"))
    return verdicts


def remarks(tables: dict[str, Table]) -> list[str]:
    """What a reader needs beside the verdicts."""
    notes = []
    if table := tables.get("noop"):
        names = [row.name for row in table.ranked_peers()]
        if names[1:] and names[0] == FASTAPI_TWO_WORKERS and (ratio := table.advantage(STOKER, names[1])):
            notes.append(f"No-op throughput is {ratio:.2f} times that of the best peer with one worker ({names[1]}).")
    if (table := tables.get("bert")) and table.median(STOKER):
        notes.append(_kernel_share(table))
    if "sharing" in tables:
        notes.append(sharing.CONDITIONS)
    if any(row.is_peer and row.failure for table in tables.values() for row in table.rows.values()):
        notes.append("Some peers failed, and the verdicts compare only with those that did not.")
    return notes


def _against_best_peer(line: str, table: Table, name: str, factor: float) -> Verdict:
    target = f"{factor:g} times the best peer"
    peers = table.ranked_peers()
    if not peers or (ratio := table.advantage(name, peers[0].name)) is None:
        return Verdict(line, target)
    return Verdict(line, target, f"{ratio:.2f} times ({peers[0].name})", ratio >= factor)


def _latency(table: Table) -> Verdict:
    line, limit = "No-op latency", 1.5
    target = f"at most {limit} times FastAPI's"
    if (ratio := table.advantage(FASTAPI, over=STOKER)) is None:
        return Verdict(line, target)
    return Verdict(line, target, f"{ratio:.2f} times", ratio <= limit)


def _rss(table: Table) -> Verdict:
    limit, most = 100, max(sample for row in table.rows.values() for sample in row.samples)
    return Verdict("The server's own memory", f"under {limit} MiB", f"{most:.1f} MiB at most", most < limit)


def _sharing(table: Table) -> list[Verdict]:
    answers, room = (
        ("Simulated card: failed or wrong answers", "0"),
        ("Simulated card: memory", "never over the card's"),
    )
    if (card := table.median(sharing.CARD)) is None:
        return [Verdict(*answers), Verdict(*room)]
    bad, sent = table.median(sharing.BAD), table.median(sharing.REQUESTS)
    most = max(*table.rows[sharing.RESERVED].samples, *table.rows[sharing.HELD].samples)
    return [
        Verdict(*answers, f"{bad:,} of {sent:,}", bad == 0),
        Verdict(*room, f"{most:,.0f} of {card:,.0f} MiB at most", most <= card),
    ]


def _further_minilm(table: Table) -> Verdict:
    line, limit = "Each further MiniLM", 170
    target = f"at most {limit} MiB"
    if (cost := table.median(STOKER)) is None:
        return Verdict(line, target)
    ratio = table.advantage(STOKER, memory.PLAIN)
    beside = f"; a plain process takes {ratio:.2f} times that" if ratio else ""
    return Verdict(line, target, f"{cost:.1f} MiB{beside}", cost <= limit)


def _scale(table: Table) -> list[Verdict]:
    def under(line: str, name: str, limit: int, unit: str) -> Verdict:
        return _under(f"{scale.MANY}: {line}", table, name, limit, unit)

    return [
        under("`stoker ls`", scale.LS, 1000, " ms"),
        under("idle, the server process", scale.IDLE_SERVER, 2, "% of a core"),
        under("idle, all its processes", scale.IDLE_ALL, 2, "% of a core"),
    ]


def _under(line: str, table: Table, name: str, limit: int, unit: str) -> Verdict:
    target = f"under {limit:,}{unit}"
    if (value := table.median(name)) is None:
        return Verdict(line, target)
    return Verdict(line, target, f"{value:,.1f}{unit}", value < limit)


def _speed_kept(what: str, table: Table | None, many: str, few: str, how_few: str) -> Verdict:
    line, least = f"{many}: no-op {what}", 0.9
    target = f"at least {least:.0%} of that with {how_few}"
    if table is None or (ratio := table.advantage(many, over=few)) is None:
        return Verdict(line, target)
    return Verdict(line, target, f"{ratio:.1%}", ratio >= least)


def _overhead(table: Table) -> Verdict:
    line, limit = "Accounting and metrics", 0.05
    target = f"under {limit:.0%} of the no-op rate"
    if (percent := table.median(overhead.LOST)) is None:
        return Verdict(line, target)
    return Verdict(line, target, f"{percent:.1f}%", percent / 100 < limit)


def _proxy_rate(table: Table) -> Verdict:
    line, least = "Proxy, 32 connections", 8000
    target = f"at least {least:,} req/s"
    if (rate := table.median(STOKER)) is None:
        return Verdict(line, target)
    return Verdict(line, target, f"{rate:,.0f} req/s", rate >= least)


def _added(line: str, table: Table, name: str, without: str, limit: int) -> Verdict:
    target = f"at most {limit} {table.unit} added"
    ours, bare = table.median(name), table.median(without)
    if ours is None or bare is None:
        return Verdict(line, target)
    return Verdict(line, target, f"{ours - bare:,.0f} {table.unit}", ours - bare <= limit)


def _kernels(table: Table) -> list[str]:
    """The faster kernels that qualified in any round."""
    return [kernel for kernel in table.rows[STOKER].details.get("kernel", []) if kernel != "stock"]


def _kernel_share(table: Table) -> str:
    if not (kernels := _kernels(table)):
        return "No faster kernel qualified on this machine, so none of the DistilBERT gain comes from one."
    if (gain := table.advantage(STOKER, STOKER_STOCK)) is None:
        return "The kernel's share is unknown, because the run on the stock kernel failed."
    text = f"The {' or '.join(kernels)} kernel gives {gain:.2f} times the rate of Stoker on the stock kernel"
    if peers := table.ranked_peers():
        text += f", which is itself {table.advantage(STOKER_STOCK, peers[0].name):.2f} times the best peer's"
    return text + "."
