"""A sweep's space as Katib's parameters, and users' text kept from its placeholders."""

import json
from fractions import Fraction

from stoker.core.pods.draft import Object
from stoker.core.pods.writing import literal
from stoker.exporting.remarks import Remarks
from stoker.spec.runs.sweep import MOST_TRIALS, Method, SweepSpec
from stoker.spec.runs.sweep_space import Choices, Dimension, Range

DOLLAR = "STOKER_DOLLAR"  # a variable that holds $
PLACEHOLDER = "${trialParameters."


def placeholder_of(name: str) -> str:
    return f"{PLACEHOLDER}{name}}}"


def disguised(text: str) -> str:
    """Katib has no escape. So the kubelet, which comes after it, puts the $ in."""
    return text.replace(PLACEHOLDER, f"$({DOLLAR}){PLACEHOLDER[1:]}")


def parameters_of(sweep: SweepSpec, remarks: Remarks) -> list[Object]:
    return [_parameter(name, each, sweep.method, remarks) for name, each in sweep.space.items()]


def _parameter(name: str, dimension: Dimension, method: Method, remarks: Remarks) -> Object:
    space: Object
    if isinstance(dimension, Choices):
        kind, space = "categorical", {"list": [_pasted(each) for each in dimension.values]}
        if space["list"] != list(dimension.values):
            remarks.note(f"Katib shows some values of {name} with escapes. The program gets them as they were written.")
    elif not _keeps_its_steps(dimension, method) and (size := dimension.size or 0) <= MOST_TRIALS:
        kind, space = "discrete", {"list": [dimension.at(index) for index in range(size)]}
    else:
        kind, space = "int" if dimension.is_whole else "double", _bounds(dimension)
        if not _keeps_its_steps(dimension, method):
            remarks.lose(f"sweep.space.{name}.step", "Katib counts steps from 0, not from `min`.")
        if dimension.is_log:
            remarks.need("Use Katib 0.18 or later: an earlier one has no `logUniform`.")
    return {"name": name, "parameterType": kind, "feasibleSpace": space}


def _keeps_its_steps(values: Range, method: Method) -> bool:
    """Its grid adds floats up, and may miss the last. Its other searches round to multiples of the step."""
    if values.step is None:
        return True
    return values.is_whole if method is Method.GRID else Fraction(values.low) % Fraction(values.step) == 0


def _bounds(values: Range) -> Object:
    high = values.at(values.size - 1) if values.size else repr(float(values.high))
    step = values.step and (str(int(values.step)) if values.is_whole else repr(float(values.step)))
    return {
        "min": values.at(0),
        "max": high,
        **({"step": step} if step and step != "1" else {}),
        **({"distribution": "logUniform"} if values.is_log else {}),
    }


def _pasted(value: str) -> str:
    """Katib pastes a value into the JSON of the trial as it is."""
    return json.dumps(disguised(literal(value)), ensure_ascii=False)[1:-1]
