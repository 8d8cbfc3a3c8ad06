import json
import math
import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from stoker.spec.choices import OffHours
from stoker.spec.errors import Mistakes, SpecError
from stoker.spec.file import read_project
from stoker.spec.project import json_schema, parse_project

PAGE = (Path(__file__).parents[2] / "docs/file.md").read_text()
EXAMPLES = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
SCHEMA = jsonschema.Draft7Validator(json_schema())


@pytest.fixture
def path(tmp_path):
    (tmp_path / "My Café").mkdir()
    return tmp_path / "My Café" / "stoker.yaml"


@pytest.fixture
def read(path):
    """Reads a valid file, and checks what must hold for them all."""

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        file = read_project(path)
        assert parse_project(json.loads(json.dumps(file.data, allow_nan=False))) == file.project
        SCHEMA.validate(file.data)
        return file

    return read


@pytest.fixture
def mistakes(read):
    def mistakes(content):
        with pytest.raises(Mistakes) as caught:
            read(content)
        return caught.value.mistakes

    return mistakes


def endpoint(*lines):
    return "endpoints:\n  a:\n" + "".join(f"    {line}\n" for line in lines)


def assert_marked(text, found):
    """Each line that ends in `#! WORDS` has one mistake, with those words, and no other line has any."""
    marks = [(number, line.partition("#! ")[2]) for number, line in enumerate(text.split("\n"), 1) if "#! " in line]
    assert [mistake.line for mistake in found] == [number for number, _ in marks], "\n".join(map(str, found))
    for mistake, (_, words) in zip(found, marks, strict=True):
        assert words in mistake.message


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_pages_examples(read, example):
    assert len(read(example).project.endpoints) == 2
    SCHEMA.validate(YAML(typ="safe").load(example))  # as an editor reads it


def test_the_schema_is_valid_and_rejects_unknown_keys():
    jsonschema.Draft7Validator.check_schema(json_schema())
    assert SCHEMA.is_valid({"x-any": 1, "endpoints": {"a": {"model": "m"}}})
    assert not SCHEMA.is_valid({"endpoint": {}})
    assert not SCHEMA.is_valid({"pools": {"local": {"cost": 1}}})
    for wrong in ({"gpus": 1}, {"gpu": {"mem": "1Gi"}}, {"replicas": {"most": 2}}, {"wake": "up"}, {"sleep_after": 90}):
        assert not SCHEMA.is_valid({"endpoints": {"a": {"model": "m", **wrong}}})


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.replace("\n", "\r"),
        lambda text: f"---\n{text}---\n",
        lambda text: text.replace("  ", "\u00a0 ").replace(": ", ":\u00a0").replace(", ", ",\u00a0"),
        lambda text: json.dumps(YAML(typ="safe").load(text), indent="\t"),
    ],
)
def test_however_it_was_saved(read, save):
    assert read(save(EXAMPLES[0])).project == read(EXAMPLES[0]).project


def test_values_as_people_type_them(read):
    file = read("""\
x-env: &env {VERSION: 1.10, AGENT: 007, DEBUG: true, LOUD: TRUE, RATE: 0.5, AT: 08:00, DAY: 2026-12-25, HEX: 0x10}
pools:
  local:
  spare: {kind: Local, price: 0.40, cards: "0,1"}
endpoints:
  123:
    model: m.py:M
    env: {<<: *env, EMPTY: "", SPACE: "a:\u00a0b", FACE: "\\ud83d\\ude00"}
    python: 3.10
    public: Yes
    cpu: 500m
    setup: make
    requirements: [numpy>=2, ./wheels/a-1-py3-none-any.whl, "b @ https://example.com/b.zip"]
    schedule: {windows: mon\u2013fri 9am-5:30pm, skip: [2026-12-25]}
    off_hours: on-demand
    sleep_after: never
    secrets:
""")
    spec, spare = file.project.endpoints["123"], file.project.pools["spare"]
    typed = ["1.10", "007", "true", "TRUE", "0.5", "08:00", "2026-12-25", "0x10", "", "a:\u00a0b", "\U0001f600"]
    assert list(spec.env.values()) == typed
    assert (spec.python, spec.public, spec.cpu, spec.setup) == ("3.10", True, 0.5, ("make",))
    assert (spec.off_hours, spec.sleep_after) == (OffHours.ON_DEMAND, math.inf)
    assert (spare.price, spare.cards) == (0.4, ("0", "1"))
    assert file.data["endpoints"]["123"]["schedule"]["skip"] == ["2026-12-25"]
    assert (file.data["project"], list(file.data)) == ("my-cafe", ["pools", "endpoints", "project"])
    assert [file.line_of(("endpoints", "123", *rest)) for rest in [("cpu",), ("gpu",), ("env", "AT")]] == [11, 6, 1]


def test_empty_sections(read):
    assert read("pools:\nendpoints:\n").project.endpoints == {}


def test_the_endpoints_own_keys_win_over_merges_and_the_first_merge_over_the_next(read):
    anchors = "x-a: &a {cpu: 1, threads: 1, shm: 1Gi}\nx-b: &b {cpu: 2, threads: 2, priority: 2}\n"
    spec = read(anchors + endpoint("threads: 3", "<<: [*a, *b]", "model: m", "shm:")).project.endpoints["a"]
    assert (spec.cpu, spec.threads, spec.priority, spec.shm) == (1, 3, 2, None)


def test_all_mistakes_come_at_once(mistakes):
    text = """\
project: My Project  #! Did you mean `my-project`
endpoint: {}  #! Did you mean `endpoints`
pools:
  spare: {price: 1}  #! Add `kind:` with one of local, kubernetes
  local:
    price: $0.40  #! as in 0.40
endpoints:
  a:
    model: iris.joblib
    gpus: 1  #! Did you mean `gpu`
    min_replicas: 1  #! Did you mean `replicas`
    environment: {}  #! Did you mean `env`
    files: weights  #! Leave it out
    dtype: float16  #! only for Hugging Face
    trust_remote_code: no
    off_hours: on_demand  #! no `schedule`
    sleep_after: 90  #! write 90s
    wake: frok  #! Did you mean `fork`
    threads: 1
    threads: 2  #! on lines 19 and 20
    replicas:
      min: 3  #! above `max`
      max: 2
      target: 0  #! from 1 to
    secrets: [KEY]
    env:
      KEY: a  #! both `env` and `secrets`
      CUDA_VISIBLE_DEVICES: 0  #! set `cards`
    requirements: a/../../requirements.txt  #! outside the project
  Two:  #! Did you mean `two`
    modle: m  #! Did you mean `model`
    replicas: 65  #! from 1 to 64
    python: \u201c3.12\u201d  #! curly quotes
    requirements:
      - numpy
      - numpy=2  #! numpy==2.1
      - /wheels/a.whl  #! outside the project
  three:  #! needs a `model`
  four: hf:a/b  #! made of keys
  model: hf:a/b  #! where a name should
"""
    assert_marked(text, mistakes(text))


def test_mistakes_in_commands_and_containers(mistakes):
    text = """\
pools:
  local: {container_engine: dokcer}  #! Did you mean `docker`
endpoints:
  a:
    run: [python, app.py]  #! one shell line
    args: [-v]  #! in the `run` line
    volumes: /a:/b  #! as they are
    port: 8000  #! can't share a fixed port
    replicas: 2
    health: http://localhost/health  #! only its path
    sleep_route: /sleep  #! and `wake_route`
  b:
    image: https://example.com/Acme/ocr  #! Did you mean `example.com/acme/ocr`
    build: ../app  #! outside the project
    requirements: [numpy]  #! into the image
    cap_add: [IPC_LOK]  #! Did you mean `IPC_LOCK`
    volumes:
      - /data  #! SOURCE:TARGET
      - ~/data:/data  #! substitutes nothing
      - ./out:/out:rw  #! can't be written to
  c:
    containers:
      web: {image: web, port: 80}
      api: {image: api, port: 80}  #! they share localhost
      side: {command: sleep 1, image: side}  #! Did you mean `run`
      bare: {health: /up, image: bare}  #! `port` too
    image: web  #! to one of them
  d:
    model: model.py:Model
    engine: vllm  #! only for Hugging Face
    aliases: [a b]  #! can't be an alias
  e: {model: hf:a/b, port: 80}  #! does not go with a Python `model`
  f: {imgae: ocr, port: 80}  #! Did you mean `image`
  g: {containers: {web: {image: web}}}  #! Give the `port`
  h: {model: hf:a/b, engine: vllm, gpu: 0}  #! built for the CPU
  i: {run: "python\u00a0app.py"}  #! special space (U+00A0)
  j: {image: a, args: "-j\u202f2"}  #! special space (U+202F)
  k: {model: a.py:A, setup: "make\u00a0all"}  #! special space
  l: {run: "python app.py --title 'a\u00a0b'"}
"""
    found = mistakes(text)
    assert "Keep one of the two" in found.pop(9).message  # `build` beside `image`, as well as being outside
    assert_marked(text, found)


def test_commands_and_containers_as_people_write_them(read):
    endpoints = read("""\
endpoints:
  a: {run: python app.py --port $PORT, health: healthz}
  b: {image: "localhost:5000/a:3", args: --name "a b" -j 2, cap_add: cap_ipc_lock, volumes: [cache:/c/, ./conf:/etc/x]}
  c: {build: docker/Dockerfile.gpu, args: [--workers, 1], gpu: auto}
  d: {model: hf:a/b, engine: vLLM}
  e: {containers: {web: {image: web, port: 80}, side: {build: ., gpu: 0}}, gpu: 1}
""").project.endpoints
    a, b, c, d, e = endpoints.values()
    assert (a.run, a.health) == ("python app.py --port $PORT", "/healthz")
    assert (b.args, b.cap_add) == (("--name", "a b", "-j", "2"), ("IPC_LOCK",))
    assert [(v.kind, v.source, v.target, v.is_read_only) for v in b.volumes] == [
        ("named", "cache", "/c", False),
        ("project", "conf", "/etc/x", True),
    ]
    assert (c.build.context, c.build.dockerfile, c.args) == ("docker", "Dockerfile.gpu", ("--workers", "1"))
    assert [each.gpu.count for each in endpoints.values()] == [0, 0, None, 1, 1]
    assert (d.is_server, [each.gpu for each in e.containers.values()]) == (True, [True, False])


def test_what_this_version_does_not_run(mistakes):
    text = """\
pools:
  lab: {kind: azure, region: lab}  #! does not start Azure's machines
endpoints:
  chat: {model: hf:a/b, pool: lab, data: {/data: s3://a/b}}  #! doesn't support `data`
"""
    assert_marked(text, mistakes(text))


def test_a_mistake_in_an_anchor_is_told_once(mistakes):
    text = "x-all: &all\n  model: m\n  gpus: 1  #! used in 50 places\nendpoints:\n"
    text += "".join(f"  e{number}: {{<<: *all}}\n" for number in range(50))
    assert_marked(text, mistakes(text))


@pytest.mark.parametrize(
    "text",
    [
        "endpoints:\n\ta:  #! has a tab\n",
        "endpoints:\n  a:\n    model: m\n   gpu: 1  #! Line it up\n",
        "endpoints:\n  a:\n    model: m\n      gpu: 1  #! Line it up\n",
        "endpoints:\n  a:\n    model: 'm  #! never closed\n    gpu: 1\n",
        "endpoints:\n  a: {model: m  #! not closed\n  b: {model: m}\n",
        'endpoints:\n  a:\n    model: "C:\\models"  #! backslash\n',
        'project: "\\UFFFFFFFF"  #! backslash\n',
        "project: a\n---\nproject: b  #! second document\n",
        "project: a\n<<<<<<< HEAD  #! merge conflict\npools:\n=======\n",
        "project: a\npools: \x07  #! control character\n",
        'project: "\\0"  #! NUL\n',
        "x-a: &a [*a]  #! names no anchor\n",
        "endpoints:\n  a:\n    <<: defaults  #! merges keys\n",
        "project: {{ name }}  #! in quotes\n",
        "endpoints:  #! with no dash\n  - name: a\n",
        "```yaml  #! Markdown fence\nproject: a\n```\n",
        "- a  #! made of keys\n",
        "x-a: " + "[" * 25 + "]" * 25 + "  #! 20 levels\n",
    ],
)
def test_broken_yaml(mistakes, text):
    assert_marked(text, mistakes(text))


@pytest.mark.parametrize(
    "env",
    [
        "KEY=hunter2",
        "[KEY=hunter2]",
        "{KEY=hunter2}",
        "{KEY:hunter2}",
        "{MY-KEY=hunter2}",
        "{KEY hunter2}",
        "{KEY: [hunter2]}",
        "{KEY: *hunter2}",
        "{KEY: !hunter2 }",
        "{KEY: !hunter2!x }",
        "{KEY: @hunter2}",
        "{KEY: \u201chunter2\u201d}",
        '{KEY: "hunter2\\0"}',
        '{KEY: "hunter2}',
        "{KEY: hunter2, KEY: hunter2}",
        "{1KEY: hunter2}",
    ],
)
def test_an_env_value_is_never_quoted(mistakes, env):
    assert "hunter2" not in repr(mistakes(endpoint("model: m", f"env: {env}")))


def test_aliases_cannot_multiply_without_bound(mistakes):
    levels = [f"x-{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]" for level in range(1, 12)]
    [mistake] = mistakes("\n".join(["x-0: &a0 a", *levels]))
    assert "500,000 values" in mistake.message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "stoker init"),
        (b"# nothing yet\n", "is empty"),
        (b"#" * (2**20 + 1), "limit of 1 MiB"),
        ("project: a\n# café\n".encode("cp1252"), "line 2: This is not UTF-8"),
    ],
    ids=["missing", "empty", "large", "cp1252"],
)
def test_files_that_cannot_be_read(path, content, words):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SpecError, match=words):
        read_project(path)
