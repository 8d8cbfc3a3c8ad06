"""Sweeps on a real server. Their trials are shell lines."""

import importlib.util
import json
import re
from contextlib import suppress

import psutil
import pytest

from stoker import StokerError
from stoker.control.runs.sweep.helper import require_optuna
from stoker.spec.errors import SpecError
from stoker.spec.runs.sweep import read_sweep
from tests.harness import is_running, wait_for
from tests.jobs.conftest import Gate, until

REPORT = "echo $STOKER_PARAM_X > $STOKER_OUTPUT/model; echo loss=$STOKER_PARAM_X"


def write(stack, line, values, job=None, **keys):
    sweep = {"minimize": "loss", "space": {"x": values}, **keys}
    stack.write(json.dumps({"jobs": {"tune": {"run": line, **(job or {}), "sweep": sweep}}}))


def table(stack, run="tune"):
    return [(each["parameters"]["x"], each["state"], each["value"]) for each in stack.json("trials", run)]


def fetched(stack, run):
    stack.run("fetch", str(run), str(folder := stack.folder / f"fetched-{run}"))
    return {file.name: file.read_text() for file in folder.iterdir()}


def helpers(stack):
    found = []
    for child in psutil.Process(stack.process.pid).children():
        with suppress(psutil.NoSuchProcess):
            found += [child] * ("stoker.control.runs.sweep" in child.cmdline())
    return found


def test_a_grid_with_every_kind_of_ending(shop):
    line = f'case "$STOKER_PARAM_X" in crash) exit 3;; *silent*) exit 0;; esac; echo loss=0; {REPORT}$STOKER_PARAM_UNIT'
    write(shop, line, [3, "crash", "nan ", 1, "$(exit 1); silent"], {"parameters": {"unit": None}}, parallel=2)
    printed = shop.run("run", "tune", "-p", "unit=0")
    assert table(shop) == [
        *(("1", "succeeded", 10), ("3", "succeeded", 30), ("nan ", "failed", None)),
        *(("crash", "failed", None), ("$(exit 1); silent", "failed", None)),
    ]
    run = shop.client.run("tune")
    assert "must print a line such as `loss=0.5`" in run.parts[-1].detail
    assert "The best of 5 trials is trial-4, with loss 10." in printed
    for text in (printed, shop.run("trials", "tune", "-n", "1")):
        assert re.search(r"STATE +loss +x .*\ntrial-4 +\d+ +succeeded +10 +1 ", text)
    files = fetched(shop, run.id)
    about = {"run": run.parts[0].run, "parameters": {"x": "1"}, "metric": "loss", "value": 10}
    assert (files["model"], json.loads(files["sweep.json"])) == ("1\n", about)
    assert "which has no trials" in shop.run("trials", "tune.trial-1", code=1)
    wait_for(lambda: not helpers(shop))


@pytest.mark.slow
def test_a_broken_script_does_not_use_up_the_trials_and_a_resume_keeps_what_finished(shop):
    write(shop, "exit 3", list(range(9)))
    assert "3 trials failed, before any had a result" in shop.run("run", "tune", code=1)
    assert len(table(shop)) == 3

    ran = shop.folder / "ran"
    noting = f"echo $STOKER_PARAM_X $(ls $STOKER_CHECKPOINT) >> {ran}; touch $STOKER_CHECKPOINT/saved"
    write(shop, f"{noting}; [ $STOKER_PARAM_X != 3 ] && {{ {REPORT}; }}", [1, 2, 3, 4], max_failures=0)
    assert "over `max_failures`" in shop.run("run", "tune", code=1)
    earlier = shop.client.run("tune")
    assert fetched(shop, earlier.id)["model"] == "1\n"

    write(shop, f"{noting}; {REPORT}", [5, 1, 3, 4])
    shop.run("run", "tune", "--resume")
    shop.client.remove_run(earlier.id)
    assert ran.read_text().splitlines() == ["1", "2", "3", "3 saved", "5", "4"]
    assert table(shop) == [("1", "reused", 1), ("3", "succeeded", 3), ("4", "succeeded", 4), ("5", "succeeded", 5)]
    assert fetched(shop, shop.client.run("tune").id)["model"] == "1\n"


def test_a_resumed_sweep_that_ends_early_loses_no_trial_and_no_checkpoint(shop):
    client, ran = shop.client, shop.folder / "ran-in-turn"
    noting = f"echo $STOKER_PARAM_X $(ls $STOKER_CHECKPOINT) >> {ran}; touch $STOKER_CHECKPOINT/saved"
    write(shop, f"{noting}; [ $STOKER_PARAM_X = 1 ] && {{ {REPORT}; }}", [1, 2, 3], max_failures=1)
    first = client.wait_for_run(client.submit("tune").id)

    holder = client.submit(["sleep", "600"], gpu=2)
    until(shop, holder, lambda run: run.started_at)
    write(shop, f"{noting}; {REPORT}", [1, 2, 3], {"gpu": 1})
    second = client.submit("tune", resume=first.id)
    until(shop, second, lambda run: len(run.parts) == 2)
    for run in (second, holder):
        client.wait_for_run(client.cancel(run.id).id)

    assert client.wait_for_run(client.submit("tune", resume=second.id).id).state == "succeeded"
    assert ran.read_text().splitlines() == ["1", "2", "3", "2 saved", "3 saved"]


def test_shares_within_a_limit_until_the_target_is_reached(shop):
    first, rest = Gate(shop), Gate(shop)
    line = f"if [ $STOKER_PARAM_X = 1 ]; then {first.line}; else {rest.line}; fi; echo 0.5 > $STOKER_OUTPUT/score"
    write(shop, line, list(range(1, 9)), {"gpu": "7GiB"}, max_gpus=1, target=0.5, file="score")
    run = shop.client.submit("tune")
    until(shop, run, lambda run: [part.state for part in run.parts] == ["running"] * 3)
    first.open()
    assert "reaches the target" in shop.client.wait_for_run(run.id).detail
    assert table(shop) == [("1", "succeeded", 0.5), ("2", "cancelled", None), ("3", "cancelled", None)]

    write(shop, line, [1], {"gpu": "12GiB"}, max_gpus=0.5)
    with pytest.raises(StokerError, match=r"jobs\.tune\.sweep: `max_gpus` is 0\.5, but one trial takes 0\.53"):
        shop.client.submit("tune")


@pytest.mark.slow
def test_a_step_gets_the_best_of_distributed_trials(shop):
    sweep = {"maximize": "loss", "space": {"x": [1, 2]}, "parallel": 2}
    line = f"if [ $RANK = 0 ]; then {REPORT}; else echo loss=-$STOKER_PARAM_X; fi"
    steps = {
        "tune": {"run": line, "distributed": 2, "sweep": sweep},
        "use": {"run": "echo best $(cat $STOKER_INPUT_TUNE/model)", "after": "tune"},
    }
    shop.write(json.dumps({"pipelines": {"release": {"steps": steps}}}))
    assert "use | best 2" in shop.run("run", "release")
    assert table(shop, "release.tune") == [("2", "succeeded", 2), ("1", "succeeded", 1)]


def test_without_optuna_only_a_plain_grid_runs(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    grid = {"minimize": "loss", "space": {"x": [1, 2]}}
    require_optuna(read_sweep(grid))
    for keys in ({"trials": 2}, {"prune": True}):
        with pytest.raises(SpecError, match=r"extra sweeps, run `.* install .*'optuna>="):
            require_optuna(read_sweep(grid | keys))


@pytest.mark.slow
def test_a_trial_that_does_badly_is_pruned_and_optuna_stays_out_of_the_server(shop):
    write(shop, f"{REPORT}; [ $STOKER_PARAM_X -lt 9 ] || sleep 600; {REPORT}", [2, 4, 9, 1], prune={"after": 2})
    shop.run("run", "tune")
    assert table(shop) == [("1", "succeeded", 1), ("2", "succeeded", 2), ("4", "succeeded", 4), ("9", "pruned", 9)]
    assert not [each.path for each in psutil.Process(shop.process.pid).memory_maps() if "numpy" in each.path]


@pytest.mark.slow
def test_a_pattern_that_would_take_for_ever_fails_the_sweep(shop):
    write(shop, f"echo {'1' * 100}", [1, 2], pattern=r"((?:\d+)+)x")
    assert "`pattern` takes too long" in shop.run("run", "tune", code=1)
    assert len(table(shop)) == 1


@pytest.mark.slow
def test_kills_of_the_server_and_the_helper_lose_and_repeat_no_trial(stack):
    stack.start()
    ran, early, late = stack.folder / "ran", Gate(stack), Gate(stack)
    waiting = f"n=$(wc -l < {ran}); if [ $n -gt 5 ]; then {late.line}; elif [ $n -gt 2 ]; then {early.line}; fi"
    line = f"echo $STOKER_PARAM_X >> {ran}; {waiting}; {REPORT}"
    write(stack, line, {"min": 1, "max": 8}, trials=8, parallel=2, seed=1)
    run = stack.client.submit("tune")
    early.reach()
    left = helpers(stack)
    stack.kill()
    early.open()
    wait_for(lambda: not any(is_running(helper.pid) for helper in left))
    stack.start()
    late.reach()
    for helper in helpers(stack):
        helper.kill()
    late.open()

    assert stack.client.wait_for_run(run.id).state == "succeeded"
    assert sorted(ran.read_text().split()) == list("12345678")
    assert table(stack) == [(str(x), "succeeded", x) for x in range(1, 9)]
