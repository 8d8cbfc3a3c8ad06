"""One container, and the keys that describe it."""

import re
from typing import Annotated, Any

from pydantic import Field, InstanceOf

from stoker.spec.errors import Collector, SpecError, did_you_mean, shown
from stoker.spec.names import NAME_PATTERN, parse_name
from stoker.spec.packages import inside_project
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.section import Section
from stoker.spec.reading.values import BOOLEANS, matching, read_list, read_text, refuse_too_many
from stoker.spec.serving import parse_route, read_args, read_run
from stoker.spec.variables import refuse_variables_in_both
from stoker.spec.volumes import Volume, read_volumes

_MOST_CONTAINERS = 16
_PART = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_IMAGE = re.compile(
    rf"(?:[A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]{{1,5}})?/)?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?"
    r"(?:@sha256:[0-9a-f]{64})?",
    re.ASCII,
)
_CAPABILITIES = """
    ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE CHOWN DAC_OVERRIDE DAC_READ_SEARCH
    FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE MKNOD NET_ADMIN NET_BIND_SERVICE
    NET_BROADCAST NET_RAW PERFMON SETFCAP SETGID SETPCAP SETUID SYS_ADMIN SYS_BOOT SYS_CHROOT SYS_MODULE SYS_NICE
    SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG SYSLOG WAKE_ALARM
""".split()  # noqa: SIM905


def parse_image(text: str) -> str:
    image = text.strip()
    if len(image) <= 512 and _IMAGE.fullmatch(image):
        return image
    tidy = image.rpartition("://")[2].lower()
    hint = f" Did you mean `{tidy}`?" if len(tidy) <= 512 and _IMAGE.fullmatch(tidy) else ""
    raise SpecError(f"{shown(text)} is not an image. Write it as in example.com/acme/ocr:3.{hint}")


def _parse_path(text: str) -> str:
    if not text.strip() or re.search(r"[\x00-\x1f]|://", text):
        raise SpecError(f"{shown(text)} is not a path in the project. For its own folder, write a full stop.")
    return inside_project(text.strip())


_parse_stage = matching(r"[A-Za-z][\w.-]{0,127}", "the name of a stage. Give the word after AS in a FROM line")


def _read_capability(value: object) -> str:
    name = read_text(value).strip().upper().removeprefix("CAP_")
    if name not in _CAPABILITIES:
        raise SpecError(f"{shown(value)} is not a Linux capability.{did_you_mean(name, _CAPABILITIES)}")
    return name


class BuildSpec(Section):
    context: Annotated[
        str, fields.text(_parse_path, "The folder to build, in the project. By default, the project's own.")
    ] = "."
    dockerfile: Annotated[str, fields.text(_parse_path, "From that folder. By default, Dockerfile.")] = "Dockerfile"
    args: Annotated[dict[str, str], fields.variables("Values for the Dockerfile's ARGs, as `NAME: value`.")] = Field(
        default_factory=dict
    )
    target: Annotated[str | None, fields.text(_parse_stage, "The stage to stop at. By default, the last.")] = None


_BUILD_KEYS = Keys("`build`", "context: .", BuildSpec.file_keys(), slips={"context": "path folder dir"})


def _read_build(data: object) -> BuildSpec:
    found = Collector()
    if not isinstance(data, dict):
        folder, _, name = _parse_path(read_text(data)).rpartition("/")
        is_file = re.search(r"(^|\.)(Docker|Container)file(\.|$)", name)
        data = {"context": folder or ".", "dockerfile": name} if is_file else {"context": data}
    values = _BUILD_KEYS.read(_BUILD_KEYS.entries(data), found)
    found.raise_any()
    return BuildSpec(**values)


class ContainerKeys(Section):
    """What an endpoint says of its one container as a group says it of each."""

    image: Annotated[str | None, fields.text(parse_image, "A container image to run.")] = None
    build: Annotated[
        BuildSpec | None,
        Key(
            _read_build,
            shapes.either(shapes.TEXT, _BUILD_KEYS.schema()),
            "What to build: a folder with a Dockerfile, a Dockerfile's path, or keys.",
        ),
    ] = None
    run: Annotated[
        str | None, Key(read_run, shapes.SCALAR, "A shell line. With an image, it replaces the entry point.")
    ] = None
    args: Annotated[
        tuple[str, ...] | None,
        Key(
            read_args,
            shapes.ONE_OR_MORE,
            "Arguments, in place of the image's command: a list, or a line that is split as a shell would.",
        ),
    ] = None
    port: Annotated[
        int | None,
        fields.integer(
            1, 65535, "Where the server listens. It is told in $PORT. By default Stoker chooses, or takes the image's."
        ),
    ] = None
    health: Annotated[
        str | None,
        fields.text(parse_route, "The route that answers 2xx once it is ready. By default /health, if it has that."),
    ] = None
    env: Annotated[dict[str, str], fields.variables("Environment variables, as `NAME: value`.")] = Field(
        default_factory=dict
    )
    secrets: Annotated[dict[str, str], fields.SECRETS] = Field(default_factory=dict)
    volumes: Annotated[
        tuple[InstanceOf[Volume], ...], Key(read_volumes, shapes.ONE_OR_MORE, "Mounts, as SOURCE:TARGET[:ro].")
    ] = ()
    cap_add: Annotated[
        tuple[str, ...],
        Key(
            lambda value: read_list(value, _read_capability),
            shapes.ONE_OR_MORE,
            "Linux capabilities to add to a container, such as IPC_LOCK.",
        ),
    ] = ()


def _read_has_cards(value: object) -> bool:
    if (word := read_text(value).strip().lower()) != "0" and word not in BOOLEANS:
        raise SpecError("A group asks for its cards in the endpoint's `gpu`. Here, `gpu: false` keeps them from one.")
    return BOOLEANS.get(word, False)


class ContainerSpec(ContainerKeys):
    gpu: Annotated[
        bool,
        Key(
            _read_has_cards,
            shapes.either(shapes.BOOLEAN, shapes.integer(0, 0)),
            "false keeps the endpoint's cards from this container.",
        ),
    ] = True


CONTAINER_SLIPS = {
    "run": "command cmd entrypoint",
    "port": "ports container_port expose",
    "health": "health_route health_path healthcheck readiness_probe",
    "env": "environment env_vars variables",
    "volumes": "mounts",
    "build": "dockerfile",
    "cap_add": "capabilities",
}
_CONTAINER_KEYS = Keys("a container", "image: example.com/acme/ocr:3", ContainerSpec.file_keys(), CONTAINER_SLIPS)
CONTAINERS_SHAPE = {
    "type": "object",
    "propertyNames": {"pattern": f"^{NAME_PATTERN}$"},
    "additionalProperties": _CONTAINER_KEYS.schema(),
}


def check_container(entries: dict[str, Any], found: Collector) -> None:
    if "image" in entries and "build" in entries:
        found.add("`image` names an image that exists, and `build` makes one. Keep one of the two.", "build")
    if "run" in entries and "args" in entries:
        found.add("`run` is the whole command. Put the arguments in that line.", "args")
    refuse_variables_in_both(entries, found)


def read_containers(data: object) -> dict[str, ContainerSpec]:
    if not isinstance(data, dict) or not data:
        raise SpecError("Give each container's name as a key, with no dash, and indent `image: ...` under it.")
    refuse_too_many(len(data), _MOST_CONTAINERS)
    found, containers = Collector(), {}
    for name, item in data.items():
        with found.at(name):
            parse_name(name)
        with found.at(name):
            containers[name] = _read_container(item)
    listeners: dict[int, str] = {}
    for name, container in containers.items():
        if container.port and (other := listeners.setdefault(container.port, name)) != name:
            found.add(f"{other} listens on {container.port} too, and they share localhost. Move one.", name, "port")
        if container.health and not container.port:
            found.add("Give this container's `port` too, so that its health can be asked.", name, "health")
    found.raise_any()
    return containers


def _read_container(data: object) -> ContainerSpec:
    found, entries = Collector(), _CONTAINER_KEYS.entries(data)
    values = _CONTAINER_KEYS.read(entries, found)
    if _CONTAINER_KEYS.lacks(entries, "image") and _CONTAINER_KEYS.lacks(entries, "build"):
        found.add("A container needs an `image`, or a folder to `build`.")
    check_container(entries, found)
    found.raise_any()
    return ContainerSpec(**values)
