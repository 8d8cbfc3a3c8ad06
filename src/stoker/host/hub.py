"""Fetches a model from the Hugging Face Hub into its usual cache, where each commit's files never change.

The download runs in a process of its own, which keeps the Hub's client out of the server's memory.
"""

import asyncio
import os
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

from stoker.host.process import Lifeline
from stoker.spec.errors import SpecError


class Download(msgspec.Struct):
    repository: str
    revision: str | None
    needs_task: bool
    trust_remote_code: bool


class Update(msgspec.Struct):
    done: int = 0
    total: int = 0
    folder: str | None = None
    error: str | None = None


async def download(request: Download, progress: Callable[[str, int, int], None]) -> Path:
    lifeline = Lifeline()
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "stoker.host.hub_process", msgspec.json.encode(request).decode()),
            stdin=lifeline.read_end,
            stdout=asyncio.subprocess.PIPE,
            env={
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "HF_HUB_VERBOSITY": "error",
                **os.environ,
                "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            },
            start_new_session=True,
        )
        assert process.stdout is not None
        update = Update()
        async for line in process.stdout:
            update = msgspec.json.decode(line, type=Update)
            if update.total:
                progress(f"Downloading {request.repository}", update.done, update.total)
        code = await process.wait()
    finally:
        lifeline.cut()
    if update.folder is None:
        raise SpecError(update.error or f"The download of {request.repository} ended with code {code}.")
    return Path(update.folder)
