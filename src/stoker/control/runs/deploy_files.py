"""Which files of a step's output a `deploy` step takes."""

import os
from pathlib import Path

from stoker.control.endpoints.version import Version
from stoker.core.runs.shipping import file_to_ship, weights_key
from stoker.core.wording import listed
from stoker.snapshots.tree import Progress, Tree, read_tree
from stoker.snapshots.weights import select
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin
from stoker.spec.runs.pipeline_step import DeploySpec


def read_weights(
    output: Path, label: str, deployment: DeploySpec, like: Version, progress: Progress
) -> tuple[Pin, Tree]:
    """`output` and `label` are those of the earlier step. It blocks."""
    key, path, step = weights_key(like.spec), output / deployment.path, deployment.source
    try:
        if not (written := sorted(os.listdir(output))):
            raise SpecError(f"{step} wrote nothing to $STOKER_OUTPUT. Save the model there, or name another `output`.")
        holds = f"The output holds {listed(written)}. Choose with `output: STEP/PATH`."
        if not os.path.exists(path):
            raise SpecError(f"{step} wrote no {deployment.path}. {holds}")
        if path.is_dir():
            path /= file_to_ship(sorted(os.listdir(path)), key, getattr(like.record.pins, key))
    except OSError as error:
        raise SpecError(f"The output of {step} can't be read: {error.strerror}.") from None
    try:
        selection = select(str(path), output, key == "model", like.spec.trust_remote_code, ())
        if not selection.files:
            raise SpecError(f"{path} has no files.")
    except SpecError as error:
        raise SpecError(f"{str(error).replace(str(output), f'The output of {step}')} {holds}") from None
    tree = read_tree(selection.root, selection.files, progress)
    return Pin("tree", tree.key, tree.size, selection.entry, str(label / path.relative_to(output))), tree
