"""What the control API says about webhooks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WebhookAnswer:
    webhook: str  # by its secret's name or its place in the list
    status: int | None  # null if it gave none
    problem: str | None  # null if it took the message
