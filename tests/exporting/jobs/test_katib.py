"""Katib's CRD takes anything, so its rules and its SDK are the judges."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from stoker.core.runs.sweep_metrics import Reports, add_lines
from stoker.spec.runs.sweep import read_sweep
from tests.exporting import sdks
from tests.exporting.jobs import katib_rules
from tests.exporting.jobs.samples import (
    CASES,
    FULL,
    FULL_POOL,
    FULL_SWEEP,
    SWEEP,
    TEXTS,
    TRAIN,
    container_of,
    exported,
    lost,
    variables_of,
)
from tests.exporting.projects import AWKWARD

TELL = [sys.executable, "-ISc", "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"]
TWO_WORKERS = {"distributed": {"roles": {"worker": 2}}}
LOG = (
    "val_loss=0.5\nepoch 3 - loss: 0.31 - val_loss: 1.2e-1\nbest_val_loss=9 train/val_loss=9\n"
    '{"epoch": 3, "val_loss": -0.25}\n100%|###| 50/50 [00:12<00:00, val_loss=.75]\nval_loss = tensor(0.0625)\n'
    "the score is 0.5, at last; top (1) is 7\n"
)
THROUGH_THE_SDK = """
import json, sys, types
from kubeflow.katib import ApiClient

client = ApiClient()
for each in json.load(sys.stdin):
    model = client.deserialize(types.SimpleNamespace(data=json.dumps(each["spec"])), "V1beta1ExperimentSpec")
    print(json.dumps(client.sanitize_for_serialization(model)))
"""


def experiment(folder, sweep, **keys):
    done = exported(folder, "katib", TRAIN | keys | {"sweep": sweep})
    [made] = done.documents
    katib_rules.require_valid(made)
    return made, done


def all_experiments(folder):
    return [exported(folder, to, job, pool=FULL_POOL).documents[0] for to, job in CASES if to == "katib"]


def test_the_rules_of_the_webhook(tmp_path):
    made = all_experiments(tmp_path)
    for each in made:
        katib_rules.require_valid(each)
    assert [each["spec"]["trialTemplate"]["trialSpec"]["kind"] for each in made] == [
        "Job",
        "Job",
        "PyTorchJob",
        "TFJob",
    ]


@pytest.mark.slow
@sdks.NEEDED
def test_the_sdks_models_keep_every_key(tmp_path):
    made = all_experiments(tmp_path)
    misspelt = {"spec": made[1]["spec"] | {"earlyStopping": {"algorithm": "medianstop"}}}
    command = [sdks.PYTHON, "-c", THROUGH_THE_SDK]
    done = subprocess.run(command, input=json.dumps([*made, misspelt]), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *kept, changed = map(json.loads, done.stdout.splitlines())
    assert kept == [each["spec"] for each in made]
    assert changed != misspelt["spec"]


def test_the_search(tmp_path):
    done = exported(tmp_path, "katib", FULL | {"sweep": FULL_SWEEP, "gpu": 5})
    spec = done.documents[0]["spec"]
    assert {key: spec[key] for key in spec.keys() - {"parameters", "metricsCollectorSpec", "trialTemplate"}} == {
        "objective": {
            "type": "maximize",
            "goal": 0.95,
            "objectiveMetricName": "f1 (macro)",
            "metricStrategies": [{"name": "f1 (macro)", "value": "latest"}],
        },
        "algorithm": {"algorithmName": "random", "algorithmSettings": [{"name": "random_state", "value": "0"}]},
        "earlyStopping": {
            "algorithmName": "medianstop",
            "algorithmSettings": [{"name": "min_trials_required", "value": "3"}, {"name": "start_step", "value": "3"}],
        },
        "maxTrialCount": 12,
        "parallelTrialCount": 3,
        "maxFailedTrialCount": 3,
    }
    assert spec["metricsCollectorSpec"]["source"]["fileSystemPath"]["path"] == "/mnt/stoker/output/metrics/all.json"
    assert katib_rules.collected(done.documents[0], '  "f1 (macro)": 0.5,') == [0.5]
    assert not any(key.startswith("sweep") for key in lost(done))


@pytest.mark.parametrize(
    ("sweep", "keys", "at_once", "is_lost"),
    [
        ({}, {}, 1, False),
        ({"parallel": 64, "max_failures": 99}, {}, 12, False),
        ({"max_gpus": 8}, {"distributed": 2, "gpu": 2}, 2, False),
        ({"max_gpus": 0.5}, {"gpu": "2GiB"}, 1, True),
        ({"max_gpus": 2, "parallel": 3}, {"gpu": 0}, 3, True),
    ],
)
def test_how_many_at_once(tmp_path, sweep, keys, at_once, is_lost):
    made, done = experiment(tmp_path, SWEEP | sweep, **keys)
    assert (made["spec"]["parallelTrialCount"], "sweep.max_gpus" in lost(done)) == (at_once, is_lost)


def test_ranges_keep_their_values(tmp_path):
    def parameters(space, **keys):
        made, done = experiment(tmp_path, {"minimize": "loss", "space": space, **keys})
        return {
            each["name"]: (each["parameterType"], each["feasibleSpace"]) for each in made["spec"]["parameters"]
        }, done

    stepped = {"odd": {"min": 1, "max": 6, "step": 2}, "tenths": {"min": 0.1, "max": 0.3, "step": 0.1}}
    assert parameters(stepped)[0] == {
        "odd": ("int", {"min": "1", "max": "5", "step": "2"}),
        "tenths": ("discrete", {"list": ["0.1", "0.2", "0.3"]}),
    }
    others = {"wide": {"min": 8, "max": 512, "log": True}, "many": {"min": 1, "max": 9001, "step": 2}}
    found, done = parameters(stepped | others | {"any": {"min": 0, "max": 0.5}, "one": "007"}, trials=5)
    assert found == {
        "odd": ("discrete", {"list": ["1", "3", "5"]}),
        "tenths": ("double", {"min": "0.1", "max": "0.3", "step": "0.1"}),
        "wide": ("int", {"min": "8", "max": "512", "distribution": "logUniform"}),
        "many": ("int", {"min": "1", "max": "9001", "step": "2"}),
        "any": ("double", {"min": "0.0", "max": "0.5"}),
        "one": ("categorical", {"list": ["007"]}),
    }
    assert "sweep.space.many.step" in lost(done)


@pytest.mark.parametrize(
    ("metric", "pattern", "name"),
    [
        ("val_loss", None, "val_loss"),
        ("score", r"score is (\S+)", "score"),
        ("accuracy", r"^the scores? is ([\d.]+)", "score"),
        ("top", r"(?:last|first); top \(\d\) is (?P<value>.*)", "top"),
    ],
)
def test_katib_finds_the_values_that_stoker_finds(tmp_path, metric, pattern, name):
    sweep = SWEEP | {"minimize": metric, "pattern": pattern}
    made, done = experiment(tmp_path, sweep)
    add_lines(reports := Reports(), read_sweep(sweep), LOG.splitlines())
    assert katib_rules.collected(made, LOG) == reports.steps != []
    assert (made["spec"]["objective"]["objectiveMetricName"], "sweep.pattern" in lost(done)) == (name, False)


@pytest.mark.parametrize(
    "keys",
    [
        *({"pattern": each} for each in (r"(?<=loss )(\S+)", r"(\d+) loss", r"loss (\d++)", r"lost|loss (\S+)")),
        {"file": "metrics.csv"},
    ],
)
def test_a_metric_that_katib_can_not_read_is_listed(tmp_path, keys):
    made, done = experiment(tmp_path, SWEEP | keys)
    assert f"sweep.{next(iter(keys))}" in lost(done)
    assert made["spec"]["metricsCollectorSpec"]["collector"] == {"kind": "StdOut"}
    assert katib_rules.collected(made, "val_loss=2") == [2]


def test_nothing_else_is_mounted_where_katib_mounts_the_files_folder(tmp_path):
    keys = {"distributed": 2, "image": "torch", "volumes": ["kept:/mnt/stoker/output"]}
    made, done = experiment(tmp_path, SWEEP | {"file": "a.json"}, **keys)
    roles = katib_rules.roles_of(katib_rules.trial_of(made))
    paths = [[each["mountPath"] for each in container_of(role)["volumeMounts"]] for role in roles]
    assert ["/mnt/stoker/output" in each for each in paths] == [False, True]
    assert "volumes" in lost(done)


@pytest.mark.parametrize("key", ["run", "args"])
def test_text_comes_through_katibs_shell_as_it_was(tmp_path, key):
    command = {"run": f"true\n{shlex.join([*TELL, *AWKWARD])}; exit # done", "args": list(AWKWARD)}[key]
    keys = {"image": "python", "run": None, key: command, "env": TEXTS}
    made, _ = experiment(tmp_path, SWEEP, **keys)
    container = container_of(katib_rules.trial_of(made)["spec"])
    words, variables = katib_rules.wrapped(container, tmp_path, map(shlex.quote, TELL))
    subprocess.run(words, env=variables | {"PATH": os.defpath}, check=True)
    args, env = json.loads((tmp_path / "metrics.log").read_text())
    assert (args, {name: env[name] for name in TEXTS}) == (list(AWKWARD), TEXTS)
    assert [each.read_text() for each in tmp_path.glob("*.pid")] == ["completed\n"]


def test_choices_reach_the_program_as_they_were(tmp_path):
    values = [*AWKWARD, "back\\slash", "$${trialParameters.x}", ""]
    made, _ = experiment(tmp_path, SWEEP | {"space": {"text": values, "x": [1, 2]}})
    trials = [katib_rules.trial_of(made, text=each) for each in made["spec"]["parameters"][0]["feasibleSpace"]["list"]]
    assert [variables_of(container_of(each["spec"]))["STOKER_PARAM_TEXT"] for each in trials] == values


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (TWO_WORKERS | {"run": None, "image": "tf", "args": ["a b"]}, "Give a line to `run`"),
        (TWO_WORKERS | {"sweep": SWEEP | {"file": "metrics.json"}}, "a folder of its own"),
        ({"image": "tf", "volumes": ["/srv/${trialParameters.lr}:/srv"]}, "Katib would replace"),
    ],
)
def test_what_katib_would_corrupt_is_refused(tmp_path, keys, words):
    done = exported(tmp_path, "katib", TRAIN | {"sweep": SWEEP} | keys)
    assert (done.code, done.text) == (1, "")
    assert words in " ".join(done.remarks.split())
