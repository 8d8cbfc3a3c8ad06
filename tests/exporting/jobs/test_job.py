"""A plain Job, and a CronJob."""

import pytest

from stoker.exporting.jobs.crontab import schedule_of
from stoker.spec.schedules.cron import parse_cron
from tests.exporting.jobs.samples import TRAIN, container_of, exported, lost


def test_the_timeout_is_for_each_attempt(tmp_path):
    [made] = exported(tmp_path, "kubernetes", TRAIN | {"timeout": "1500ms", "retries": 1}).documents
    assert (made["kind"], made["metadata"]["namespace"]) == ("Job", "ml")
    assert made["spec"].keys() == {"backoffLimit", "template"}
    pod = made["spec"]["template"]["spec"]
    assert (made["spec"]["backoffLimit"], pod["restartPolicy"], pod["activeDeadlineSeconds"]) == (1, "Never", 2)


def test_the_runs_of_a_cronjob_do_not_pile_up_or_share_a_checkpoint(tmp_path):
    job = TRAIN | {"cron": "0 3 * * * Europe/Berlin", "image": "torch", "volumes": ["saved:/mnt/stoker/checkpoint"]}
    done = exported(tmp_path, "kubernetes", job)
    [made] = done.documents
    template = made["spec"].pop("jobTemplate")
    assert made["spec"] == {"schedule": "0 3 * * *", "timeZone": "Europe/Berlin", "concurrencyPolicy": "Forbid"}
    assert container_of(template["spec"])["volumeMounts"][0]["subPathExpr"] == "$(STOKER_RUN)"
    assert lost(done) == {"$STOKER_OUTPUT"}


def test_a_cron_that_kubernetes_can_not_say_is_listed(tmp_path):
    done = exported(tmp_path, "kubernetes", TRAIN | {"cron": "0 3 L * *"})
    assert (done.documents[0]["kind"], "cron" in lost(done)) == ("Job", True)


@pytest.mark.parametrize(
    ("cron", "schedule"),
    [
        ("@weekly", "0 0 * * 0"),
        ("*/15 8-17 * jul mon-fri", "*/15 8-17 * JUL MON-FRI"),
        ("0 3 * * 5-7", "0 3 * * 0,5,6"),
        ("0 3 * * 1/2", "0 3 * * 0,1,3,5"),
        ("0 3 */2 * *", "0 3 */2 * *"),
        ("0 3 1,15 * 1", "0 3 1,15 * 1"),
        ("0 3 */2 * 1", None),
        ("0 3 * * 1#2", None),
        ("0 3 * * 5L", None),
    ],
)
def test_schedules(cron, schedule):
    assert schedule_of(parse_cron(cron)) == schedule
