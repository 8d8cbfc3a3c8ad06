"""Describes today's public interface. Running this file extends interface.txt, unless that would hide a break."""

import dataclasses
import importlib
import inspect
import itertools
import pkgutil
import re
import sys
import tomllib
from pathlib import Path
from unittest.mock import MagicMock, patch

import typer

import stoker
from stoker import views
from stoker.api.app import create_app
from stoker.cli import main
from stoker.control.cost import metrics as cost_metrics
from stoker.gateway import addresses, metrics
from stoker.spec.pools import POOL_KINDS
from stoker.spec.project import json_schema
from tests.promises.comparing import REQUIRED, breaks, from_text, to_text

SNAPSHOT = Path(__file__).with_name("interface.txt")
_ALTERNATIVES = re.compile(r"\(\?:([^()]*)\)(\?)?")


def describe():
    description = {}
    for path, traits in itertools.chain.from_iterable(part() for part in PARTS):
        description.setdefault(" > ".join(path), set()).update(filter(None, traits))
    return description


def commands():
    def of(path, command):
        yield path, []
        places = itertools.count(1)
        for each in command.params:
            is_argument = each.param_type_name == "argument"
            is_flag = getattr(each, "is_flag", False)
            default = getattr(each.default, "value", each.default)
            is_plain = isinstance(default, str | int | float) and default is not False
            traits = [
                "flag" if is_flag else "value",
                (each.nargs == -1 or getattr(each, "multiple", False)) and "many",
                is_plain and f"default={default}",
                each.required and REQUIRED,
                each.envvar and f"${each.envvar}",
            ]
            for name in [f"argument {next(places)}"] if is_argument else each.opts + each.secondary_opts:
                yield (*path, name), traits
        for name, child in getattr(command, "commands", {}).items():
            yield from of((*path, name), child)

    group = typer.main.get_command(main.app)
    group.commands.update(main._built(main._COMMANDS))
    return of(("stoker",), group)


def spec_keys():
    schema = json_schema()
    sections = {key: value for key, value in schema["properties"].items() if key != "pools"}
    yield from _accepted(("stoker.yaml",), schema | {"properties": sections})
    for name, kind in POOL_KINDS.items():
        yield from _accepted(("stoker.yaml", "pools", name), kind.keys.schema() | {"required": list(kind.required)})


def api_routes():
    document = create_app(MagicMock()).openapi()
    shapes = document["components"]["schemas"]
    for route, methods in document["paths"].items():
        for method, operation in methods.items():
            path = ("api", f"{method.upper()} {re.sub(r'{.*?}', '{}', route)}")
            answers = {status: each for status, each in operation["responses"].items() if status < "300"}
            yield path, [f"{status} {_shape(_json_in(each))}".strip() for status, each in answers.items()]
            for each in operation.get("parameters", ()):
                if each["in"] != "path":
                    yield (*path, f"?{each['name']}"), [each["required"] and REQUIRED]
                    yield from _accepted((*path, f"?{each['name']}"), each["schema"], shapes)
            if body := operation.get("requestBody"):
                yield (*path, "body"), [body.get("required") and REQUIRED]
                yield from _accepted((*path, "body"), _json_in(body), shapes)
    in_views = {kind.__name__ for kind in _view_classes()}
    answered = re.findall(
        r"schemas/(\w+)", str([it["responses"] for each in document["paths"].values() for it in each.values()])
    )
    for name in set(answered) - in_views:
        for key, shape in shapes[name].get("properties", {}).items():
            yield ("api", name, key), [_shape(shape)]


def gateway_routes():
    named_in_body = [f"{base}/{rest}" for base in ("v1", "serving-endpoints") for rest in addresses._NAMED_IN_BODY]
    own = [f"endpoints/NAME{rest.decode()}" for rest in (b"", *addresses._UNDER_AN_ENDPOINT)]
    named_in_path = [example for pattern in addresses._NAMED_IN_PATH for example in _examples(pattern)]
    for route in (*addresses._FIXED, *named_in_body, *own, *named_in_path):
        address = addresses.read_address(f"/{route}".encode())
        is_for_models = address.ask is not addresses.Ask.SERVERS_ONLY
        if address.ask is not addresses.Ask.NOTHING:
            yield ("gateway", f"/{route}"), [address.dialect.name.lower(), is_for_models and "models", address.name]


def client():
    yield ("python",), stoker.__all__
    for name, method in inspect.getmembers(stoker.Client, inspect.isfunction):
        if name in ("__init__", "__enter__") or not name.startswith("_"):
            signature = inspect.signature(method)
            yield (path := ("python", "Client", name)), [f"gives {_named(signature.return_annotation)}"]
            for place, each in enumerate(list(signature.parameters.values())[1:], 1):
                star = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind)
                default = REQUIRED if each.default is each.empty else f"default={each.default!r}"
                traits = [default, each.kind <= each.POSITIONAL_OR_KEYWORD and f"place={place}"]
                traits += [each.kind is not each.POSITIONAL_ONLY and "by name", *_named(each.annotation).split(" or ")]
                yield (*path, star or each.name), [] if star else traits


def view_fields():
    for kind in _view_classes():
        for field in dataclasses.fields(kind):
            yield ("python", kind.__module__.removeprefix("stoker."), kind.__name__, field.name), [_named(field.type)]


def metric_names():
    found = []

    def series(name, kind, meaning, labels, samples):
        found.append((("metrics", name), [kind, *labels]))
        return ""

    def histograms(name, meaning, labels, bounds, samples):
        return series(name, "histogram", meaning, labels, samples)

    with patch.multiple(metrics, series=series, histograms=histograms), patch.object(cost_metrics, "series", series):
        control = MagicMock()
        control.room.layout.real = False
        list(metrics.scrape([], cost_metrics.Metrics(control).scrape()).pieces)
    return found


def extras():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    yield ("extras",), set(project["optional-dependencies"]) - {"dev"}


PARTS = (commands, spec_keys, api_routes, gateway_routes, client, view_fields, metric_names, extras)


def _accepted(path, schema, shapes=None):
    """What a JSON Schema lets through. Patterns are left out, since they can't be compared."""
    if "$ref" in schema:
        schema = shapes[schema["$ref"].rpartition("/")[2]]
    kinds = schema.get("type", [])
    yield path, [kinds] if isinstance(kinds, str) else kinds
    yield path, [f"={value}" for value in schema.get("enum", ())]
    yield path, [f"!{key[:3]}={schema[key]:g}" for key in ("minimum", "maximum") if key in schema]
    for each in schema.get("anyOf", ()):
        yield from _accepted(path, each, shapes)
    for key, each in schema.get("properties", {}).items():
        yield (*path, key), [key in schema.get("required", ()) and REQUIRED]
        yield from _accepted((*path, key), each, shapes)
    for key, step in (("additionalProperties", "*"), ("items", "[]")):
        if isinstance(schema.get(key), dict):
            yield from _accepted((*path, step), schema[key], shapes)


def _json_in(message):
    return message.get("content", {}).get("application/json", {}).get("schema", {})


def _shape(schema):
    if "items" in schema:
        return f"list of {_shape(schema['items'])}"
    alternatives = " or ".join(map(_shape, schema.get("anyOf", ())))
    return alternatives or schema.get("$ref", "").rpartition("/")[2] or schema.get("type", "")


def _examples(pattern):
    if not (found := _ALTERNATIVES.search(pattern)):
        return [re.sub(r"\(\.\+\??\)", "NAME", pattern).replace("[^/]+", "X")]
    choices = found[1].split("|") + [""] * bool(found[2])
    return [it for each in choices for it in _examples(pattern[: found.start()] + each + pattern[found.end() :])]


def _named(annotation):
    """The same on every Python, wherever a class is defined."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"ForwardRef\('(\w+)'\)|(\w+\.)+", lambda found: found[1] or "", text)
    return re.sub(r"^Optional\[(.+)]$", r"\1 | None", text).replace(" | ", " or ").replace("'", "")


def _view_classes():
    modules = [
        views,
        *(importlib.import_module(it.name) for it in pkgutil.walk_packages(views.__path__, "stoker.views.")),
    ]
    classes = (kind for module in modules for name, kind in vars(module).items() if not name.startswith("_"))
    return {kind for kind in classes if dataclasses.is_dataclass(kind) and kind.__module__.startswith("stoker.views")}


if __name__ == "__main__":
    present = describe()
    if "--anew" not in sys.argv and (broken := breaks(from_text(SNAPSHOT.read_text()), present)):
        sys.exit("\n".join(["This would break what users rely on:", *broken]))
    SNAPSHOT.write_text(to_text(present))
