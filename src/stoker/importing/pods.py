"""What any kind takes from its pod: the containers, the cards, and the pool."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stoker.importing import amounts
from stoker.importing.commands import read_command
from stoker.importing.entry import Data, Entry, Refusal, Value
from stoker.importing.fields import Field
from stoker.importing.mounts import read_mounts
from stoker.importing.placing import read_placing
from stoker.importing.resources import read_amount, read_cards
from stoker.importing.surroundings import Surroundings
from stoker.importing.variables import Variables, read_variables
from stoker.manifests.conventions import NAME, PROJECT
from stoker.manifests.objects import name_of

_OWNER_OF_CLAIMS = 10001
_NAMING_LABELS = ("app", NAME, PROJECT)


@dataclass
class Container:
    source: Field
    variables: Variables
    keys: Data  # but for `env` and `secrets`


def new_entry(section: str, document: Field) -> Entry:
    metadata = document["metadata"]
    if not name_of(document.part):
        raise Refusal(metadata, "It has no name. Give it `metadata.name`.")
    metadata["name"].text()
    metadata["generateName"].text()
    take_labels(metadata["labels"])
    pool = {"namespace": Value(namespace, metadata["namespace"])} if (namespace := metadata["namespace"].text()) else {}
    project = metadata.part["labels"][PROJECT].text
    return Entry(section, name_of(document.part), document, pool=pool, project=project)


def take_labels(labels: Field, selector: dict[str, str] | None = None) -> None:
    """Those that only name it, or tie its parts together."""
    for key, each in labels.entries().items():
        if key in _NAMING_LABELS or (selector or {}).get(key) == each.part.text:
            each.take()


def containers_in(pod: Field) -> list[Field]:
    if not (found := [each for each in pod["containers"].items() if each.part.is_keys]):
        raise Refusal(pod["containers"], "It has no list of containers here. If it is a patch, import what it builds.")
    return found


def one_container(pod: Field, usual_name: str = "") -> Field:
    """For what has no sidecars in Stoker."""
    containers = containers_in(pod)
    with_cards = (each for each in containers if read_cards(Field(each.part, None, each.path)["resources"]))
    named = (each for each in containers if each.part["name"].text == usual_name)
    main = next(named, None) or next(with_cards, containers[0])
    for each in containers:
        if each is not main:
            each.lose(f"Only an endpoint can have several containers, so {each.part['name'].text} is left out.")
    main["name"].take()
    return main


def read_container(
    source: Field, pod: Field, entry: Entry, around: Surroundings, told: Collection[str] = ()
) -> Container:
    """Its command is left to `add_command`."""
    variables = read_variables(source, entry.source, around, told)
    keys = read_mounts(source, pod)
    if shm := keys.pop("shm", None):
        entry.keys["shm"] = shm
    if image := source["image"].text():
        keys["image"] = Value(image, source["image"])
    if image.endswith(":latest") or ":" not in image.rpartition("/")[2]:
        source["imagePullPolicy"].take_if("Always")  # the API's default for such an image
    added = source["securityContext"]["capabilities"]["add"].items()
    return Container(source, variables, keys | {"cap_add": [Value(each.text(), each) for each in added if each.text()]})


def add_command(container: Container) -> None:
    if "image" not in container.keys:
        raise Refusal(container.source, "This container has no `image`. If it is a patch, import what it builds.")
    container.keys |= read_command(container.source, container.variables)


def read_pod(pod: Field, labels: Field, containers: Sequence[Container], entry: Entry) -> None:
    """The keys that a workload has once, however many containers it has."""
    resource, count = _cards(containers)
    placing, types = read_placing(pod, labels.part.text_entries(), resource)
    take_labels(labels)
    entry.pool = (entry.pool or {}) | placing | _user(pod, containers)
    entry.has_cards = resource is not None
    if resource:
        entry.keys["gpu"] = Value(amounts.cards(count, types), resource.source)
    for name, written in (("cpu", amounts.cores), ("memory", amounts.size)):
        if largest := _largest(containers, name):
            entry.keys[name] = Value(written(largest.value), largest.source)
    if "shm" in entry.keys and entry.keys["shm"] == entry.keys.get("memory"):
        del entry.keys["shm"]  # that is its default
    if pod["hostIPC"].flag():
        entry.keys["ipc"] = Value("host", pod["hostIPC"])
    if "service_account" in placing and pod["automountServiceAccountToken"].part.value is not False:
        entry.notes.append("Stoker's pods get no token of their service account, so they can't call the cluster's API.")


def _cards(containers: Sequence[Container]) -> tuple[Value | None, int]:
    asked = [(each, read_cards(each.source["resources"])) for each in containers]
    if len(holders := [cards for _, cards in asked if cards]) > 1:
        why = "Several containers have GPUs, and Stoker gives them to one in a pod. Make a workload of each."
        raise Refusal(holders[1][0].source, why)
    for container, cards in asked:
        if holders and not cards:
            container.keys["gpu"] = Value(False, container.source["resources"])
    return holders[0] if holders else (None, 0)


def _largest(containers: Sequence[Container], name: str) -> Value | None:
    found = [(each, read_amount(each.source["resources"], name)) for each in containers]
    largest = max((amount for _, amount in found if amount), key=lambda amount: amount.value, default=None)
    for container, amount in found:
        if amount != largest:
            source = amount.source if amount else container.source["resources"]["limits"][name]
            source.lose(f"A group has one `{name}` for each of its containers. It is the largest that any had.")
    return largest


def _user(pod: Field, containers: Sequence[Container]) -> Data:
    """With `run_as_user`, Stoker sets all that the `restricted` level of Pod Security asks for."""
    shared, own = pod["securityContext"], [each.source["securityContext"] for each in containers]
    users = [each["runAsUser"] or shared["runAsUser"] for each in own]
    user = users[0].part.count(0) if len({each.part.text for each in users}) == 1 else 0
    if shared["fsGroup"].take_if(user or _OWNER_OF_CLAIMS):
        shared["fsGroupChangePolicy"].take_if("OnRootMismatch")
    for context in (shared, *own) if user else ():
        context["runAsUser"].take_if(user)
        context["runAsGroup"].take_if(user)
        context["runAsNonRoot"].take_if(True)
        context["seccompProfile"].take_if({"type": "RuntimeDefault"})
        context["allowPrivilegeEscalation"].take_if(False)
        context["capabilities"]["drop"].take_if(["ALL"])
    return {"run_as_user": Value(user, users[0])} if user else {}
