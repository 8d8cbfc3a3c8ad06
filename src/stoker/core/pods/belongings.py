"""The Secrets and claims that a pod names."""

import base64
import hashlib
import json
import re

from stoker.core.pods.draft import Draft, Object, Part
from stoker.spec.places.kubernetes import KubernetesPoolSpec

VOLUME = "stoker.dev/volume"  # a claim's annotation: the name that it is known by

_DOCKER_HUB = "https://index.docker.io/v1/"  # the name under which a kubelet looks for its login


def secret_names(pod: str) -> tuple[str, str]:
    """That of its variables, and that of its registry's login."""
    return f"{pod}-env", f"{pod}-login"


def secret_key(part: Part, variable: str) -> str:
    return f"{part.name}.{variable}"


def secrets_of(draft: Draft, labels: Object) -> list[Object]:
    parts, (of_variables, of_login) = (*draft.first, *draft.parts), secret_names(draft.name)
    values = {secret_key(part, name): value for part in parts for name, value in part.secrets.items()}
    found = [_secret(of_variables, labels, "Opaque", values)] if values else []
    if draft.login:
        login = {"auth": _encoded(draft.login)}
        config = json.dumps({"auths": {_registry(part.image): login for part in draft.parts if part.needs_login}})
        found.append(_secret(of_login, labels, "kubernetes.io/dockerconfigjson", {".dockerconfigjson": config}))
    return found


def claim_name(volume: str) -> str:
    """The volume's own, if Kubernetes allows that, so that a claim which is there already can be mounted."""
    if re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*", volume):
        return volume
    return f"{re.sub(r'[^a-z0-9]+', '-', volume.lower()).strip('-')}-{hashlib.sha256(volume.encode()).hexdigest()[:6]}"


def claims_of(draft: Draft, pool: KubernetesPoolSpec) -> list[Object]:
    volumes = (volume for part in (*draft.first, *draft.parts) for volume in part.volumes)
    sources = dict.fromkeys(volume.source for volume in volumes if volume.kind == "named")
    spec: Object = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": quantity(pool.volume_size)}},
    }
    spec |= {"storageClassName": pool.storage_class} if pool.storage_class else {}
    named = ({"name": claim_name(source), "annotations": {VOLUME: source}} for source in sources)
    return [{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": each, "spec": spec} for each in named]


def quantity(size: int) -> str:
    """In the largest unit that leaves a whole number, as the API would write it."""
    units = ((unit, 1024**power) for power, unit in ((4, "Ti"), (3, "Gi"), (2, "Mi"), (1, "Ki")))
    return next((f"{size // each}{unit}" for unit, each in units if size % each == 0), str(size))


def _secret(name: str, labels: Object, kind: str, values: dict[str, str]) -> Object:
    data = {key: _encoded(value) for key, value in values.items()}
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "data": data}


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode(errors="surrogateescape")).decode()


def _registry(image: str) -> str:
    host, slash, _ = image.partition("/")
    is_named = slash and (host == "localhost" or re.search(r"[.:]", host))
    return host if is_named and host not in ("docker.io", "index.docker.io") else _DOCKER_HUB
