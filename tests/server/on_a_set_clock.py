"""`stoker`, with a wall clock that stands at the time in the file that CLOCK names."""

import os
import time
from pathlib import Path

from stoker.cli.main import app
from stoker.control import cron
from stoker.control.endpoints import endpoint
from stoker.control.notebooks import notebook

time.time = lambda: float(Path(os.environ["CLOCK"]).read_text())
endpoint._CLOCK_CHECK_SECONDS = notebook._CLOCK_CHECK_SECONDS = cron._CLOCK_CHECK_SECONDS = 0.02
app()
