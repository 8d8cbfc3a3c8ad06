"""What a group of containers is to be, and the `run` command of each. Nothing here has an effect."""

import csv
import io
from dataclasses import dataclass, field

from stoker.core.gpus.cards import Card
from stoker.host.health import Probe

# A secret in the command's own environment could steer the command, so only what a file can't hold goes there.
_LONGEST_IN_A_FILE = 32 << 10
_LOG_OPTIONS = {
    "docker": ["--log-driver=json-file", "--log-opt=max-size=50m", "--log-opt=max-file=2"],  # `local` joins long lines
    "podman": ["--log-driver=k8s-file", "--log-opt=max-size=100mb"],
}


@dataclass(frozen=True)
class Mount:
    source: str  # an absolute path, or a volume's name. Empty: a new volume, which goes with the container
    target: str
    is_read_only: bool

    @property
    def is_path(self) -> bool:
        return self.source.startswith("/")


@dataclass(frozen=True)
class Member:
    name: str  # empty if it is alone
    image: str
    entrypoint: str | None = None
    arguments: tuple[str, ...] = ()  # none: the image's own
    env: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    mounts: tuple[Mount, ...] = ()
    cap_add: tuple[str, ...] = ()
    cards: tuple[Card, ...] = ()
    has_own_init: bool = False
    folder: str | None = None  # to work in. None: the image's own

    @property
    def real_cards(self) -> tuple[Card, ...]:
        return tuple(card for card in self.cards if not card.is_simulated)


@dataclass(frozen=True)
class Plan:
    members: tuple[Member, ...]  # the others join the first one's network
    probes: tuple[Probe, ...]  # by their ports inside. The first is of the server that takes the requests
    shm: int | None  # None: the machine's own
    memory: int | None
    cpu: float | None
    grace: int  # seconds from SIGTERM to SIGKILL
    ports: tuple[int, ...] = ()  # to publish, beside those of the probes
    has_host_network: bool = False
    is_only_created: bool = False  # a task's supervisor starts it


@dataclass(frozen=True)
class Invocation:
    arguments: list[str]
    env_file: bytes = field(repr=False)  # for its standard input
    variables: dict[str, str] = field(repr=False)


def container_name(group: str, member: str) -> str:
    return f"{group}-{member}" if member else group


def run_command(
    engine: str, plan: Plan, member: Member, group: str, labels: dict[str, str], has_init: bool
) -> Invocation:
    # Stoker asks for health itself, and has seen to the image.
    options = ["create"] if plan.is_only_created else ["run", "--detach"]
    options += [f"--name={container_name(group, member.name)}", "--no-healthcheck", "--pull=never"]
    options += [f"--label={name}={value}" for name, value in labels.items()]
    options += _LOG_OPTIONS[engine] + _sharing(plan, member, group) + _cards(engine, member)
    # As the first process, a server that has no handler for SIGTERM would never get it.
    options += ["--init"] if has_init and not member.has_own_init else []
    options += [f"--memory={plan.memory}b", f"--memory-swap={plan.memory}b"] if plan.memory else []
    options += [f"--cpus={plan.cpu:.3f}"] if plan.cpu else []
    options += [f"--cap-add={capability}" for capability in member.cap_add]
    options += _access(engine, member)

    forced = _card_variables(engine, member)
    options += [f"--env={name}={value}" for name, value in (member.env | forced).items()]
    secrets = {name: value for name, value in member.secrets.items() if name not in forced}
    awkward = {name: value for name, value in secrets.items() if not _fits_a_file(value)}
    env_file = "".join(f"{name}={value}\n" for name, value in secrets.items() if name not in awkward)
    options += [f"--env={name}" for name in awkward] + (["--env-file=/dev/stdin"] if env_file else [])
    options += [f"--workdir={member.folder}"] if member.folder else []
    options += [f"--entrypoint={member.entrypoint}"] if member.entrypoint else []
    return Invocation([*options, member.image, *member.arguments], env_file.encode(), awkward)


def chore_command(engine: str, member: Member) -> list[str]:
    """Runs a shell in its image as root, with its mounts and nothing else. The shell's arguments go after this."""
    options = ["run", "--rm", "--pull=never", "--no-healthcheck", "--user=0:0", "--network=none", "--workdir=/"]
    options += [f"--env={name}={value}" for name, value in _card_variables(engine, member).items()]
    return [*options, *_access(engine, member), "--entrypoint=/bin/sh", member.image]


def _access(engine: str, member: Member) -> list[str]:
    options = [f"--mount={_mount(mount)}" for mount in member.mounts]
    # SELinux would deny both, unless the user's files were relabelled.
    is_confined = engine == "podman" and (member.real_cards or any(mount.is_path for mount in member.mounts))
    return options + (["--security-opt=label=disable"] if is_confined else [])


def _sharing(plan: Plan, member: Member, group: str) -> list[str]:
    first = plan.members[0]
    if member is not first:
        leader = f"container:{container_name(group, first.name)}"
        return [f"--network={leader}", f"--ipc={leader if plan.shm else 'host'}"]
    ports = dict.fromkeys([*(probe.port for probe in plan.probes), *plan.ports])
    network = ["--network=host"] if plan.has_host_network else [f"--publish=127.0.0.1::{port}" for port in ports]
    return network + (["--ipc=shareable", f"--shm-size={plan.shm}b"] if plan.shm else ["--ipc=host"])


def _cards(engine: str, member: Member) -> list[str]:
    if engine == "podman":  # by index, since older toolkits write no UUIDs into their CDI file
        return [f"--device=nvidia.com/gpu={card.index}" for card in member.real_cards]
    return [f'--gpus="device={",".join(card.id for card in member.real_cards)}"'] if member.real_cards else []


def _card_variables(engine: str, member: Member) -> dict[str, str]:
    """CUDA's images ask for every card, and get them where NVIDIA's runtime is the default."""
    real = member.real_cards
    return {
        "NVIDIA_VISIBLE_DEVICES": ",".join(card.id for card in real) if real and engine == "docker" else "void",
        # It sees no other cards, and some servers can't read a UUID here.
        "CUDA_VISIBLE_DEVICES": ",".join(str(at) if real else card.id for at, card in enumerate(member.cards)),
    }


def _mount(mount: Mount) -> str:
    source = [f"source={mount.source}"] if mount.source else []
    fields = [f"type={'bind' if mount.is_path else 'volume'}", *source, f"target={mount.target}"]
    csv.writer(row := io.StringIO(), lineterminator="").writerow(fields + ["readonly"] * mount.is_read_only)
    return row.getvalue()


def _fits_a_file(value: str) -> bool:
    return len(value.encode()) < _LONGEST_IN_A_FILE and not {"\n", "\r"} & set(value)
