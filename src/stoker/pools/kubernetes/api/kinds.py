"""Where the API keeps each kind of object."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

Object = dict[str, Any]  # as JSON has it


@dataclass(frozen=True)
class Kind:
    name: str
    version: str  # as in a manifest's apiVersion
    plural: str
    is_namespaced: bool = True

    def path(self, namespace: str | None, name: str = "") -> str:
        root = f"/apis/{self.version}" if "/" in self.version else f"/api/{self.version}"
        within = f"/namespaces/{namespace}" if namespace and self.is_namespaced else ""
        return f"{root}{within}/{self.plural}" + (f"/{quote(name, safe='')}" if name else "")

    def whole(self, found: Object) -> Object:
        """A list's items lack their kind. What is dropped is most of their size, and nothing reads it."""
        found["apiVersion"], found["kind"] = self.version, self.name
        found.setdefault("metadata", {}).pop("managedFields", None)
        if self.name == "Node":
            found.get("status", {}).pop("images", None)
        return found


KINDS = {
    kind.name: kind
    for kind in (
        Kind("ConfigMap", "v1", "configmaps"),
        Kind("Event", "v1", "events"),
        Kind("Node", "v1", "nodes", is_namespaced=False),
        Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims"),
        Kind("Pod", "v1", "pods"),
        Kind("Secret", "v1", "secrets"),
        Kind("Service", "v1", "services"),
        Kind("Deployment", "apps/v1", "deployments"),
        Kind("SelfSubjectAccessReview", "authorization.k8s.io/v1", "selfsubjectaccessreviews", is_namespaced=False),
        Kind("Job", "batch/v1", "jobs"),
    )
}
