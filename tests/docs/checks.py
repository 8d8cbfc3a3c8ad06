"""Each check gives what is wrong with a page, in words."""

import ast
import contextlib
import gc
import inspect
import json
import re
from pathlib import Path
from unittest.mock import patch

import jsonschema
from ruamel.yaml import YAML, YAMLError
from typer.testing import CliRunner

from stoker import Client
from stoker.cli.main import app
from stoker.spec.endpoint import ENDPOINT_KEYS
from stoker.spec.errors import SpecError
from stoker.spec.file import read_project
from stoker.spec.project import PROJECT_KEYS, json_schema
from tests.docs.pages import invocations
from tests.docs.references import commands

SCHEMA = jsonschema.Draft7Validator(json_schema())
# By their first keys. Any other YAML is taken for a stoker.yaml, so that a misspelt first key is caught.
OTHER_TOOLS = re.compile(r"(#.*\n)*\s*(apiVersion|repos|scrape_configs|ingress|spec):")
NEED_NO_SERVER = {"check", "compat", "export", "import", "offers", "schedule", "schema"}
REACH_OUT = {"--context", "--online", "--model"}


def broken_links(page, pages):
    for path, anchor in page.links:
        if not path.exists():
            yield f"{path.name} is not there"
        elif anchor and anchor not in pages[path].anchors:
            yield f"{path.name} has no #{anchor}"


def reachable(start, pages):
    found, waiting = set(), [start]
    while waiting:
        if (path := waiting.pop()) in pages and path not in found:
            found.add(path)
            waiting += [target for target, _ in pages[path].links]
    return found


def bad_files(page):
    for block in page.blocks:
        if block.language != "yaml" or OTHER_TOOLS.match(block.text):
            continue
        try:
            text, data = block.text, YAML(typ="safe").load(block.text)
            if data.keys() <= ENDPOINT_KEYS.known.keys() - PROJECT_KEYS.known.keys():  # some keys of an endpoint
                text = "endpoints:\n  a:\n    model: hf:a/b\n" + re.sub(r"(?m)^", "    ", text)
            read_project(Path("shop/stoker.yaml"), text)
            if not SCHEMA.is_valid(json.loads(json.dumps(YAML(typ="safe").load(text), default=str))):
                yield f"An editor would mark this, by the schema:\n{block.text}"
        except (SpecError, YAMLError) as error:
            yield f"{error}\n{block.text}"


def bad_commands(page):
    lines = [line for block in page.blocks for line, _ in block.lines]
    for line in lines + [span.replace("[", "").replace("]", "") for span in page.spans if span.startswith("stoker ")]:
        for words in invocations(line):
            if unknown := first_unknown(words):
                yield f"`{unknown}` is unknown in: {line}"


def first_unknown(words):
    name, words = "stoker", iter(words)
    for word in words:
        command = commands()[name]
        options = {each: option for option in command.params for each in (*option.opts, *option.secondary_opts)}
        if word == "--":
            break
        if re.match(r"--?[a-z]", word) and word != "--help":
            if (option := options.get(word.partition("=")[0])) is None:
                return word
            if not option.is_flag and "=" not in word:
                next(words, None)
        elif hasattr(command, "commands") and word[0].islower():
            name = f"{name} {word}"
            if name not in commands():
                return word
    return None


def failing_commands(page, folder):
    """Saves the page's files in `folder`, and runs its lines that need no server or network there."""
    for block in page.blocks:
        if block.file_name:
            (folder / block.file_name).write_text(block.text)
        for line, shown in block.lines:
            given = (folder / "k8s/app.yaml").read_text()  # in place of what helm or kubectl would print
            for words in invocations(line):
                if words and words[0] in NEED_NO_SERVER and not REACH_OUT.intersection(words):
                    result = run(words, folder, given)
                    given = result.stdout
                    if result.exit_code != ("# fails" in line or bool(re.match(r"fails|\S+ error ", shown))):
                        yield f"{line} exits with {result.exit_code}: {result.output} {result.exception!r}"
                    elif shown and not re.fullmatch(".*".join(map(re.escape, shown.split("...\n"))), given, re.DOTALL):
                        yield f"{line} prints:\n{given}"
                    elif saved := re.search(r"> (nodepool\.yaml)", line):
                        (folder / saved[1]).write_text(given)


def run(words, folder, given):
    expanded = [each for word in words for each in (map(str, folder.glob(word)) if "/*" in word else [word])]
    offline = ["--offline"] if words[0] == "compat" else []
    with contextlib.chdir(folder), patch.object(gc, "freeze"):
        return CliRunner().invoke(app, expanded + offline, input=given)


def bad_python(page):
    for block in (block for block in page.blocks if block.language == "python"):
        try:
            tree = ast.parse(block.text)
            if re.search(r"from stoker import|import stoker", block.text):
                bind_calls(tree)
            # One that calls nothing at its top level can reach no server.
            only_defines = (ast.Import, ast.ImportFrom, ast.ClassDef, ast.FunctionDef, ast.If)
            if all(isinstance(statement, only_defines) for statement in tree.body):
                exec(compile(tree, page.path.name, "exec"), {"__name__": "example"})
        except Exception as error:
            yield f"{error!r}\n{block.text}"


def bind_calls(tree):
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(module=str(module)) if module.startswith("stoker"):
                exec(ast.unparse(node), {})
            case ast.Call(func=ast.Attribute(value=ast.Name(id="client"), attr=method)):
                keywords = {keyword.arg: None for keyword in node.keywords}
                inspect.signature(getattr(Client, method)).bind(None, *node.args, **keywords)
