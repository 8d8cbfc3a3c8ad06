"""The order of a pipeline's steps. A graph gives, for each step, those that it comes after."""

from collections.abc import Iterator, Mapping, Sequence

Graph = Mapping[str, Sequence[str]]


def in_order(graph: Graph) -> list[str]:
    """As written, except that each follows those it comes after. Steps in or behind a cycle are left out."""
    placed: dict[str, None] = {}
    left = {name: set(after) for name, after in graph.items()}
    while first := next((name for name, after in left.items() if after <= placed.keys()), None):
        placed[first] = None
        del left[first]
    return list(placed)


def ancestors_in(graph: Graph) -> dict[str, frozenset[str]]:
    found: dict[str, frozenset[str]] = {}
    for name in in_order(graph):
        found[name] = frozenset(graph[name]).union(*(found[earlier] for earlier in graph[name]))
    return found


def cycles_in(graph: Graph) -> Iterator[list[str]]:
    """No two share a step. In each, a step comes after the next one, and the last after the first."""
    settled = set(in_order(graph))
    for start in graph:
        path: list[str] = []
        step: str | None = start
        while step and step not in settled and step not in path:
            path.append(step)
            step = next((earlier for earlier in graph[step] if earlier not in settled), None)
        if step in path:
            yield path[path.index(step) :]
        settled.update(path)
