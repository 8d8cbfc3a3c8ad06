"""When an endpoint's requests come."""

from fastapi import APIRouter

from stoker.api.context import AnyControl
from stoker.control.cost.advising import traffic_of
from stoker.views.cost import Traffic

router = APIRouter()


@router.get("/workloads/{name}/traffic")
async def get_traffic(name: str, control: AnyControl) -> Traffic:
    """An endpoint's requests by quarter-hour of the week, and the schedule that would suit them."""
    return await traffic_of(control, name)
