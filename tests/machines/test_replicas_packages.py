"""Stoker's image has no torch, so a model that names no packages can't have the server's there."""

import asyncio
from importlib import metadata
from types import SimpleNamespace

import pytest

from stoker.home import Storage
from stoker.host import sources
from stoker.host.envs.build import Environments
from stoker.pools.interface import Blueprint, StartFailed
from stoker.pools.local.pool import LocalPool
from stoker.pools.machines.calling.delivery import Courier
from stoker.pools.outpost.advice import for_a_machine
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin, Pins
from stoker.spec.project import parse_endpoint
from tests.harness import recording_in

TREE = "c" * 64


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    """Returns the recipes that it tried to build, which all fail, and all that was said."""
    storage, recipes, said = Storage(tmp_path), [], []
    (tree := storage.trees / TREE).mkdir(parents=True)
    (tree / "model.py").write_text("import numpy")
    (tree / "model.onnx").touch()
    observer = SimpleNamespace(event=recording_in(said))

    async def fail(self, recipe, *_):
        recipes.append(recipe)
        raise SpecError("There is no index.")

    async def run(model, pins, is_contained):
        blueprint = Blueprint(parse_endpoint({"model": model}), pins, {}, {})
        blueprint = await Courier(storage).deliver(None, blueprint, observer)
        monkeypatch.setattr(metadata, "distributions", lambda **_: [])
        pool = LocalPool(storage, 0)
        if is_contained:
            pool.note_that_it_is_contained()
        try:
            (await pool.prepare(blueprint, [], observer)).release()
        except StartFailed as failure:
            said.append(str(failure))
        await pool.close()
        return recipes, " ".join(said)

    monkeypatch.setattr(Environments, "ensure", fail)
    monkeypatch.setattr(Courier, "send_tree", lambda *_: asyncio.sleep(0))
    monkeypatch.setattr(metadata, "packages_distributions", lambda: {"numpy": ["numpy"]})
    monkeypatch.setitem(sources._EXTRAS, "onnx", ["not_in_the_image"])
    return lambda model, pins, is_contained=True: asyncio.run(run(model, pins, is_contained))


@pytest.mark.parametrize(("is_contained", "extras"), [(True, ["onnx"]), (False, [])])
def test_a_missing_extra_is_installed_on_a_machine_and_asked_for_on_the_server(prepare, is_contained, extras):
    recipes, said = prepare("model.onnx", Pins(model=Pin("tree", TREE, 0, "model.onnx")), is_contained)
    assert ([each.extra for each in recipes], "pip install" in said) == (extras, not is_contained)


def test_code_gets_the_servers_versions_of_what_it_imports_or_does_without(prepare):
    wanted = f"numpy=={metadata.version('numpy')}"
    (recipe,), said = prepare("model.py:Model", Pins(Pin("tree", TREE, 0)))
    assert recipe.requirements == (wanted,)
    assert said == "runs without numpy, which its code imports and its machine lacks. There is no index."


def test_advice_names_the_machine_and_not_the_server():
    assert "`disk`" in for_a_machine("The disk is full. Make room, as with `stoker disk --prune`.")
