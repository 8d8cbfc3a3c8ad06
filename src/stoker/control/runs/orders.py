"""What each rank of an attempt is told."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.control.runs.run import Run
from stoker.core.runs.ranks import briefings, ranks_of, told_in_a_cluster
from stoker.pools.tasks import Folder, Gang, Log, Order
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.parameters import variable_for
from stoker.store.runs import RunRecord


def task_id(record: RunRecord, rank: int) -> str:
    again = record.progress.get("refusals")  # it is still the same attempt
    return f"run-{record.id}-{record.attempts}-{rank}" + f"-{again}" * bool(again)


def orders_for(run: Run, spec: JobSpec, seats: Sequence[tuple[str, ...]], ports: Sequence[int]) -> list[Order]:
    told = briefings(spec, seats, ports, run.record.id, run.record.attempts - 1)
    return [
        replace(
            order,
            cards=own.cards,
            variables={**order.variables, **own.variables},
            ports=own.ports,
            has_peers=bool(ports),
        )
        for order, own in zip(_plain_orders(run, spec), told, strict=True)
    ]


def orders_in_a_cluster(run: Run, spec: JobSpec) -> list[Order]:
    record, orders = run.record, _plain_orders(run, spec)
    for at, rank in enumerate(ranks_of(spec)) if spec.distributed else ():
        told = told_in_a_cluster(spec, rank, record.id, record.attempts - 1)
        orders[at] = replace(orders[at], gang=Gang(orders[0].id, len(orders), rank.role, told))
    return orders


def _plain_orders(run: Run, spec: JobSpec) -> list[Order]:
    record = run.record
    variables = {variable_for("PARAM", name): value for name, value in record.parameters.items()}
    variables |= {"STOKER_RUN": str(record.id), "STOKER_ATTEMPT": str(record.attempts)}
    folders = {"STOKER_OUTPUT": Folder(run.folders.output), "STOKER_CHECKPOINT": Folder(run.folders.checkpoint)}
    for step, earlier in record.inputs.items():
        folders[variable_for("INPUT", step)] = Folder(run.runs.folders_of(earlier).output, is_read_only=True)
    file = run.parent and run.parent.watched_file
    return [
        Order(
            task_id(record, at),
            tuple(Log(log.folder, log.prefix + f"{rank.name} | " * bool(rank.name)) for log in run.logs),
            share=rank.spec.gpu.memory,
            variables=variables,
            folders=folders,
            timeout=spec.timeout,
            grace=spec.grace,
            watched=("STOKER_OUTPUT", file) if file and not at else None,
        )
        for at, rank in enumerate(ranks_of(spec))
    ]
