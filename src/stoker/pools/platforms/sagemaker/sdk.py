"""Implements Calls with boto3. Only an Envoy's process imports this."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from botocore.session import get_session

from stoker.core.hosted.sagemaker_steps import AT_REST, ROLE_NEEDS, RUNNING, Seen
from stoker.core.machines.holdings import HOME_TAG, POOL_TAG, WORKLOAD_TAG, Holding
from stoker.pools.clouds.aws.account import Account, AwsError, Json, as_list
from stoker.pools.clouds.aws.faults import quota_page
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.platforms.sagemaker.calls import Wish
from stoker.pools.platforms.sagemaker.instance.warden import LIMITS_TAG, REPORT_TAG
from stoker.spec.units import format_duration

_PLATFORM = "notebook-al2023-v1"
_PATIENCE_SECONDS = 540
_IN_BETWEEN = ("Pending", "Deleting")
_ABSENT = ("RecordNotFound", "does not exist")
_OUT_OF_TURN = ("Unable to transition", "duplicate Notebook Instance", "already exists")


class Sdk:
    def __init__(self, region: str, profile: str | None, owner: str) -> None:
        self._account, self._owner = Account(region, profile), owner

    def check(self, role: str, machine: str | None) -> list[str]:
        self._account.call("sagemaker:ListNotebookInstances", MaxResults=1)
        if machine and machine not in get_session().get_service_model("sagemaker").shape_for("InstanceType").enum:
            fix = "Change `machine`, or upgrade boto3 if the type is new."
            raise CloudError(Fault.REFUSED, f"SageMaker has no notebook instances of type {machine}. {fix}")
        _, partition, _, _, account, _ = role.split(":", 5)
        instance = f"arn:{partition}:sagemaker:{self._account.region}:{account}:notebook-instance/stoker-notebook"
        question = {"PolicySourceArn": role, "ActionNames": list(ROLE_NEEDS), "ResourceArns": [instance]}
        needs = f"A notebook instance stops itself, for which its `role` needs {', '.join(ROLE_NEEDS)}"
        unchecked = [f"{needs}. Stoker could not check that now. An instance that lacks them fails to start."]
        try:
            results = self._account.call("iam:SimulatePrincipalPolicy", **question)["EvaluationResults"]
        except AwsError as error:
            if error.code == "NoSuchEntity":
                raise CloudError(Fault.REFUSED, f"The account has no role {role}. Change `role`.") from None
            return unchecked
        denied = [each for each in results if each["EvalDecision"] != "allowed"]
        if surely := [each["EvalActionName"] for each in denied if not each.get("MissingContextValues")]:
            fix = "Give it the policy in docs/sagemaker.md."
            raise CloudError(Fault.REFUSED, f"{needs}. {role} is denied {', '.join(surely)}. {fix}")
        return unchecked if denied else []

    def look(self, name: str) -> Seen | None:
        if not (found := self._owned(name, self._owner)):
            return None
        report, _, detail = found["tags"].get(REPORT_TAG, "").partition(" ")
        detail = format_duration(max(int(detail), 1)) if report == "idle" and detail.isdecimal() else detail
        status, failure = found["NotebookInstanceStatus"], found.get("FailureReason", "")
        limits = found["tags"].get(LIMITS_TAG, "")
        changed_at = changed.timestamp() if (changed := found.get("LastModifiedTime")) else None
        machine, disk_gib = found["InstanceType"], found["VolumeSizeInGB"]
        return Seen(name, status, machine, failure, report, detail, disk_gib, limits, changed_at)

    def start(self, wish: Wish) -> bool:
        tags = as_list({HOME_TAG: self._owner, POOL_TAG: wish.pool, WORKLOAD_TAG: wish.workload})
        found, named = self._owned(wish.name, self._owner), {"NotebookInstanceName": wish.name}
        settings = {"InstanceType": wish.machine, "RoleArn": wish.role, "LifecycleConfigName": wish.name}
        with self._explaining(wish):
            self._put_script(wish, tags)
            tags += as_list({LIMITS_TAG: wish.limits})
            if not found:
                self._account.call(
                    "sagemaker:CreateNotebookInstance",
                    **named,
                    **settings,
                    VolumeSizeInGB=wish.disk_gib,
                    PlatformIdentifier=_PLATFORM,
                    InstanceMetadataServiceConfiguration={"MinimumInstanceMetadataServiceVersion": "2"},
                    Tags=tags,
                )
                return True
            now = found | {"LifecycleConfigName": found.get("NotebookInstanceLifecycleConfigName")}
            changes: Json = {key: value for key, value in settings.items() if now.get(key) != value}
            changes |= {"VolumeSizeInGB": wish.disk_gib} if wish.disk_gib > found["VolumeSizeInGB"] else {}
            if changes:
                self._account.call("sagemaker:UpdateNotebookInstance", **named, **changes)
                return False
            self._account.call("sagemaker:AddTags", ResourceArn=found["NotebookInstanceArn"], Tags=tags)
            self._account.call("sagemaker:StartNotebookInstance", **named)
            return True

    def tell_limits(self, name: str, limits: str) -> None:
        if found := self._owned(name, self._owner):
            tags = as_list({LIMITS_TAG: limits})
            self._account.call("sagemaker:AddTags", ResourceArn=found["NotebookInstanceArn"], Tags=tags)

    def stop(self, name: str) -> None:
        with _ignoring(*_ABSENT, *_OUT_OF_TURN):
            self._account.call("sagemaker:StopNotebookInstance", NotebookInstanceName=name)

    def link(self, name: str) -> str:
        answer = self._account.call("sagemaker:CreatePresignedNotebookInstanceUrl", NotebookInstanceName=name)
        return str(answer["AuthorizedUrl"])

    def holdings(self) -> list[Holding]:
        found, region = [], self._account.region
        for each in self._account.all("sagemaker:ListNotebookInstances", "NotebookInstances", NameContains="stoker-"):
            name = each["NotebookInstanceName"]
            if (instance := self._described(name)) and (home := instance["tags"].get(HOME_TAG)):
                detail = f"{instance['InstanceType']}; its {instance['VolumeSizeInGB']}GiB disk bills also when stopped"
                whose = (home, *(instance["tags"].get(tag, "") for tag in (POOL_TAG, WORKLOAD_TAG)))
                what = ("sagemaker", "notebook instance", name, region, instance["NotebookInstanceStatus"])
                found.append(Holding(*what, whose[0], whose[1], whose[2], detail))
        return found

    def delete(self, name: str, home: str) -> None:
        deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.0
        while found := self._owned(name, home):
            if (status := found["NotebookInstanceStatus"]) in RUNNING:
                self.stop(name)
            elif status in AT_REST:
                with _ignoring(*_ABSENT, *_OUT_OF_TURN):
                    self._account.call("sagemaker:DeleteNotebookInstance", NotebookInstanceName=name)
            if time.monotonic() > deadline:
                raise CloudError(Fault.UNSURE, f"The notebook instance {name} is still {status}.")
            time.sleep(pause)
            pause = min(pause + 0.2, 5)
        with _ignoring(*_ABSENT):
            action = "sagemaker:DeleteNotebookInstanceLifecycleConfig"
            self._account.call(action, NotebookInstanceLifecycleConfigName=name)

    def _put_script(self, wish: Wish, tags: list[Json]) -> None:
        script = {"NotebookInstanceLifecycleConfigName": wish.name, "OnStart": [{"Content": wish.script}]}
        with _ignoring("already exists"):
            self._account.call("sagemaker:CreateNotebookInstanceLifecycleConfig", **script, Tags=tags)
            return
        self._account.call("sagemaker:UpdateNotebookInstanceLifecycleConfig", **script)

    def _described(self, name: str) -> Json | None:
        with _ignoring(*_ABSENT):
            found = self._account.call("sagemaker:DescribeNotebookInstance", NotebookInstanceName=name)
            tags = self._account.all("sagemaker:ListTags", "Tags", ResourceArn=found["NotebookInstanceArn"])
            return found | {"tags": {tag["Key"]: tag["Value"] for tag in tags}}
        return None

    def _owned(self, name: str, home: str) -> Json | None:
        found = self._described(name)
        # The tags of one that is being made or deleted may not be there.
        if found and found["tags"].get(HOME_TAG) != home and found["NotebookInstanceStatus"] not in _IN_BETWEEN:
            cause = f"The notebook instance {name} does not have the tag {HOME_TAG}={home}, so it was left alone"
            raise CloudError(Fault.REFUSED, f"{cause}. If it is Stoker's, give it that tag again.")
        return found

    @contextmanager
    def _explaining(self, wish: Wish) -> Iterator[None]:
        try:
            yield
        except AwsError as error:
            if any(words in error.said for words in _OUT_OF_TURN):  # an earlier call has been carried out
                raise CloudError(Fault.UNSURE, f"SageMaker is busy with {wish.name}: {error.said}") from None
            if error.code == "ResourceLimitExceeded" and wish.machine in error.said:
                cause = f'The account\'s quota "{wish.machine} for notebook instance usage" is 0 or used up'
                raise CloudError(Fault.QUOTA, f"{cause}. Ask for more ({self._quotas}).") from None
            raise

    @property
    def _quotas(self) -> str:
        return quota_page(self._account.region, "sagemaker")


@contextmanager
def _ignoring(*phrases: str) -> Iterator[None]:
    """SageMaker gives all of these one code, so only their words tell them apart."""
    try:
        yield
    except AwsError as error:
        if not any(phrase in error.said for phrase in phrases):
            raise
