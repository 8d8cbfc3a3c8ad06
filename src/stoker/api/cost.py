"""The route behind `stoker cost`."""

import time

import msgspec
from fastapi import APIRouter, Response

from stoker.api.context import AnyControl
from stoker.control.cost.reporting import cost_of
from stoker.core.cost.periods import parse_period
from stoker.views.cost import Cost, Grouping

router = APIRouter()


@router.get("/cost", response_model=Cost)
async def get_cost(
    control: AnyControl,
    period: str | None = None,
    since: str | None = None,
    until: str | None = None,
    by: Grouping = "workload",
    pool: str | None = None,
    workload: str | None = None,
    advice: bool = True,
) -> Response:
    """List-price estimates for a period in UTC, by default this month. Money is null where there is no price."""
    wanted = parse_period(period or None, since or None, until or None, time.time())
    cost = await cost_of(control, wanted, by, pool or None, workload or None, advice)
    # FastAPI would check each of a year's lines on the gateway's loop.
    return Response(msgspec.json.encode(cost), media_type="application/json")
