"""What the ledger says of one pool, as a user reads it."""

import pytest

from tests.harness import wait_for

PARTS = ("busy", "idle", "starting", "unallocated")


def spent(stack, pool, card_price, *workload):
    """Checks that the parts add up to the price for the time. Gives the GPU-seconds of each workload."""
    wait_for(lambda: stack.client.cost("7d", pool=pool, advice=False).gpu_hours.total)
    cost = stack.json("cost", *workload, "--period", "7d", "--pool", pool)
    hours = cost["gpu_hours"]
    assert sum(hours[part] for part in PARTS) == pytest.approx(hours["total"])
    if card_price is None:
        assert (cost["total"], hours["unpriced"]) == (None, hours["total"])
    else:
        assert sum(cost[part] for part in PARTS) == pytest.approx(cost["total"])
        assert cost["total"] == pytest.approx(hours["total"] * card_price)
    return {each["name"]: each["gpu_hours"]["total"] * 3600 for each in cost["workloads"]}
