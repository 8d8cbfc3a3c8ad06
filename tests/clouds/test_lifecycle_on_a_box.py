"""`kind: aws` from end to end: moto is EC2, and a machine of the testbed runs the seed and stands in for its VM."""

import json
import threading
import time
from contextlib import closing

import pytest

from tests.clouds.aws import REGION, aws  # noqa: F401
from tests.harness import wait_for
from tests.machines.conftest import new_box, outpost_image  # noqa: F401

pytestmark = [pytest.mark.machine, pytest.mark.timeout(900)]

# Its first attempt leaves a checkpoint and never ends.
RESUMING = """
if [ -e "$STOKER_CHECKPOINT/step" ]; then cp "$STOKER_CHECKPOINT/step" "$STOKER_OUTPUT/resumed"; exit; fi
echo 7 > "$STOKER_CHECKPOINT/step"; echo saved; sleep 1000
"""


class Rented:
    """Does to the box what is done to the instance."""

    def __init__(self, stack, account, box, image):
        self.stack, self.account, self.box = stack, account, box
        self.pool = {"kind": "aws", "region": REGION, "machine": "g6.xlarge", "simulate_gpus": "1xL4"}
        self.pool["runtime_image"], self._lock = image, threading.Lock()
        account.address, account.on_boot = box.address, self._boot
        account.on_stop = account.on_terminate = self._power_off

    def apply(self, pool, **workloads):
        self.stack.write(json.dumps({"pools": {"burst": self.pool | pool}, **workloads}))
        return self.stack.apply()

    @property
    def machine(self):
        return self.stack.client.machines()[0]

    def lease(self):
        """The seconds that the box itself has left."""
        ends, now = self.box.run("cut -d' ' -f2 /run/stoker-lease/lease; cut -d. -f1 /proc/uptime").split()
        return int(ends) - int(now)

    def close(self):
        self.box.power_off()

    def _boot(self, instance, seed, is_first):
        with self._lock:
            if is_first:
                self.box.wipe()
            self.box.boot(seed, wait=False)

    def _power_off(self, instance):
        with self._lock:
            self.box.power_off()


@pytest.fixture
def rented(stack, aws, new_box, outpost_image):  # noqa: F811
    with closing(Rented(stack.start(), aws, new_box(), outpost_image)) as rented:
        yield rented


def test_it_answers_stops_when_idle_wakes_again_and_powers_itself_off_without_its_server(rented, stack):
    account, box = rented.account, rented.box
    stack.write_model(answer="instance + 1")
    model = {"model": "model.py:Model", "pool": "burst", "gpu": 1, "hold_timeout": "10m"}
    assert "$0.80 an hour" in rented.apply({"stop_after": "100ms"}, endpoints={"adder": model})
    assert stack.predict("adder", 1) == 2
    (instance,) = account.instances()
    assert (rented.machine.state, rented.machine.held_by, box.open_ports()) == ("running", ["adder"], {22})
    assert (box.disk / "etc/ssh/stoker_host_key").read_text().splitlines()[3] not in account.user_data(instance)

    rented.apply({"stop_after": "100ms"}, endpoints={"adder": model | {"sleep_after": "200ms"}})
    wait_for(lambda: rented.machine.state == "stopped")
    assert (instance.state, box.is_on, stack.states()) == ("stopped", False, {"adder": "sleeping"})
    rented.apply({"stop_after": "1h"}, endpoints={"adder": model | {"sleep_after": "200ms"}})
    assert stack.predict("adder", 2) == 3
    assert (account.instances(with_terminated=True), instance.state) == ([instance], "running")

    before, killed_at = stack.client.cost("7d", pool="burst"), time.time()
    assert min(before.busy + before.idle, before.starting, before.savings.bill_stopped) > 0
    stack.kill()
    assert 0 < rented.lease() <= 900
    box.run("cut -d' ' -f1 /run/stoker-lease/lease | sed 's/$/ 1/' > /run/up && mv /run/up /run/stoker-lease/lease")
    wait_for(lambda: not box.is_on)
    off_at = time.time()
    account.power_off(instance)
    stack.start()
    wait_for(lambda: rented.machine.state == "stopped")
    cost = stack.client.cost("7d", pool="burst")
    unwatched = (cost.gpu_hours.total - before.gpu_hours.total) * 3600
    assert off_at - killed_at - 1 < unwatched < time.time() - killed_at + 1  # EC2 tells whole seconds
    assert cost.busy + cost.idle + cost.starting + cost.unallocated == pytest.approx(cost.total)
    always_on = cost.gpu_hours.total + cost.savings.stopped_gpu_hours
    assert 0 < cost.total - 0.8048 * cost.gpu_hours.total < 0.022 * always_on  # its disk


def test_a_preempted_job_resumes_from_its_checkpoint_on_a_new_machine_with_no_retries(rented, stack):
    account, box = rented.account, rented.box
    job = {"pool": "burst", "run": RESUMING, "gpu": 1, "timeout": "12h", "retries": 0, "grace": "1s"}
    rented.apply({"spot": True}, jobs={"train": job})
    run = stack.client.submit("train")
    wait_for(lambda: "saved" in "".join(stack.client.run_logs(run.id).lines))
    assert rented.lease() > 12 * 3600
    assert "in use by" in stack.run("machines", "stop", "burst", code=1)
    assert "powers itself off in 12 h" in stack.run("server", "stop")
    stack.start()
    wait_for(lambda: rented.machine.state == "running" and rented.machine.held_by)
    assert rented.lease() > 12 * 3600

    (first,) = account.instances()
    box.announce_preemption()
    wait_for(lambda: stack.client.run(run.id).state == "queued")
    account.preempt(first)
    assert stack.client.wait_for_run(run.id).state == "succeeded"
    stack.client.fetch(run.id, stack.folder / "fetched")
    assert (stack.folder / "fetched" / "resumed").read_text() == "7\n"
    (second,) = account.instances()
    assert second is not first
    wait_for(lambda: rented.lease() <= 900)

    stack.run("server", "stop")
    assert account.instances() == []  # a spot instance can't be stopped
