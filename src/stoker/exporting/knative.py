"""What Knative Serving, on which KServe scales to zero, asks of a pod."""

import math

from stoker.core.pods.draft import Object

LONGEST_STAY = 3600
OWN_PORTS = (8008, 8012, 8013, 8022, 9090, 9091)
OWN_VARIABLES = ("K_SERVICE", "K_CONFIGURATION", "K_REVISION")

_BEHIND_FLAGS = ("nodeSelector", "affinity", "tolerations", "runtimeClassName", "securityContext", "hostIPC")


def duration(seconds: float) -> str:
    """As Go reads it, in whole seconds."""
    whole = math.ceil(seconds)
    return next(f"{whole // size}{unit}" for unit, size in (("h", 3600), ("m", 60), ("s", 1)) if whole % size == 0)


def features_for(pod: Object) -> list[str]:
    """Those that are off by default, and without which it refuses the pod."""
    sources = {key for volume in pod.get("volumes", ()) for key in volume}
    contexts = [each.get("securityContext", {}) for each in pod["containers"]]
    wanted = {
        **{f"kubernetes.podspec-{key.lower()}": key in pod for key in _BEHIND_FLAGS},
        "kubernetes.podspec-volumes-hostpath": "hostPath" in sources,
        "kubernetes.podspec-persistent-volume-claim": "persistentVolumeClaim" in sources,
        "kubernetes.podspec-persistent-volume-write": "persistentVolumeClaim" in sources,
        "kubernetes.containerspec-addcapabilities": any("add" in each.get("capabilities", ()) for each in contexts),
        "multi-container-probing": any("readinessProbe" in each for each in pod["containers"][1:]),
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]
