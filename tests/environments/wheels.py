"""Wheels made on the spot, and an index on loopback that serves them."""

import base64
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata

# A build backend that needs nothing from an index. It makes a wheel of own.py, or one that points at its folder.
BACKEND = """
import os, zipfile

def build(folder, files):
    with zipfile.ZipFile(os.path.join(folder, "own-1.0-py3-none-any.whl"), "w") as wheel:
        files["own-1.0.dist-info/METADATA"] = "Metadata-Version: 2.1\\nName: own\\nVersion: 1.0\\n"
        files["own-1.0.dist-info/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
        files["own-1.0.dist-info/RECORD"] = "".join(name + ",,\\n" for name in files)
        for name, text in files.items():
            wheel.writestr(name, text)
    open("left-by-the-build", "w").close()
    return "own-1.0-py3-none-any.whl"

def build_wheel(folder, *_, **__):
    return build(folder, {"own.py": open("own.py").read()})

def build_editable(folder, *_, **__):
    return build(folder, {"own.pth": os.getcwd()})
"""
OWN_PROJECT = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": BACKEND,
    "own.py": "answer = 42",
}


def write_wheel(folder, name, version, files=None, requires=()):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    files = {
        **(files or {f"{module}.py": f"version = {version!r}\n"}),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {need}\n" for need in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{module}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, content in files.items():
            wheel.writestr(file, content)
        wheel.writestr(f"{info}/RECORD", "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"]))
    return path


def write_torch(folder, version, cuda):
    """As PyTorch's: the default build's wheel has no label, but its version.py has."""
    labelled = version if "+" in version else f"{version}+cu{cuda.replace('.', '')}"
    text = f"from typing import Optional\n__version__ = {labelled!r}\ncuda: Optional[str] = {cuda!r}\nhip = None\n"
    write_wheel(folder, "torch", version, {"torch/__init__.py": "raise SystemExit(1)", "torch/version.py": text})


def repack_the_workers_needs(folder):
    for name in ("msgspec", "threadpoolctl"):
        package = metadata.distribution(name)
        code = [file for file in package.files if file.suffix in (".py", ".so")]
        write_wheel(folder, name, package.version, {str(file): file.read_binary() for file in code})


class Index(ThreadingHTTPServer):
    """Serves the wheels of folder/PATH at /PATH/PACKAGE/."""

    request_queue_size = 64

    def __init__(self, folder, login=None):
        super().__init__(("127.0.0.1", 0), Pages)
        self.folder, self.login, self.requests = folder, login, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """uv hangs up once it has read a wheel's metadata."""


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        status, body = self.answer()
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def answer(self):
        self.server.requests.append(self.path)
        login = self.server.login
        if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
            return 401, b""
        path = self.server.folder / self.path.strip("/").replace("%2B", "+")
        if path.is_file():
            return 200, path.read_bytes()
        wheels = path.parent.glob(f"{path.name.replace('-', '_')}-*.whl")
        links = "".join(f'<a href="../{wheel.name}">{wheel.name}</a>' for wheel in wheels)
        return 200 if links else 404, links.encode()

    def log_message(self, *_):
        pass
