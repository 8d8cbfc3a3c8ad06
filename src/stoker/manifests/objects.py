"""What all Kubernetes objects share, and what a reader of one kind is given."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from stoker.core.cluster.workloads import PodSet, Workload
from stoker.core.findings import Finding
from stoker.manifests.conventions import QUEUE
from stoker.manifests.part import Part


class Neighbours:
    """All documents that are checked together, in which a reader looks up what its own refers to."""

    def __init__(self, documents: Iterable[Part] = ()) -> None:
        self._by_name: dict[tuple[str, str], list[Part]] = {}
        self._by_file: dict[str, list[Part]] = {}
        self._scalers: dict[tuple[str, str], list[Part]] = {}
        for document in documents:
            if target := document["spec"]["scaleTargetRef"]:
                scaled = target["kind"].text or "Deployment", target["name"].text
                self._scalers.setdefault(scaled, []).append(document)
            self._by_name.setdefault((document["kind"].text, name_of(document)), []).append(document)
            self._by_file.setdefault(document.file, []).append(document)

    def in_file(self, file: str) -> Sequence[Part]:
        return self._by_file.get(file, ())

    def scalers_of(self, document: Part) -> list[Part]:
        """Its HorizontalPodAutoscalers, and KEDA's ScaledObjects."""
        found = self._scalers.get((document["kind"].text, name_of(document)), ())
        return [each for each in found if namespace_of(each) in (namespace_of(document), "")]

    def named(self, kind: str, name: str, beside: Part) -> Part | None:
        """That of the same file if there is one. None if several files have one, since any might be meant."""
        namespace = namespace_of(beside)
        found = [each for each in self._by_name.get((kind, name), ()) if namespace_of(each) in (namespace, "")]
        near = [each for each in found if each.file == beside.file]
        return near[0] if near else found[0] if len(found) == 1 else None


Reader = Callable[[Part, Neighbours], list[Workload]]


def group_of(document: Part) -> str:
    return document["apiVersion"].text.rpartition("/")[0]


def name_of(document: Part) -> str:
    return document["metadata"]["name"].text or document["metadata"]["generateName"].text


def namespace_of(document: Part) -> str:
    return document["metadata"]["namespace"].text


def are_open(*counts: Part) -> bool:
    """Whether any is a parameter."""
    return any(each and each.count(-1) < 0 for each in counts)


def workload_of(document: Part, pod_sets: Iterable[PodSet], mistakes: list[Finding], **fields: Any) -> Workload:
    sets = tuple(pod_sets)  # first, since reading them may add to the mistakes
    return Workload(
        name=name_of(document),
        kind=document["kind"].text,
        place=document.place,
        pod_sets=sets,
        namespace=namespace_of(document),
        is_queued=QUEUE in document["metadata"]["labels"],
        annotations=document["metadata"]["annotations"].text_entries(),
        mistakes=tuple(mistakes),
        **fields,
    )
