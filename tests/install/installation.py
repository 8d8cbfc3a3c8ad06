"""Stoker installed as a user would, in a fresh environment outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.harness import http_client, wait_for

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]
PYTHONS = list(filter(None, os.environ.get("STOKER_TEST_PYTHONS", "").splitlines()))  # the oldest first
_IMPORT_ALL = """
import importlib, pkgutil, sys, stoker
for found in pkgutil.walk_packages(stoker.__path__, "stoker.", onerror=lambda _: None):
    try:
        found.name.endswith("__main__") or importlib.import_module(found.name)
    except ModuleNotFoundError as error:
        print("missing", error.name.partition(".")[0])
"""
MODEL = """
import sys

def predict(instances):
    return [[2 * instance, sys.prefix] for instance in instances]
"""


def run(*command, code=0, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == code, f"{command}\n{result.stdout}"
    return result.stdout


def listed_by_git(*paths):
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *paths, cwd=ROOT).split("\0")
    return [name for name in names if (ROOT / name).is_file()]


def build_wheel(folder):
    """From the sdist, so a file that either of them leaves out is missing."""
    run(*UV, "build", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def make_repository(folder):
    """Of the working tree, so that a change can be tried before it is committed. Returns its URL for an installer."""
    for name in listed_by_git():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "--message", "All of it"]):
        run(*git, *words, cwd=folder)
    return f"git+{folder.as_uri()}"


class Installation:
    """Its environment is never activated, and its path has a space in it."""

    def __init__(self, folder, python=sys.executable, with_pip=False):
        self.prefix, self.project, self.home = folder / "an env", folder / "shop", folder / "home"
        self.python, self.program = self.prefix / "bin/python", self.prefix / "bin/stoker"
        self.env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
        self.env["STOKER_HOME"] = str(self.home)
        self.with_pip = with_pip
        self.project.mkdir()
        (self.project / "model.py").write_text(MODEL)
        run(python, "-m", "venv", *([] if with_pip else ["--without-pip"]), self.prefix)

    def run(self, *command, code=0):
        return run(*command, code=code, env=self.env, cwd=self.project)

    def install(self, *arguments):
        if self.with_pip:
            self.run(self.python, "-m", "pip", "install", "--no-compile", *arguments)
        else:
            self.run(*UV, "pip", "install", "--python", self.python, *arguments)

    def write(self, **document):
        (self.project / "stoker.yaml").write_text(json.dumps(document))

    def stoker(self, *arguments, code=0):
        return self.run(self.program, *arguments, code=code)

    def packages(self):
        return sorted(each.name.partition("-")[0].lower() for each in self.prefix.glob("lib/*/*/*.dist-info"))

    def missing_imports(self):
        """Imports every module of Stoker's. Any error but a missing package fails."""
        return set(re.findall("^missing (.+)", self.run(self.python, "-c", _IMPORT_ALL), re.M))

    def megabytes(self):
        files = [each for each in self.prefix.rglob("*") if not each.is_symlink() and each.suffix != ".pyc"]
        return sum(each.stat().st_size for each in files if each.is_file()) / 1e6

    @contextmanager
    def running(self, *arguments):
        """`stoker serve` or `stoker server`. Gives the control API's address."""
        log = self.project.parent / "terminal"
        with open(log, "w") as output:
            command = [self.program, *arguments, "--port", "0"]
            process = subprocess.Popen(command, env=self.env, cwd=self.project, stdout=output, stderr=output)
        try:
            wait_for(lambda: (self.home / "server.json").exists() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield json.loads((self.home / "server.json").read_text())
        finally:
            process.terminate()
            process.wait()
        assert not re.search("Traceback|Warning", log.read_text()), log.read_text()

    def check_answer(self, api, name):
        headers = {"Authorization": f"Bearer {api['token']}"}
        with http_client() as http:
            (listed,) = wait_for(lambda: http.get(f"{api['url']}/api/v1/workloads", headers=headers).json())
            answer = http.post(f"{listed['url']}/predict", json={"instances": [21]})
        assert (listed["name"], answer.json()) == (name, {"predictions": [[42, str(self.prefix)]]})


def check_dashboard(api, name):
    from playwright.sync_api import expect

    from tests.dashboard.browser import Tab, chromium

    with chromium() as browser:
        tab = Tab(browser, api["url"])
        tab.go("").get_by_label("Token").fill(api["token"])
        tab.page.keyboard.press("Enter")
        expect(tab.region("Endpoints")).to_contain_text(name)
        tab.region("Endpoints").get_by_role("link", name=name).first.click()
        expect(tab.page.get_by_role("heading", level=1)).to_contain_text(name)
        assert tab.faults() == []
