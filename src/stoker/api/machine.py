"""Routes about the server itself, its cards and its disk."""

from importlib.metadata import version

from fastapi import APIRouter

from stoker import views
from stoker.api.context import AnyControl, GatewayUrl, ServerContext
from stoker.api.guard import Admin, Who
from stoker.control.showing import status

router = APIRouter()
_VERSION = version("stoker")


@router.get("/server")
async def get_server(control: AnyControl, context: ServerContext, gateway: GatewayUrl, who: Who) -> views.Server:
    return views.Server(
        _VERSION, gateway, control.limits.gateway_needs_token, who.holder, who.role, context.keeps_state
    )


@router.post("/server/stop", status_code=204)
async def stop_server(context: ServerContext, _: Admin, keep_containers: bool = False) -> None:
    context.stop(keep_containers)


@router.get("/gpus")
async def list_gpus(control: AnyControl) -> list[views.Gpu]:
    await control.room.read_cards()
    return status.gpus(control.room)


@router.get("/disk")
async def get_disk(control: AnyControl) -> views.Disk:
    return await control.disk.report()


@router.post("/disk/prune")
async def prune_disk(control: AnyControl, _: Admin) -> views.Disk:
    """Remove what no revision needs, now or for a rollback."""
    return await control.disk.report(prune=True)
