"""`stoker preview` against a real server, with a member's token and a home of its own, as in CI."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from stoker.cli.main import app
from stoker.core.endpoints.previews import name_for_id
from tests.harness import wait_for
from tests.server.stack import shared_stack

EXAMPLE = Path(__file__).parents[2] / "examples" / "previews"
BRANCH = '-ana/Fix "it\'s" $(touch${IFS}ran) `touch ran`;é'


def as_ci(stack):
    token = stack.client.create_token("ci", "member")
    return {"STOKER_URL": stack.address["url"], "STOKER_TOKEN": token, "STOKER_HOME": str(stack.folder / "ci")}


def preview(env, *arguments, code=0):
    done = CliRunner().invoke(app, ["preview", *arguments], env=env, catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with shared_stack(tmp_path_factory.mktemp("previews")) as stack:
        stack.ci = as_ci(stack)
        yield stack


def test_a_push_changes_only_its_preview(server):
    real = {"replicas": 1, "aliases": ["taken"], "public": True}
    server.write_model("'main'")
    server.apply(ranker=real)
    server.write_model("'first'")
    server.write("""
        project: checkout
        pools: {local: {price: 9}}
        endpoints: {ranker: {model: "model.py:Model", replicas: 1, aliases: [taken]}, new: {model: no.py:f}}
        jobs: {train: {run: "true"}}
    """)
    done = preview(server.ci, "ranker", "--id", "pr-1")
    assert done.stdout == f"{server.gateway}/endpoints/ranker--pr-1\n"
    shown = server.client.workload("ranker--pr-1")
    assert (shown.project, shown.owner, shown.preview_of) == ("shop", "ci", "ranker")
    assert server.client.revisions(shown.name)[0].spec == {"model": "model.py:Model", "expires": "2d"}
    assert server.states().keys() == {"ranker", shown.name}

    server.write_model("'second'")
    assert preview(server.ci, "ranker", "--id", "pr-1").stdout == done.stdout
    server.write_model(loading="raise ValueError('a bad push')")
    failed = preview(server.ci, "ranker", "--id", "pr-1", code=1)
    assert (failed.stdout, "a bad push" in failed.stderr, "Revision 2 keeps" in failed.stderr) == ("", True, True)
    assert (server.predict(shown.name), server.predict("ranker")) == ("second", "main")

    server.write_model("'main'")
    assert server.apply("--prune", ranker=real).strip() == "Project shop: no changes."
    assert "is a preview" in server.apply(code=1, **{shown.name: {}})
    server.write("project: shop")
    server.apply("--prune")
    assert server.states() == {}


def test_it_gets_no_secret_of_anothers(server):
    server.client.set_secret("KEY", "the real one")
    server.write_model("os.environ['KEY'].upper()")
    server.write(keyed={"secrets": ["KEY"]})
    refused = preview(server.ci, "keyed", "--id", "1", code=1).stderr
    assert re.search(r"stoker.yaml:5: endpoints.keyed.secrets: .* --secret KEY=", refused)
    server.run("secret", "set", "TEST_KEY", stdin="a spare", env=server.ci)
    preview(server.ci, "keyed", "--id", "1", "--secret", "KEY=TEST_KEY")
    assert server.predict("keyed--1") == "A SPARE"
    other = server.ci | {"STOKER_TOKEN": server.client.create_token("other", "member")}
    assert "belongs to ci" in preview(other, "keyed", "--id", "1", "--remove", code=1).stderr
    server.client.remove("keyed--1")


def test_it_fails_unless_the_address_serves_this_push(server):
    server.write_model(loading="__import__('time').sleep(1)")
    server.write(api={})
    assert "its 1ms ran out" in preview(server.ci, "api", "--id", "2", "--expires", "1ms", code=1).stderr
    server.write_model()
    preview(server.ci, "api", "--id", "2")
    server.run("stop", "api--2")
    refused = preview(server.ci, "api", "--id", "2", code=1)
    assert (refused.stdout, "stoker start api--2" in refused.stderr) == ("", True)
    server.client.remove("api--2")


def test_a_real_endpoint_of_that_name_is_left_alone(server):
    server.write_model()
    server.apply(**{"api--1": {}})
    server.write(api={})
    assert "is no preview of api" in preview({}, "api", "--id", "1", code=1).stderr
    assert "is no preview of api" in preview({}, "api", "--id", "1", "--remove", code=1).stderr
    assert server.client.workload("api--1").revision == 1
    server.client.remove("api--1")


@pytest.mark.parametrize(
    ("arguments", "env", "code", "said"),
    [
        ("rankr --id 1", {}, 1, "Did you mean `ranker`"),
        ("train --id 1", {}, 1, "train is a job"),
        ("fixed --id 1", {}, 1, "fixed `port`"),
        ("away --id 1", {}, 1, "no pool lab"),
        ("huge --id 1", {}, 1, "stoker.yaml:7: endpoints.huge.gpu"),
        ("ranker --id 1 --file no.yaml", {}, 1, "no.yaml"),
        ("ranker --id=", {}, 2, "id is empty"),
        ("ranker --id 1 --expires never", {}, 2, "A preview expires"),
        ("ranker --id 1 --expires 9999d", {}, 2, "Give less."),
        ("ranker --id 1 --expires soon", {}, 2, "5m or 1h30m."),
        ("ranker --id 1 --secret KEY=a-value", {}, 2, "and no value"),
        ("ranker --id 1", {"STOKER_TOKEN": ""}, 1, "from a fork"),
        ("ranker --id 1", {"STOKER_TOKEN": None}, 1, "STOKER_TOKEN is not set"),
        ("ranker --id 1", {"STOKER_URL": ""}, 1, "Set STOKER_URL"),
    ],
)
def test_what_it_refuses(server, arguments, env, code, said):
    server.write("""\
        pools: {lab: {kind: local}}
        jobs: {train: {run: "true"}}
        endpoints:
          ranker: {model: "model.py:Model"}
          fixed: {run: serve, port: 9000}
          away: {run: serve, pool: lab}
          huge: {run: serve, gpu: 64}
    """)
    done = preview(server.ci | env, *arguments.split(), code=code)
    assert (done.stdout, said in done.stderr) == ("", True), done.stderr
    assert server.states() == {}


@pytest.mark.slow
def test_it_sleeps_and_expires_counting_from_the_last_push_across_a_restart(stack):
    stack.start_at("2027-01-04T12:00:00+00:00").write(ranker={"replicas": 1, "sleep_after": "50ms"})
    preview({}, "ranker", "--id", "1")
    starts = stack.until_state("ranker--1", "sleeping").starts
    stack.set_clock("2027-01-05T12:00:00+00:00")
    assert "2027-01-07T12:00:00" in preview({}, "ranker", "--id", "1").stderr
    assert stack.client.workload("ranker--1").starts == starts
    stack.kill()
    assert stack.start_at("2027-01-07T11:00:00+00:00").client.workload("ranker--1").preview_of == "ranker"
    stack.set_clock("2027-01-07T12:00:01+00:00")
    wait_for(lambda: stack.states() == {})


def steps_of_github():
    job = yaml.safe_load((EXAMPLE / "github-actions.yaml").read_text())["jobs"]["preview"]
    steps = [step for step in job["steps"] if "stoker preview" in step.get("run", "")]
    return [(["bash", "-ec", step["run"]], job["env"] | step["env"]) for step in steps]


def steps_of_tekton():
    steps = [task["spec"]["steps"][0] for task in yaml.safe_load_all((EXAMPLE / "tekton.yaml").read_text())]
    return [(["sh", "-c", step["script"]], [each["name"] for each in step["env"]]) for step in steps]


@pytest.mark.slow
@pytest.mark.parametrize(("steps", "written"), [(steps_of_github, "url={}\n"), (steps_of_tekton, "{}")])
def test_the_examples_own_lines(server, tmp_path, steps, written):
    checkout, result = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "result"
    values = server.ci | {"PREVIEW_ID": BRANCH, "ENDPOINT": "ranker", "URL_FILE": str(result)}
    machine = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "STOKER_HOME": server.ci["STOKER_HOME"]}
    machine |= {"GITHUB_OUTPUT": str(result), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}

    def run(command, variables, folder):
        assert not re.search(r"\$\{\{|\$\((params|workspaces)", command[-1])
        subprocess.run(command, env=machine | {name: values[name] for name in variables}, cwd=folder, check=True)

    (making, removing), name = steps(), name_for_id("ranker", BRANCH)
    run(*making, checkout)
    assert result.read_text() == written.format(f"{server.gateway}/endpoints/{name}")
    assert server.predict(name, "red hat") == 0.5
    run(*removing, tmp_path)
    assert (server.states(), list(tmp_path.rglob("ran"))) == ({}, [])
    assert "nothing was removed" in preview(server.ci, "ranker", "--id", BRANCH, "--remove").stderr
