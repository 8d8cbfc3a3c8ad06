"""Takes the README's picture of the dashboard, from a real server with simulated cards and made-up models.

    .venv/bin/python -m tests.dashboard.pictures [FOLDER]

With a folder, it puts every page there instead: light, dark and narrow.
"""

import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests.dashboard.browser import Tab, chromium, link_of
from tests.server.stack import shared_stack

README_PICTURE = Path(__file__).parents[2] / "docs/images/dashboard.png"
PAGES = ("", "endpoints", "endpoints/ranker", "jobs", "notebooks", "cost", "events")
LOOKS = {
    "light": {},
    "dark": {"color_scheme": "dark"},
    "narrow": {"viewport": {"width": 360, "height": 740}},
}
MODEL = """
import time

def predict(instances, seconds=0):
    print(f"scoring {len(instances)} instances")
    time.sleep(seconds)
    return [{"length": len(str(instance))} for instance in instances]
"""
FILE = """
project: search
pools:
  local: {price: 0.80}
endpoints:
  ranker: {model: "model.py:predict", gpu: {memory: 7GiB}, sleep_after: 5m}
  embedder: {model: "model.py:predict", gpu: {memory: 5GiB}}
  sentiment: {model: "model.py:predict", gpu: {memory: 5GiB}}
  speech: {model: "model.py:predict", gpu: {memory: 3GiB}}
  ocr: {model: "model.py:predict", gpu: {memory: 2GiB}, sleep_after: 1s}
jobs:
  finetune: {run: sleep 600, gpu: 1}
  evaluate: {run: sleep 600, gpu: 2}
"""


@contextmanager
def busy_server():
    with tempfile.TemporaryDirectory() as folder, shared_stack(Path(folder), "--simulate-gpus", "2xL4") as stack:
        (stack.project / "model.py").write_text(MODEL)
        stack.write(FILE)
        stack.apply()
        stack.write(FILE.replace("5m", "10m"))
        stack.apply()
        for name in ("ranker", "embedder", "sentiment", "speech"):
            stack.predict(name)
        for job in ("finetune", "evaluate"):
            stack.run("run", job, "--detach")
        use(stack, 45)
        yield stack


def use(stack, seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        stack.predict("ranker", seconds=random.uniform(0.02, 0.06))
        stack.predict("embedder", seconds=random.uniform(0.005, 0.02))


def take(browser, stack, path, file, is_whole=True, **look):
    tab = Tab(browser, stack.address["url"], **look).sign_in(link_of(stack))
    use(stack, 0.2)
    page = tab.go(path)
    page.wait_for_timeout(1000)
    expect(page.get_by_role("status", name="Loading")).to_have_count(0)
    page.screenshot(path=file, full_page=is_whole)
    print(file, *tab.faults())
    tab.context.close()


def main(folder=None):
    folder = folder and Path(folder).resolve()
    with busy_server() as stack, chromium() as browser:
        if folder is None:
            take(browser, stack, "", README_PICTURE, is_whole=False, viewport={"width": 1200, "height": 870})
            Image.open(README_PICTURE).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(
                README_PICTURE, optimize=True
            )
        for path in PAGES if folder else ():
            for name, look in LOOKS.items():
                take(browser, stack, path, folder / f"{path.replace('/', '-') or 'overview'}-{name}.png", **look)


if __name__ == "__main__":
    main(*sys.argv[1:])
