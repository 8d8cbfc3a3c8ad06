"""An endpoint's pod and its replicas, for the formats that run on Kubernetes."""

import math
from collections.abc import Sequence
from dataclasses import replace

from stoker.core.pods.draft import Object
from stoker.core.wording import listed
from stoker.exporting.pods import part_of, template_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.servers import Server
from stoker.exporting.subject import Subject
from stoker.manifests.conventions import USUAL_GRACE
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError

_LONGEST = 7 * 86_400  # stands for `never`
_BUSY_PERCENT = 80


def pod_of(
    subject: Subject[EndpointSpec], servers: Sequence[Server], remarks: Remarks, grace: float = USUAL_GRACE
) -> Object:
    """Its template, with no ports or probes."""
    spec = subject.spec
    if len(holders := [each.name for each in servers if each.gpus]) > 1:
        raise SpecError(
            f"Kubernetes gives a GPU to one container, and {listed(holders)} all ask for those of {subject.name}. "
            "Set `gpu: false` on all but one."
        )
    parts = [
        replace(
            part_of(subject, spec, each.own, each.name, each.image or "", each.gpus, remarks),
            command=each.command,
            args=each.args,
        )
        for each in servers
    ]
    return template_of(subject, spec, parts, remarks, grace=grace)


def grace_of(spec: EndpointSpec) -> int:
    """A first process with no handler ignores SIGTERM, so Stoker's usual 5 minutes would hold up its rollouts."""
    is_usual = spec.drain_timeout == EndpointSpec.model_fields["drain_timeout"].default
    return USUAL_GRACE if is_usual else whole_seconds(spec.drain_timeout)


def whole_seconds(seconds: float) -> int:
    return math.ceil(min(seconds, _LONGEST))


def probe_of(server: Server) -> Object:
    if server.health:
        return {"httpGet": {"path": server.health, "port": server.port}}
    return {"tcpSocket": {"port": server.port}}


def cpu_target(spec: EndpointSpec, servers: Sequence[Server], remarks: Remarks) -> int | None:
    """The percentage at which a HorizontalPodAutoscaler is to add a replica, if one would be of use."""
    least = max(spec.replicas.min, 1)
    if spec.replicas.max == least:
        return None
    if any(each.gpus for each in servers):
        why = "Kubernetes scales by the CPU's load, which tells little of a GPU's. `--to kserve` scales by requests."
    elif not spec.cpu:
        why = "Kubernetes scales by the load on a pod's `cpu`. Set that, for an autoscaler."
    else:
        remarks.lose("replicas.target", f"It scales at {_BUSY_PERCENT}% of its `cpu`, not by open requests.")
        return _BUSY_PERCENT
    remarks.lose("replicas", f"It stays at {least}. {why}")
    return None
