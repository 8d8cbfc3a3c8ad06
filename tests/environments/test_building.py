import asyncio
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import uvloop

import stoker
from stoker.host.envs.recipe import recipe_key
from stoker.spec.errors import SpecError
from tests.environments.conftest import installed, printed
from tests.environments.wheels import OWN_PROJECT, write_wheel

WAITS_AT_A_GATE = ('echo run >> "$FOLDER/runs"', 'sleep 600 & echo "pid $!"', 'read _ < "$FOLDER/gate"')


def test_an_environment_has_the_requirements_and_runs_the_worker_without_stoker(site):
    environment = site.ensure({"requirements.txt": "alpha<2\r\n".encode("utf-16")}, requirements="requirements.txt")
    assert installed(environment).keys() == {"alpha", "msgspec", "threadpoolctl"}
    assert environment.python.is_relative_to(site.store / environment.key)
    assert shutil.which("python", path=environment.variables["PATH"]) == str(environment.python)
    for pip in ("pip", "pip3"):  # and never the server's
        refused = subprocess.run([pip, "--version"], env=environment.variables, capture_output=True, text=True)
        assert (refused.returncode, "Add the packages to `requirements`" in refused.stderr) == (1, True)
    worker = shutil.copytree(Path(stoker.__file__).with_name("worker"), site.folder / "copy/worker")
    code = f"""
import alpha, importlib.util, sys
sys.path.append({str(worker.parent)!r})
import worker.serving, threadpoolctl
print(alpha.version, importlib.util.find_spec("stoker"), importlib.util.find_spec("pytest"))"""
    assert printed(environment, code) == "1.0 None None"
    assert " + alpha==1.0" in site.output


def test_a_code_edit_reuses_it_with_no_subprocess(site, monkeypatch):
    first = site.ensure({"r.txt": "alpha", "model.py": "1"}, requirements="r.txt")
    monkeypatch.delattr(asyncio, "create_subprocess_exec")
    assert site.ensure({"r.txt": "alpha", "model.py": "2"}, requirements="r.txt") == first


@pytest.mark.slow
def test_a_pruned_or_unfinished_one_is_built_again(site):
    environment = site.ensure()
    (site.store / environment.key / "finished.json").unlink()
    (site.store / environment.key / "env/junk").touch()
    assert site.ensure() == environment
    assert not (site.store / environment.key / "env/junk").exists()
    shutil.rmtree(site.store / environment.key)
    assert "msgspec" in installed(site.ensure())


def test_local_wheels_and_editable_projects_outlive_the_snapshot(site):
    wheel = write_wheel(site.folder / "made", "beta", "3.0", requires=["alpha"])
    files = {**OWN_PROJECT, f"my wheels/{wheel.name}": wheel.read_bytes()}
    folder = site.snapshot(files)
    environment = site.ensure(folder=folder, requirements=("-e .", f"my wheels/{wheel.name}"))
    assert not (folder / "left-by-the-build").exists()
    shutil.rmtree(folder)
    assert (
        printed(environment, "import own, beta, alpha; print(own.answer, 'site-packages' in own.__file__)") == "42 True"
    )
    assert not (site.store / environment.key / "project").exists()


def test_setup_runs_in_one_shell_in_the_environment_without_the_servers_keys(site, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "of-the-server")
    folder = site.snapshot({"tools/make.sh": 'echo "$TOKEN,$AWS_SECRET_ACCESS_KEY" | tee "$STOKER_ENV/made"'})
    setup = ("touch stray; cd tools", "sh make.sh", "uv pip install --no-index alpha", "python -c 'import alpha, pip'")
    environment = site.ensure(folder=folder, setup=setup, secrets={"TOKEN": "hunter22"})
    assert Path(environment.variables["STOKER_ENV"], "made").read_text() == "hunter22,\n"
    assert "***," in site.output
    assert any("won't see stray" in line for line in site.output)
    assert not (folder / "stray").exists()


def test_a_failed_setup_names_its_line_and_leaves_nothing(site):
    with pytest.raises(SpecError, match=r"(?s)code 3 at `echo oh && \(exit 3\) && true`.*\n  oh\n"):
        site.ensure(setup=("true", "echo oh && (exit 3) && true", "echo never"))
    assert "never" not in site.output
    assert not any(site.store.iterdir())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"requirements": ("alpha==9",)}, r"(?s)alpha==9.*Correct the names and versions"),
        ({"requirements": ("-i https://me:${TOKEN}@127.0.0.1/simple",)}, "TOKEN in `env` or `secrets`"),
        ({"python": "3.9"}, "3.10 or later"),
        ({"python": "3.99"}, r"(?s)Python 3.99.*change `python`"),
        ({"conda": ("python=3.8",)}, "3.10 or later, and `conda`"),
        ({"conda": ("zlib",), "env": {"PATH": "/nowhere"}}, "Install micromamba"),
    ],
)
def test_failures_give_the_cause_and_the_fix(site, settings, message):
    with pytest.raises(SpecError, match=message):
        site.ensure(**settings)
    assert not any(site.store.glob("*"))


@pytest.mark.slow
def test_the_loaders_packages_are_added_and_the_users_pins_win(site):
    wheels = site.folder / "wheels"
    for name, version in [("joblib", "1.0"), ("joblib", "9.0"), ("pandas", "1.0"), ("pandas", "9.0")]:
        write_wheel(wheels, name, version)
    write_wheel(wheels, "scikit-learn", "9.0")
    write_wheel(wheels, "scikit-learn", "0.9", requires=["pandas<2"])
    newest = installed(site.ensure(extra="sklearn", requirements=(f"-f {wheels}", "joblib==1.0")))
    assert (newest["scikit_learn"], newest["pandas"], newest["joblib"]) == ("9.0", "9.0", "1.0")
    held_back = installed(site.ensure(extra="sklearn", requirements=(f"-f {wheels}", "scikit-learn==0.9")))
    assert (held_back["scikit_learn"], held_back["pandas"]) == ("0.9", "1.0")


def test_callers_share_a_build_that_outlasts_the_first_of_them(site):
    os.mkfifo(site.folder / "gate")
    recipe, variables = site.recipe(setup=WAITS_AT_A_GATE), {"FOLDER": str(site.folder)}

    async def scenario():
        lines = asyncio.Queue(), asyncio.Queue()
        first, second = (asyncio.create_task(site.environments.ensure(recipe, variables, q.put_nowait)) for q in lines)
        left_running = await reported_pid(lines[0])
        assert await reported_pid(lines[1]) == left_running
        first.cancel()
        await asyncio.wait([first])
        await asyncio.to_thread((site.folder / "gate").write_text, "go\n")
        return await second, left_running

    environment, left_running = uvloop.run(scenario())
    assert "msgspec" in installed(environment)
    assert (site.folder / "runs").read_text() == "run\n"
    wait_until_gone(left_running)


@pytest.mark.slow
def test_cancelling_the_last_caller_ends_the_build_and_the_next_starts_afresh(site):
    os.mkfifo(site.folder / "gate")
    recipe, variables = site.recipe(setup=WAITS_AT_A_GATE), {"FOLDER": str(site.folder)}

    async def scenario():
        lines, callers, pids = asyncio.Queue(), [], []
        for _ in range(2):  # the second comes while the first is clearing up
            callers.append(asyncio.create_task(site.environments.ensure(recipe, variables, lines.put_nowait)))
            pids.append(await reported_pid(lines))
            callers[-1].cancel()
        await asyncio.wait(callers)
        return pids

    for pid in asyncio.run(scenario()):
        wait_until_gone(pid)
    assert not any(site.store.iterdir())


@pytest.mark.slow
def test_a_build_dies_with_the_server_and_is_not_taken_for_finished(site):
    setup = ('test -e "$FOLDER/again" || { sleep 600 & echo "pid $!"; wait; }', 'touch "$STOKER_ENV/whole"')
    recipe, variables = site.recipe(setup=setup), {"FOLDER": str(site.folder)}
    code = f"""
import uvloop
from pathlib import PosixPath
from stoker.host.envs.build import Environments, Recipe
environments = Environments({site.store!r}, {site.folder / "cache"!r})
uvloop.run(environments.ensure({recipe!r}, {variables!r}, print))"""
    with subprocess.Popen([sys.executable, "-u", "-c", code], stdout=subprocess.PIPE, text=True) as server:
        pid = next(int(line.split()[1]) for line in server.stdout if line.startswith("pid "))
        server.kill()
    wait_until_gone(pid)
    assert (site.store / recipe_key(recipe)).exists()
    (site.folder / "again").touch()
    assert Path(site.ensure(setup=setup, secrets=variables).variables["STOKER_ENV"], "whole").exists()


@pytest.mark.slow
def test_pip_in_setup_installs_into_the_environment_and_editable_installs_keep_working(site):
    folder = site.snapshot(OWN_PROJECT)
    environment = site.ensure(folder=folder, setup=("pip install alpha==1.0 -e .",))
    shutil.rmtree(folder)
    assert printed(environment, "import own, alpha; print(own.answer, alpha.version)") == "42 1.0"


@pytest.mark.slow
def test_setup_that_patches_a_package_changes_no_other_environment(site):
    patch = """echo "version = 'patched'" >> "$(python -c 'import alpha; print(alpha.__file__)')" """
    before = site.ensure(requirements=("alpha",))
    patched = site.ensure(requirements=("alpha",), setup=(patch,))
    after = site.ensure(requirements=("alpha>1",))
    versions = [printed(each, "import alpha; print(alpha.version)") for each in (before, patched, after)]
    assert versions == ["2.0", "patched", "2.0"]


async def reported_pid(lines):
    while not (line := await lines.get()).startswith("pid "):
        pass
    return int(line.split()[1])


def wait_until_gone(pid):
    """The suite's timeout fails it otherwise."""
    try:
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)
    except psutil.NoSuchProcess:
        pass
