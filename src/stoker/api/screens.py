"""What the dashboard's pages show. These routes change with the pages, so they are not in the OpenAPI document."""

import asyncio
import time
from collections import Counter
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Response

from stoker.api.context import AnyControl, GatewayUrl, ServerContext
from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.endpoints.refusals import iso_time
from stoker.control.showing import status
from stoker.control.showing.glance import glance
from stoker.core.schedules.week import week_at
from stoker.gateway.histograms import STEP_SECONDS

router = APIRouter(prefix="/dashboard", include_in_schema=False)

_BETWEEN_PAUSES = 25
_URGENCY = ("failed", "starting", "running", "sleeping", "closed", "stopped")


@router.get("/overview")
async def show_overview(control: AnyControl) -> Response:
    return _json(await glance(control))


@router.get("/endpoints")
async def list_endpoints(
    control: AnyControl,
    gateway: GatewayUrl,
    search: str = "",
    state: str = "",
    order: Literal["name", "activity"] = "name",
    limit: Annotated[int, Query(ge=0, le=10_000)] = 50,
) -> Response:
    """Only the rows that are shown are worked out, since there may be thousands."""
    everyone, words = list(control.registry.endpoints.values()), search.lower().split()
    found = [each for each in everyone if state in ("", each.state) and (not words or _has_all(each, words))]
    found.sort(key=lambda each: each.name)
    if order == "activity":
        found.sort(key=lambda each: (_URGENCY.index(each.state), -each.route.last_used))
    rows = []
    for endpoint in sorted(found[:limit], key=lambda each: each.name):
        rows.append(_row(endpoint, gateway))
        if len(rows) % _BETWEEN_PAUSES == 0:
            await asyncio.sleep(0)  # the gateway shares this loop
    return _json({"rows": rows, "found": len(found), "states": dict(Counter(each.state for each in everyone))})


@router.get("/endpoints/{name}")
async def show_endpoint(name: str, context: ServerContext, gateway: GatewayUrl) -> Response:
    endpoint = context.control.registry.find(name)
    route = endpoint.route
    more = {
        "wakes": [{**wake._asdict(), "at": iso_time(wake.at)} for wake in route.figures.last_wakes],
        "held": len(route.main.held) + len(route.canary.held),
        "step_seconds": STEP_SECONDS,
        "health": route.passthrough.health if route.passthrough else None,
        "week": week_at(endpoint.spec.schedule, time.time())._asdict(),
        "off_hours": endpoint.spec.off_hours.value,
        "keeps_state": context.keeps_state,
    }
    return _json(_row(endpoint, gateway) | more)


def _has_all(endpoint: Endpoint, words: list[str]) -> bool:
    text = f"{endpoint.name} {endpoint.record.project} {endpoint.record.owner} {endpoint.spec.pool}".lower()
    return all(word in text for word in words)


def _row(endpoint: Endpoint, gateway: str) -> dict[str, Any]:
    recent = endpoint.route.figures.latency.recent(time.monotonic())
    latency = {**recent._asdict(), "steps": [step._asdict() for step in recent.steps] if recent.requests else []}
    return {"workload": status.workload(endpoint, gateway), "latency": latency}


def _json(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")
