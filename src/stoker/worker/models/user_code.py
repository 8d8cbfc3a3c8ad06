"""Imports the user's code, always as it was when this revision first read it.

Under `stoker serve` the files stay where they are, so `__file__` and tracebacks are the user's own. An edit made
later does not reach a replica that happens to import the code again.
"""

import hashlib
import importlib
import importlib.machinery as machinery
import importlib.util
import os
import sys
from pathlib import Path
from types import CodeType, ModuleType

from ..messages import PythonModel


def import_user_module(source: PythonModel) -> ModuleType:
    class KeptSourceLoader(machinery.SourceFileLoader):
        def get_code(self, fullname: str) -> CodeType:
            return self.source_to_code(_as_first_read(self.path, source.kept_code), self.path)

    def finder_for(folder: str) -> machinery.FileFinder:
        path = Path(folder).absolute()
        if not path.is_dir() or not any(map(path.is_relative_to, source.roots)) or _is_installed(path):
            raise ImportError(folder)
        return machinery.FileFinder(
            folder,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (KeptSourceLoader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )

    sys.path_hooks.insert(0, finder_for)
    for root in source.roots:
        sys.path_importer_cache.pop(root, None)
    sys.path[:] = [source.roots[0], *sys.path, *source.roots[1:]]
    name = Path(source.module).stem.replace(".", "_") if os.path.isabs(source.module) else source.module
    if name != source.module and name in sys.modules:
        name = f"user_{name}"  # a file called, say, types.py must not replace the module of that name
    _stand_in_for_main(name)
    if name == source.module:
        return importlib.import_module(name)
    loader = KeptSourceLoader(name, source.module)
    spec = importlib.util.spec_from_file_location(name, source.module, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _stand_in_for_main(name: str) -> None:
    """A pickle that the file wrote when it was run as a script looks for its classes in `__main__`."""

    def look_up(attribute: str) -> object:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return getattr(sys.modules.get(name), attribute)

    vars(sys.modules["__main__"])["__getattr__"] = look_up


def _is_installed(folder: Path) -> bool:
    return "site-packages" in folder.parts or folder.is_relative_to(Path(os.__file__).parent)


def _as_first_read(path: str, kept_code: str | None) -> bytes:
    if kept_code is None:
        return Path(path).read_bytes()
    kept = Path(kept_code) / hashlib.sha256(os.fsencode(path)).hexdigest()
    if not kept.exists():
        partial = kept.with_suffix(f".{os.getpid()}")
        partial.write_bytes(Path(path).read_bytes())
        partial.rename(kept)
    return kept.read_bytes()
