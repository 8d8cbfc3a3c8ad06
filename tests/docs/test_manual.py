import inspect
import re
import shutil
from pathlib import Path

import pytest

from stoker import Client
from stoker.spec.project import json_schema
from tests.docs import checks, references
from tests.docs.pages import ROOT, Page, read_pages

PAGES = read_pages()
INDEX = ROOT / "docs/README.md"


def found_by(check):
    return [f"{path.relative_to(ROOT)}: {problem}" for path, page in PAGES.items() for problem in check(page)]


@pytest.fixture
def failing_commands(tmp_path_factory):
    """Each page starts in a project that has the workloads and manifests which the look-up pages speak of."""

    def check(page):
        if not any(block.lines for block in page.blocks) or page.path.is_relative_to(ROOT / "examples"):
            return []  # tests/examples runs those in their own folders
        folder = shutil.copytree(Path(__file__).parent / "project", tmp_path_factory.mktemp("page") / "shop")
        shutil.copytree(folder / "k8s", folder / "deploy")
        shutil.copy(folder / "k8s/app.yaml", folder / "train.yaml")
        return checks.failing_commands(page, folder)

    return check


def test_the_references_are_current():
    stale = [page.name for page, text in references.written().items() if page.read_text() != text]
    assert not stale, "Run `.venv/bin/python -m tests.docs.references`."


def test_every_key_is_in_a_table_on_one_page():
    def descriptions(schema):
        parts = schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ()
        own = schema.get("properties", {}) if isinstance(schema, dict) else {}
        yield from ((name, key["description"]) for name, key in own.items() if "description" in key)
        for part in parts:
            yield from descriptions(part)

    listed = {(name, key.description) for keys in references.TABLES.values() for name, key in keys.items()}
    assert set(descriptions(json_schema())) - listed == set()
    marks = [name for page in PAGES.values() for name in references.MARKED.findall(page.text)]
    assert sorted(marks) == sorted(references.TABLES)


def test_links_lead_somewhere():
    assert found_by(lambda page: checks.broken_links(page, PAGES)) == []


def test_the_index_has_every_page():
    listed = {path for path, _ in PAGES[INDEX].links} | {INDEX}
    assert {path for path in PAGES if path.is_relative_to(INDEX.parent)} - listed == set()
    assert PAGES.keys() - checks.reachable(INDEX, PAGES) == {ROOT / "README.md"}
    assert INDEX in checks.reachable(ROOT / "README.md", PAGES)


@pytest.mark.parametrize("check", [checks.bad_files, checks.bad_commands, checks.bad_python])
def test_the_examples_are_sound(check):
    assert found_by(check) == []


def test_commands_that_need_no_server_do_what_is_shown(failing_commands):
    assert found_by(failing_commands) == []


def test_the_clients_page_has_each_method_with_its_own_parameters():
    shown = dict(
        found.groups()
        for span in PAGES[ROOT / "docs/api.md"].spans
        if (found := re.fullmatch(r"(\w+)\((.*)\)", span)) and (found[2] or found[1] != "run")
    )
    assert shown.keys() == {name for name in vars(Client) if not name.startswith("_")}
    for name, parameters in shown.items():
        assert set(re.findall(r"\w+", parameters)) <= inspect.signature(getattr(Client, name)).parameters.keys(), name


def test_the_messages_in_troubleshooting_are_the_products():
    source = "".join(path.read_text() for path in (ROOT / "src/stoker").rglob("*.py"))
    source = re.sub(r'"\n\s+f?"', "", source)  # a string that goes on in the next line
    quoted = re.findall(r'(?m)^\| "(.*?)" \|', PAGES[ROOT / "docs/guides/troubleshooting.md"].text)
    assert len(quoted) > 20
    assert [part for message in quoted for part in message.split("…") if part.strip() not in source] == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[a](nowhere.md)", "nowhere.md is not there"),
        ("![a](images/none.png)", "none.png is not there"),
        ("| a |\n| --- |\n| [b](hours.md#crons) |", "has no #crons"),
        ("```yaml\nendpoint: {a: {model: hf:a/b}}\n```", "Did you mean `endpoints`"),
        ("```yaml\nsleep_after: 5\n```", "sleep_after"),
        ("```yaml\njobs: {a: [}\n```", "expected"),
        ("Run `stoker aply`.", "`aply` is unknown"),
        ("`stoker token make NAME`", "`make` is unknown"),
        ("`stoker server --port 1 units`", "`units` is unknown"),
        ("`stoker logs NAME [-z]`", "`-z` is unknown"),
        ("```sh\nA=1 stoker ls | stoker run a#1 --gpus=1 -- x --y\n```", "`--gpus=1` is unknown"),
        ("```sh\nkubectl exec a -- stoker token ls --all\n```", "`--all` is unknown"),
        ("```sh\nstoker export ranker --to swarm\n```", "exits with 2"),
        ("```sh\nstoker offers --gpu L4  # fails\n```", "exits with 0"),
        ("```console\n$ stoker schedule Mon\nTue\n...\n```", "prints"),
        ("```python\ndef a(:\n```", "SyntaxError"),
        ("```python\nclass A(Missing): ...\n```", "NameError"),
        ("```python\nfrom stoker import Klient\nKlient()\n```", "ImportError"),
        ("```python\nfrom stoker import Client\nclient.deploy('a')\n```", "no attribute 'deploy'"),
        ("```python\nfrom stoker import Client\nclient.remove('a', force=True)\n```", "'force'"),
    ],
)
def test_a_planted_mistake_is_found(text, complaint, failing_commands):
    page = Page(ROOT / "docs/planted.md", text)
    each = (checks.bad_files, checks.bad_commands, checks.bad_python, failing_commands)
    (problem,) = [*checks.broken_links(page, PAGES), *(problem for check in each for problem in check(page))]
    assert complaint in problem
