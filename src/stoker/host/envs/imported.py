"""On a server, a model that names no packages has Stoker's own. This finds those of them that its code imports."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from stoker.worker.messages import PythonModel

_USED_UNSEEN = {"transformers": "torch", "joblib": "sklearn"}  # by way of the weights that these load


def imported_packages(*models: PythonModel) -> list[str]:
    """As requirements, with the versions that are installed here."""
    modules = {module for model in models for module in _outside_modules(model)}
    modules |= {_USED_UNSEEN[name] for name in modules & _USED_UNSEEN.keys()}
    providers = metadata.packages_distributions() if modules else {}
    names = {providers[module][0] for module in modules if len(set(providers.get(module, ()))) == 1}
    return sorted(filter(None, map(as_installed, names)))


def as_installed(name: str) -> str | None:
    """None unless it came from an index, where the name of any other might be a stranger's."""
    try:
        package = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None
    name = canonicalize_name(name)
    if name == "stoker" or package.read_text("direct_url.json"):
        return None
    return name if name == "torch" else f"{name}=={Version(package.version).public}"  # torch has to suit the card


def not_installed(requirements: Iterable[str]) -> list[str]:
    """The names of those that are here in no version."""
    names = (Requirement(line).name for line in requirements)
    return [name for name in names if not any(metadata.distributions(name=name))]


def _outside_modules(model: PythonModel) -> set[str]:
    roots = list(map(Path, model.roots))
    is_a_path = model.module.startswith("/")
    waiting = [Path(model.module)] if is_a_path else _files_of(model.module, roots)
    seen: set[Path] = set()
    outside = set() if waiting else {model.module.partition(".")[0]}
    while waiting:
        if (file := waiting.pop()) not in seen:
            seen.add(file)
            for level, name in _imports(file):
                waiting += _files_of(name, list(file.parents[level - 1 : level]) if level else roots)
                top = name.partition(".")[0]
                if not level and not any((root / top).is_dir() or (root / f"{top}.py").is_file() for root in roots):
                    outside.add(top)
    return outside - sys.stdlib_module_names


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    """Each one's count of leading dots, and its dotted name."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):  # loading it will say what is wrong
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((node.level, ".".join(filter(None, [node.module, alias.name]))) for alias in node.names)


def _files_of(name: str, roots: list[Path]) -> list[Path]:
    """Those that importing it runs."""
    parts = name.split(".")
    stems = (root.joinpath(*parts[: end + 1]) for root in roots for end in range(len(parts)))
    return [file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")) if file.is_file()]
