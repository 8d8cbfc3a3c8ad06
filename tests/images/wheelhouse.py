"""The wheels for building images where there is no network. Running this file downloads them."""

import subprocess
import sys
from pathlib import Path

from stoker.images.runtime_image import RuntimeRequest, requirements

FOLDER = Path(sys.prefix, "image-wheels")
EXTRAS = ("notebooks",)  # of the runtime image. The others would double its size
_BASES_PYTHON = "3.11"

if __name__ == "__main__":
    wanted = requirements(RuntimeRequest(extras=EXTRAS))  # a model's image needs some of the same
    constraints = Path(__file__).parents[2] / "constraints.txt"
    options = ["-qq", "--only-binary=:all:", "--python-version", _BASES_PYTHON, "--constraint", constraints]
    stamp, order = FOLDER.with_suffix(".done"), "\n".join([*wanted, constraints.read_text()])
    if not (FOLDER.is_dir() and stamp.is_file() and stamp.read_text() == order):
        subprocess.run([sys.executable, "-m", "pip", "download", "--dest", FOLDER, *options, *wanted], check=True)
        stamp.write_text(order)
