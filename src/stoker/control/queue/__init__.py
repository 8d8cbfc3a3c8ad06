"""Where runs and notebooks wait for their cards."""

from stoker.control.queue.queue import Queue
from stoker.control.queue.ticket import Ticket
from stoker.core.queue.requests import Request

__all__ = ["Queue", "Request", "Ticket"]
