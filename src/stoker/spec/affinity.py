"""A pool's `affinity`, as in a pod's spec. The API drops a misspelt key in silence, so each is checked here."""

from collections.abc import Callable
from typing import Any

from stoker.spec.errors import Collector, SpecError
from stoker.spec.placing import one_of, parse_label_key, read_selector
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.values import read_integer, read_list, read_text

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_Reader = Callable[[Any], Any]
_SLIPS = {REQUIRED: "required", PREFERRED: "preferred"}


def _keys(owner: str, readers: dict[str, _Reader], needed: str = "") -> _Reader:
    known = {name: Key(read, {}, "") for name, read in readers.items()}
    keys = Keys(owner, f"{next(iter(readers))}: ...", known, {ours: _SLIPS[ours] for ours in known.keys() & _SLIPS})

    def read(data: object) -> dict[str, Any]:
        found, entries = Collector(), keys.entries(data)
        values = keys.read(entries, found)
        for name in needed.split():
            if keys.lacks(entries, name):
                found.add(f"This needs `{name}`.")
        found.raise_any()
        return values

    return read


def _each(read: _Reader) -> _Reader:
    return lambda value: list(read_list(value, read))


def _label_key(value: object) -> str:
    return parse_label_key(read_text(value))


def _expressions(*operators: str) -> _Reader:
    readers = {"key": _label_key, "operator": one_of(*operators).read, "values": _each(read_text)}
    read_keys = _keys("an expression", readers, "key operator")

    def read(data: object) -> Any:
        expression = read_keys(data)
        operator, values = expression["operator"], expression.get("values")
        if operator.endswith(("Exists", "Exist")) == bool(values):
            raise SpecError(f"`{operator}` takes no `values`." if values else f"`{operator}` needs `values`.")
        return expression

    return _each(read)


def _weighted(name: str, read: _Reader) -> _Reader:
    readers = {"weight": lambda value: read_integer(value, 1, 100), name: read}
    return _each(_keys("a preference", readers, f"weight {name}"))


def _terms(value: object) -> list[Any]:
    terms = _each(_NODE_TERM)(value)
    if not terms or not all(any(term.values()) for term in terms):
        raise SpecError("An empty term matches no node. Give it `matchExpressions`, or take it out.")
    return list(terms)


_OF_SETS = ("In", "NotIn", "Exists", "DoesNotExist")
_NODE_TERM = _keys(
    "a term", {"matchExpressions": _expressions(*_OF_SETS, "Gt", "Lt"), "matchFields": _expressions("In", "NotIn")}
)
_OF_NODES = _keys(
    "`nodeAffinity`",
    {
        REQUIRED: _keys("a requirement", {"nodeSelectorTerms": _terms}, "nodeSelectorTerms"),
        PREFERRED: _weighted("preference", _NODE_TERM),
    },
)
_SELECTOR = _keys("a selector", {"matchLabels": read_selector, "matchExpressions": _expressions(*_OF_SETS)})
_POD_TERM = _keys(
    "a term",
    {
        "topologyKey": _label_key,
        **dict.fromkeys(("labelSelector", "namespaceSelector"), _SELECTOR),
        **dict.fromkeys(("namespaces", "matchLabelKeys", "mismatchLabelKeys"), _each(read_text)),
    },
    "topologyKey",
)
_OF_PODS = _keys(
    "an affinity to pods", {REQUIRED: _each(_POD_TERM), PREFERRED: _weighted("podAffinityTerm", _POD_TERM)}
)

read_affinity = _keys("`affinity`", {"nodeAffinity": _OF_NODES, "podAffinity": _OF_PODS, "podAntiAffinity": _OF_PODS})
