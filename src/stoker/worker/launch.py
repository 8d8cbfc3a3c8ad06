"""Starts a worker when run by its path, in any Python environment, without putting the rest of Stoker in its reach."""

import importlib
import importlib.util
import os
import sys

if __name__ == "__main__":
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    package = importlib.util.spec_from_file_location("_stoker_worker", os.path.join(folder, "__init__.py"))
    assert package is not None
    sys.modules[package.name] = importlib.util.module_from_spec(package)
    importlib.import_module(".process", package.name).main()
