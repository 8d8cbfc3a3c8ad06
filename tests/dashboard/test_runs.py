"""The pages of jobs, pipelines and sweeps."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import MARKUP, link_of
from tests.harness import wait_for

pytestmark = [pytest.mark.browser, pytest.mark.slow]

NARROW = {"width": 360, "height": 740}
CHANGES = re.compile(r"^(Run|Cancel|Pause|Resume)\b")


def until_open(gate):
    return f"until [ -e {gate} ]; do sleep 0.1; done"


def apply(site, **sections):
    site.write(json.dumps({"project": "runs", **sections}))
    site.run("apply")


@pytest.fixture
def tidied(site):
    yield
    for workload in site.client.workloads("runs"):
        site.client.remove(workload.name, purge=True)


def fact(page, label):
    return page.locator(f"dt:text-is('{label}') + dd")


def test_a_job_is_run_followed_cancelled_and_resumed(site, tidied, tab):
    command = f'echo "$STOKER_PARAM_NOTE"; {until_open("more")}; echo later; sleep 600 # {MARKUP}'
    finetune = {"run": command, "gpu": 2, "parameters": {"lr": 0.1, "note": None}}
    apply(site, jobs={"finetune": finetune, "yearly": {"run": "true", "gpu": 1, "cron": "0 3 29 2 * UTC"}})
    page = tab.go("jobs")
    page.get_by_role("button", name="Pause the cron of yearly").click()
    expect(page.get_by_role("row", name="0 3 29 2 *")).to_contain_text("paused")

    tab.allow("status of 4")
    page.get_by_role("button", name="Run finetune").click()
    expect(page.get_by_label("lr", exact=True)).to_have_value("0.1")
    page.get_by_label("note").fill("x" * 9000)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("A parameter holds up to 8 KiB")
    page.get_by_label("note").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_have_text(MARKUP)
    (site.project / "more").touch()
    expect(page.get_by_role("log")).to_contain_text("later")
    expect(fact(page, "Parameters")).to_have_text(f"lr=0.1note={MARKUP}")
    expect(fact(page, "Command")).to_have_text(command)
    assert page.locator("main img, main b").count() == 0

    first = site.client.run("finetune")
    page.get_by_role("button", name=f"Cancel {first.label}").click()
    page.get_by_role("button", name="Cancel the run").click()
    expect(fact(page, "Exit code")).to_have_text("130")
    page.get_by_role("button", name="Resume").click()
    page.get_by_role("dialog").get_by_role("button", name="Resume").click()
    second = wait_for(lambda: (run := site.client.run("finetune")).id != first.id and run)
    expect(page.get_by_role("heading", level=1)).to_have_text(second.label)
    assert second.parameters == {"lr": "0.1", "note": MARKUP}

    wait_for(lambda: site.client.run(second.id).state == "running")
    waiter = site.client.submit("yearly")
    page.set_viewport_size(NARROW)
    tab.sign_in(link_of(site, "--read-only"))
    expect(page.get_by_role("banner")).to_contain_text("read-only")
    tab.go("jobs")
    expect(page.locator("tr", has_text=waiter.label)).to_contain_text(f"held by {second.label}")
    expect(tab.region("Jobs and pipelines")).to_contain_text("finetune")
    assert (page.get_by_role("button", name=CHANGES).count(), tab.is_wider_than_its_window()) == (0, False)
    tab.region("Runs").get_by_role("link", name=second.label, exact=True).click()
    expect(page.get_by_role("log")).to_contain_text("later")
    assert (page.get_by_role("button", name=CHANGES).count(), tab.is_wider_than_its_window()) == (0, False)

    expect(tab.go("jobs/finetun").get_by_role("alert")).to_contain_text("There is no run 'finetun'")


def test_a_pipelines_graph_is_live_and_leads_to_each_log(site, tidied, tab):
    steps = {
        "train": {"run": f"echo learning; {until_open('trained')}", "gpu": 1},
        "baseline": {"run": "exit 3"},
        "compare": {"run": "true", "gpu": {"memory": "2GiB"}, "after": ["train", "baseline"]},
        "export": {"run": "true", "gpu": 0, "after": ["train"]},
    }
    apply(site, pipelines={"release": {"steps": steps}})
    run = site.client.submit("release")
    page = tab.go(f"jobs/{run.id}")
    graph = page.get_by_role("group", name="Graph of 4 steps")

    def step(pattern):
        return graph.get_by_label(re.compile(pattern))

    expect(step(r"^train: running; .*holds 1 GPU")).to_be_visible()
    expect(step(r"^baseline: failed; .*code 3")).to_be_visible()
    expect(step(r"^compare: skipped; asks for a GPU; .*after train, baseline")).to_be_visible()
    expect(step(r"^export: waiting; after train")).to_be_visible()
    expect(graph.locator(".gpu")).to_have_count(2)
    assert len({each.get_attribute("d") for each in graph.locator(".run-glyph").all()}) == 4
    (site.project / "trained").touch()
    expect(step(r"^train: succeeded; .*held 1 GPU; cost [<0-9.]+ GPU-h")).to_be_visible()
    expect(step(r"^export: succeeded")).to_be_visible()

    page.set_viewport_size(NARROW)
    expect(page.get_by_role("button", name="Whole graph")).to_be_visible()
    assert not tab.is_wider_than_its_window()
    step("^train:").focus()
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_have_text("learning")
    page.get_by_role("link", name="release", exact=True).click()
    page.get_by_role("button", name="Table").click()
    expect(page.locator("tr", has_text=re.compile("^compare"))).to_contain_text("baseline did not succeed")


def test_a_sweep_is_best_first_sortable_and_plotted(site, tidied, tab):
    script = "case $STOKER_PARAM_SIZE in 8) echo score=0.5;; 16) echo score=0.9;; 32) echo score=nan;; *) exit 1;; esac"
    sweep = {"maximize": "score", "parallel": 4, "space": {"size": [8, 16, 32, 128], "note": [MARKUP]}}
    apply(site, jobs={"tune": {"run": script, "sweep": sweep}})
    site.client.wait_for_run(run := site.client.submit("tune").id)
    page = tab.go(f"jobs/{run}")

    def column(number):
        return page.get_by_role("table", name="Trials").locator(f"td:nth-child({number})")

    expect(column(2)).to_have_text(["0.9", "0.5", "NaN", "\N{EN DASH}"])
    expect(page.get_by_role("button", name="score, sorted best first")).to_have_text("score▼")
    expect(column(5)).to_have_text([MARKUP] * 4)
    page.get_by_role("button", name="Sort by size").click()
    expect(column(4)).to_have_text(["8", "16", "32", "128"])
    page.get_by_role("button", name="size, sorted ascending").click()
    assert page.url.endswith("?sort=size&reversed=yes")
    expect(column(4)).to_have_text(["128", "32", "16", "8"])

    plot = tab.region("By parameter")
    expect(plot.locator(".ticks text")).to_have_text(["8", "16", "32", "128"])
    best, other = (plot.locator(f".chart .mark-{name}").bounding_box() for name in ("best", "dot"))
    assert best["y"] < other["y"]
    assert best["x"] > other["x"]
    assert plot.locator(".chart .mark-cross").count() == 2
    plot.get_by_label("Parameter").select_option("note")
    expect(plot.locator(".ticks text")).to_have_text([f"{MARKUP[:11]}…"])
    assert page.locator("main img, main b").count() == 0

    tab.region("By trial").get_by_role("application").focus()
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    expect(tab.region("By trial").get_by_role("status")).to_have_text(
        f"trial-2: 0.9 succeeded · size=16, note={MARKUP}"
    )
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_have_text("score=0.9")
