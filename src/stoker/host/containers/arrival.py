"""Checks that a container has the cards that were asked for, and no others."""

import re
import shutil

from stoker.host.containers.errors import CARDS_FIX, EngineError, EngineUnavailable
from stoker.host.containers.plan import Member
from stoker.host.containers.program import Program
from stoker.host.containers.state import State


def can_look_inside() -> bool:
    """NVIDIA's toolkit lends the machine's nvidia-smi to a container along with its cards."""
    return shutil.which("nvidia-smi") is not None


async def require_cards(program: Program, member: Member, state: State) -> None:
    """Raises EngineError."""
    wanted, fix = {card.id for card in member.real_cards}, CARDS_FIX[program.name]
    whose = f"Container {member.name}" if member.name else "The container"
    if program.name == "docker" and set(state.device_ids) != wanted:
        raise EngineError(f"{whose} started without its GPU, since Docker dropped the request. {fix}")
    if not can_look_inside() or not re.search("utility|all", state.env.get("NVIDIA_DRIVER_CAPABILITIES") or "all"):
        return
    try:
        listing = await program.call("run nvidia-smi in it", "exec", state.name, "nvidia-smi", "-L")
    except EngineUnavailable:
        raise
    except EngineError as error:
        raise EngineError(f"{whose} started without its GPU. {fix} ({str(error).rstrip('.')})") from None
    seen = set(re.findall(r"\(UUID: (GPU-[^)\s]+)\)", listing))
    if seen != wanted:
        has = ", ".join(sorted(seen)) or "no card"
        raise EngineError(f"{whose} was to get {', '.join(sorted(wanted))}, and has {has}. {fix}")
