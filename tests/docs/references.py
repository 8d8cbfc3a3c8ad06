"""Writes the manual's references from the declarations: `python -m tests.docs.references`.

docs/cli.md is written whole. A table of keys goes between `<!-- keys: NAME -->` and `<!-- end -->`, on any page.
"""

import functools
import inspect
import re
from enum import Enum
from pathlib import Path

import jsonschema
import typer

from stoker.cli.main import _COMMANDS, _built, app
from stoker.spec.budget import BUDGET_KEYS
from stoker.spec.container import _BUILD_KEYS, _CONTAINER_KEYS
from stoker.spec.endpoint import ENDPOINT_KEYS
from stoker.spec.gpu import GPU_KEYS
from stoker.spec.notebook import NOTEBOOK_KEYS
from stoker.spec.notify import _WEBHOOK_KEYS, NOTIFY_KEYS
from stoker.spec.placing import _TOLERATION_KEYS
from stoker.spec.pools import POOL_KINDS
from stoker.spec.project import PROJECT_KEYS
from stoker.spec.reading.keys import Key
from stoker.spec.reading.section import Section
from stoker.spec.replicas import REPLICAS_KEYS
from stoker.spec.runs.distributed import _ROLES, DISTRIBUTED_KEYS, ROLE_KEYS
from stoker.spec.runs.job import JOB_KEYS
from stoker.spec.runs.pipeline import PIPELINE_KEYS
from stoker.spec.runs.pipeline_step import STEP_KEYS
from stoker.spec.runs.sweep import _PRUNE_KEYS, SWEEP_KEYS
from stoker.spec.runs.sweep_space import _RANGE_KEYS
from stoker.spec.schedules import schedule

DOCS = Path(__file__).parents[2] / "docs"
MARKED = re.compile(r"(?s)<!-- keys: (\S+) -->\n.*?<!-- end -->")


def without(keys, others):
    return {name: key for name, key in keys.known.items() if name not in others}


SHARED = {name: key for name, key in NOTEBOOK_KEYS.known.items() if name in ENDPOINT_KEYS.known.keys() & JOB_KEYS.known}
TABLES = {
    "project": PROJECT_KEYS.known,
    "workload": SHARED,
    "gpu": GPU_KEYS.known,
    "build": _BUILD_KEYS.known,
    "endpoint": without(ENDPOINT_KEYS, SHARED),
    "replicas": REPLICAS_KEYS.known,
    "container": _CONTAINER_KEYS.known,
    "job": without(JOB_KEYS, SHARED),
    "distributed": DISTRIBUTED_KEYS.known,
    "roles": _ROLES.known,
    "role": ROLE_KEYS.known,
    "sweep": SWEEP_KEYS.known,
    "range": _RANGE_KEYS.known,
    "prune": _PRUNE_KEYS.known,
    "pipeline": PIPELINE_KEYS.known,
    "step": without(STEP_KEYS, JOB_KEYS.known),
    "notebook": without(NOTEBOOK_KEYS, SHARED),
    "toleration": _TOLERATION_KEYS.known,
    "schedule": {name: Key(str, {}, each["description"]) for name, each in schedule._KEYS.items()},
    "budget": BUDGET_KEYS.known,
    "notify": NOTIFY_KEYS.known,
    "webhook": _WEBHOOK_KEYS.known,
    **{name: kind.keys.known for name, kind in POOL_KINDS.items()},
}


def table(heading, rows):
    lines = [(heading, "Meaning"), ("---", "---"), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def as_markdown(text):
    """Addresses and variables become code, or they would be shown as links and formulas."""
    special = r"`[^`]*`|(\w+://(?:\S*[\w/}])?|\$[A-Z_]+|~/\S*\w)"
    return re.sub(special, lambda found: f"`{found[1]}`" if found[1] else found[0], " ".join(text.split()))


def fields_of(section):
    yield from section.model_fields.values()
    for subclass in section.__subclasses__():
        yield from fields_of(subclass)


def plain_default(key):
    """Of a key that is one of a few words or numbers. Other keys state their own."""
    defaults = {repr(field.default): field.default for field in fields_of(Section) if key in field.metadata}
    match list(defaults.values()):
        case [bool() as default]:
            return str(default).lower()
        case [Enum() as default]:
            return default.value
        case [0] if jsonschema.Draft7Validator(key.schema).is_valid(0):  # otherwise it stands for "not set"
            return "0"
    return None


def meaning(key):
    sentences = [as_markdown(key.description)]
    first, *others = key.schema.get("anyOf", [{}])
    if "enum" in first and len(others) == 1 and not key.description.startswith("One of"):
        sentences.append("Takes " + ", ".join(f"`{word}`" for word in first["enum"]) + ".")
    if first.get("type") == "integer" and len(others) == 1 and 1 < first["maximum"] <= 10_000:
        sentences.append(f"From {first['minimum']:,} to {first['maximum']:,}.")
    if "default" not in key.description and (default := plain_default(key)):
        sentences.append(f"By default, `{default}`.")
    return " ".join(sentences)


def table_of_keys(name):
    required, alike = POOL_KINDS[name].required if name in POOL_KINDS else {}, {}
    for each, key in TABLES[name].items():
        text = f"`{name}`" if each == "kind" and name != "local" else meaning(key) + " Required." * (each in required)
        alike.setdefault(text, []).append(f"`{each}`")
    rows = [(", ".join(names), text) for text, names in alike.items()]
    return f"<!-- keys: {name} -->\n{table('Key', rows)}\n<!-- end -->"


@functools.cache
def commands():
    """By their words, as in `stoker token create`."""

    def below(name, command):
        yield name, command
        for word, each in getattr(command, "commands", {}).items():
            yield from below(f"{name} {word}", each)

    root = typer.main.get_command(app)
    root.commands.update(_built(_COMMANDS))
    return dict(below("stoker", root))


def row_of(parameter, context):
    text = as_markdown(parameter.help or "")
    default = getattr(parameter.default, "value", parameter.default)
    if parameter.param_type_name == "argument":
        names = parameter.metavar
    else:
        names = parameter.get_help_record(context)[0]
        text += " Repeatable." * (parameter.multiple and "Repeatable" not in text) + " Required." * parameter.required
    if default is not None and not isinstance(default, bool) and not parameter.required:
        text += f" By default, `{default}`."
    return f"`{names}`", text.strip()


def section_of(name, command):
    context = typer.Context(command, info_name=name)
    shown = [parameter for parameter in command.params if not parameter.hidden]
    arguments = [parameter.metavar for parameter in shown if parameter.param_type_name == "argument"]
    rows = [row for parameter in shown if (row := row_of(parameter, context))[1]]
    parts = [f"## {name}", as_markdown(inspect.cleandoc(command.help))]
    parts += [f"`{name} {' '.join(arguments)}`"] * bool(arguments) + [table("Option", rows)] * bool(rows)
    return "\n\n".join(parts)


def page_of_commands():
    links = (f"[`{name[7:]}`](#{name.replace(' ', '-')})" for name in commands() if name.count(" ") == 1)
    parts = [
        "# Commands",
        "<!-- Written by `python -m tests.docs.references`. Change the commands' own help, not this page. -->",
        "Each takes `--help`. [The server](server.md#other-commands) has the exit codes, and how they find a server.",
        ", ".join(links),
        *(section_of(name, command) for name, command in commands().items()),
    ]
    return "\n\n".join(parts) + "\n"


def written():
    """Each page that has a reference, as it should be."""
    texts = {page: page.read_text() for page in DOCS.glob("*.md")}
    marked = {page: text for page, text in texts.items() if MARKED.search(text)}
    pages = {page: MARKED.sub(lambda found: table_of_keys(found[1]), text) for page, text in marked.items()}
    return pages | {DOCS / "cli.md": page_of_commands()}


if __name__ == "__main__":
    for page, text in written().items():
        page.write_text(text)
