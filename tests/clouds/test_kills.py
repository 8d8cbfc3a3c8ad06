"""The real server against moto, killed at each call that goes into creating a VM."""

import json
import time

import pytest

from tests.clouds.aws import REGION, aws  # noqa: F401
from tests.harness import wait_for

STEPS = ["CreateSecurityGroup", "AuthorizeSecurityGroupIngress", "AllocateAddress", "RunInstances", "AssociateAddress"]
POOL = {"kind": "aws", "region": REGION, "machine": "g4dn.xlarge", "static_ip": True}
KEPT_RUNNING = {"pool": "burst", "run": "python -m http.server $PORT", "gpu": 1, "replicas": {"min": 1}}


def is_real(params):
    return "DryRun" not in params


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_there_is_exactly_one_vm_however_its_creation_is_cut_off(stack, aws):  # noqa: F811
    held = [
        aws.hold(step, after=has_had_its_effect, where=is_real)
        for step in STEPS
        for has_had_its_effect in (False, True)
    ]
    stack.write(json.dumps({"pools": {"burst": POOL}, "endpoints": {"web": KEPT_RUNNING}}))
    began = time.time()
    stack.start().client.apply(wait=False)
    for rule in held:
        rule.wait()
        stack.kill()
        stack.start()
    wait_for(lambda: stack.client.machines()[0].id)
    assert (len(aws.instances()), len(aws.addresses())) == (1, 1)

    late = [aws.hold(step, after=True) for step in ("AllocateAddress", "RunInstances")]
    for rule in held:  # the dead servers' calls arrive only now
        rule.release()
    for rule in late:
        rule.wait()
        rule.release()
    (instance,) = aws.instances(with_terminated=True)
    assert len({each["ClientToken"] for each in aws.called("RunInstances") if is_real(each)}) == 1
    assert (stack.client.machines()[0].id, len(aws.groups()), len(aws.volumes())) == (instance.id, 1, 1)

    cost = wait_for(lambda: (found := stack.client.cost("7d", pool="burst", advice=False)).gpu_hours.total and found)
    upkeep = cost.total - 0.526 * cost.gpu_hours.total  # of its disk and its address
    assert 0 < upkeep < 0.03 * (time.time() - began) / 3600

    ending = aws.hold("TerminateInstances")
    stack.write(json.dumps({"jobs": {"other": {"run": "true"}}}))
    stack.client.apply(prune=True, wait=False)
    ending.wait()
    stack.kill()
    stack.start()
    wait_for(lambda: not (aws.instances() or aws.addresses() or aws.groups() or aws.volumes()))
    wait_for(lambda: not stack.client.machines())
    assert aws.instances(with_terminated=True) == [instance]
