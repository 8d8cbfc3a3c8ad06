"""Kubeflow's Notebook."""

from stoker.core.cluster.resources import parse_quantity
from stoker.importing import amounts
from stoker.importing.entry import OWN_NAME, Entry, Refusal, Value
from stoker.importing.fields import Field
from stoker.importing.pods import new_entry, one_container, read_container, read_pod
from stoker.importing.surroundings import Surroundings
from stoker.importing.variables import env_keys
from stoker.manifests.conventions import NOTEBOOK_HOME, NOTEBOOK_PORT
from stoker.spec.places.kubernetes import KubernetesPoolSpec

_AS_EXPORTED = "exec jupyter-lab --ip=0.0.0.0 "


def read(document: Field, around: Surroundings) -> Entry:
    entry, template = new_entry("notebooks", document), document["spec"]["template"]
    source = one_container(template["spec"], entry.name)
    main = read_container(source, template["spec"], entry, around)
    if "image" not in main.keys:
        raise Refusal(source, "This container has no `image`.")
    read_pod(template["spec"], template["metadata"]["labels"], [main], entry)
    entry.keys |= main.keys | env_keys(main.variables)
    is_exported = any(each.startswith(_AS_EXPORTED) for each in source.part["args"].texts())
    for each in filter(None, (source["command"], source["args"], source["workingDir"])):
        each.take()
        if not is_exported:
            each.lose("Stoker starts the image's `jupyter-lab` itself, in the notebook's own folder.")
    _read_ports(source, entry)
    _read_home(around, entry)
    entry.notes.append(
        "A notebook sleeps after 30 idle minutes, which ends its kernels. `sleep_after: never` keeps it running."
    )
    return entry


def _read_ports(container: Field, entry: Entry) -> None:
    """The first is JupyterLab's."""
    for at, each in enumerate(container["ports"].items()):
        each["name"].take()
        if (number := each["containerPort"].number()) and at and number != NOTEBOOK_PORT:
            entry.keys.setdefault("ports", []).append(Value(number, each))


def _read_home(around: Surroundings, entry: Entry) -> None:
    """A claim that an export describes, and that has not been made yet, stands for the notebook's own."""
    home = next((each for each in entry.keys["volumes"] if each.value.split(":")[1] == NOTEBOOK_HOME), None)
    if home is None:
        return
    name = home.value.partition(":")[0]
    claim = around.named("PersistentVolumeClaim", name, entry.source)
    if claim is None or claim["metadata"]["uid"] or not entry.project or name != f"{entry.name}-workspace":
        entry.notes.append(
            f"The files of {OWN_NAME} stay in {NOTEBOOK_HOME}. JupyterLab opens in a new folder, $STOKER_NOTEBOOK."
        )
        return
    entry.keys["volumes"].remove(home)
    claim.take()
    storage, kind = claim["spec"]["resources"]["requests"]["storage"], claim["spec"]["storageClassName"]
    size, pool = parse_quantity(storage.text()), dict(entry.pool or {})
    pool |= (
        {"volume_size": Value(amounts.size(size), storage)} if size and size != KubernetesPoolSpec().volume_size else {}
    )
    entry.pool = pool | ({"storage_class": Value(kind.text(), kind)} if kind.text() else {})
