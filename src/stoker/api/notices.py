"""The route that tries the webhooks. It never gives their URLs."""

from fastapi import APIRouter

from stoker.api.context import LastingControl
from stoker.api.guard import Admin
from stoker.control.errors import Conflict
from stoker.views.notices import WebhookAnswer

router = APIRouter()


@router.post("/notify/test")
async def test_webhooks(control: LastingControl, who: Admin) -> list[WebhookAnswer]:
    """Post a message to each, and wait for their answers."""
    if not control.notices.couriers:
        raise Conflict(
            "This server has no webhook. Store its URL with `stoker secret set SLACK_URL`, add `notify: SLACK_URL` "
            "to stoker.yaml, and apply that."
        )
    outcomes = await control.notices.test(who.holder)
    return [WebhookAnswer(courier.label, outcome.status, outcome.problem) for courier, outcome in outcomes.items()]
