"""The command of a task in Kubeflow Pipelines, which fills in placeholders there but not in variables.

A kubelet reads the command on a cluster, and none does elsewhere, so no escape holds everywhere. Text that either
would change is therefore given to the shell in quoted pieces that neither knows.
"""

import re
import shlex
from collections.abc import Collection, Mapping

from stoker.core.pods.draft import Object
from stoker.exporting.pipelines.tasks import Task
from stoker.exporting.pods import SHELL
from stoker.exporting.remarks import Remarks
from stoker.spec.errors import SpecError
from stoker.spec.runs.parameters import variable_for

OUTPUT = "output"

_REFERENCE = re.compile(r"(?=\$\(([\w.-]+)\))")


def input_for(step: str) -> str:
    return f"input_{step.replace('-', '_')}"


def parameter_for(name: str) -> str:
    """As the SDK would rename it."""
    return name.lower().replace("-", "_")


def is_misread(text: str, variables: Collection[str]) -> bool:
    """A kubelet leaves $(date) alone, unless that names a variable. Those that the backend adds are in upper case."""
    names = _REFERENCE.findall(text)
    return "$$" in text or "{{" in text or any(name in variables or name.isupper() for name in names)


def variables_of(task: Task) -> set[str]:
    return {each["name"] for each in task.container.get("env", ())}


def command_of(task: Task, late_defaults: Mapping[str, str | None], remarks: Remarks) -> Object:
    """A container's `command`, `args` and `env`. `late_defaults` has every parameter, with what stands in if empty."""
    folders = {
        "STOKER_OUTPUT": f"{{{{$.outputs.artifacts['{OUTPUT}'].path}}}}",
        **{variable_for("INPUT", it): f"{{{{$.inputs.artifacts['{input_for(it)}'].path}}}}" for it in task.inputs},
    }
    told = folders | {
        variable_for("PARAM", name): f"{{{{$.inputs.parameters['param_{parameter_for(name)}']}}}}"
        for name in late_defaults
    }
    names = variables_of(task)
    env = {
        each["name"]: each["value"].replace("$$", "$")
        for each in task.container.get("env", ())
        if "value" in each and each["name"] not in told
    }
    late = {name: value for name, value in env.items() if is_misread(value, names)}
    stand_ins = {variable_for("PARAM", name): default for name, default in late_defaults.items() if default}
    line = _line(task, remarks)
    script = [
        # An output is only a path at first, and one that stayed empty is not there for later steps.
        f"mkdir -p {' '.join(_in_quotes(name) for name in folders)} || exit",
        'export STOKER_CHECKPOINT="$(mktemp -d)"',
        *(f"export {name}={_in_pieces(value)}" for name, value in late.items()),
        *(f"[ -n {_in_quotes(name)} ] || {name}={_in_pieces(value)}" for name, value in stand_ins.items()),
        f"eval {_in_pieces(line)}" if is_misread(line, names) else line,
    ]
    plain = [{"name": name, "value": value} for name, value in env.items() if name not in late]
    return {
        "command": ["env", *(f"{name}={value}" for name, value in told.items()), *SHELL],
        "args": ["\n".join(script)],
        "env": plain,
    }


def _line(task: Task, remarks: Remarks) -> str:
    if task.spec.run:
        return task.spec.run
    words = task.spec.args or ("",)
    if not words[0] or words[0].startswith("-"):
        raise SpecError(
            f"steps.{task.name}: Kubeflow Pipelines starts no image's entry point, so it has no program to run here. "
            "Give the whole command in `run`."
        )
    remarks.lose(f"{task.path}args", "The image's entry point is not started, so the first of these is the program.")
    return f"exec {shlex.join(words)}"


def _in_quotes(variable: str) -> str:
    return f'"${variable}"'


def _in_pieces(text: str) -> str:
    return re.sub(r"\$(?=[$(])|\{(?=\{)", r"\g<0>''", shlex.quote(text))
