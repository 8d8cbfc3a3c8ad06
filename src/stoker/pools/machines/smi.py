"""A machine's cards as nvidia-smi gives them, which needs no outpost there."""

import re

from stoker.core.gpus.cards import Card
from stoker.pools.machines.interface import Shell
from stoker.pools.machines.ssh.errors import last_words

# Drivers before 510 do not know the last field.
_ASK = """
uname -m
ask() {
  timeout 120 nvidia-smi --format=csv,noheader,nounits "--query-gpu=index,uuid,name,memory.total,driver_version$1"
}
if said=$(ask ,compute_cap); then printf '%s\\n' "$said"; else ask ''; fi
"""
_CARD = re.compile(r"^(\d+), (GPU-[\w-]+), (.+?), (\d+|\[.*?\]|N/A), ([\d.]+)(?:, (?:(\d+)\.(\d+))?.*)?$", re.MULTILINE)


async def read_cards(shell: Shell) -> tuple[tuple[Card, ...], str | None]:
    """With the driver's problem, if it has one."""
    result = await shell.run("sh", "-c", _ASK)
    processor, _, table = result.output.partition("\n")
    if cards := cards_in(table, is_arm=processor == "aarch64"):
        return cards, None
    return (), f"Its NVIDIA driver shows no card: {last_words(table or result.complaint)} Check it with nvidia-smi."


def cards_in(table: str, is_arm: bool = False) -> tuple[Card, ...]:
    return tuple(
        Card(
            *(uuid, name, int(mebibytes) << 20 if mebibytes.isdecimal() else None, int(index)),
            capability=(int(major), int(minor)) if major else None,
            driver=driver,
            is_arm=is_arm,
        )
        for index, uuid, name, mebibytes, driver, major, minor in _CARD.findall(table)
    )
