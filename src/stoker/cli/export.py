"""`stoker export`."""

import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.options import parsed
from stoker.cli.text import fail, note
from stoker.exporting.formats import FORMATS, MODULES, writer
from stoker.spec.errors import Mistakes, SpecError, did_you_mean, shown

if TYPE_CHECKING:
    from stoker.exporting.remarks import Remarks

# What people call a format, where its spelling would suggest another one, or none.
_MEANT = {
    **dict.fromkeys(("k8s", "kube", "deployment", "job", "cronjob"), "kubernetes"),
    **dict.fromkeys(("knative", "inferenceservice", "isvc"), "kserve"),
    **dict.fromkeys(("docker", "docker-compose"), "compose"),
    **dict.fromkeys(("eks", "aws"), "eksctl"),
    **dict.fromkeys(("gcp", "gcloud"), "gke"),
    "azure": "aks",
    "helm": "helm-values",
    "jx": "jenkins-x",
    "notebook": "kubeflow-notebook",
    "kubeflow-pipelines": "kfp",
}


def export(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An endpoint, job, pipeline, notebook or pool.")],
    to: Annotated[str, typer.Option("--to", metavar="FORMAT", help=f"One of {', '.join(FORMATS)}.")],
    file: Annotated[Path, typer.Option("--file", metavar="FILE", help="Where it is defined.")] = Path("stoker.yaml"),
    image: Annotated[
        list[str] | None,
        typer.Option(metavar="[PART=]IMAGE", help="The image to run; with PART, that of one step or container."),
    ] = None,
    nodes: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="The output of `kubectl get nodes -o yaml`, to learn how cards are labelled."
        ),
    ] = None,
    context: Annotated[str | None, typer.Option(metavar="NAME", help="Read the nodes from this cluster.")] = None,
    machine: Annotated[str | None, typer.Option(metavar="TYPE", help="For a pool: its nodes' machine type.")] = None,
    max_nodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1000, help="For a pool: the most nodes.")
    ] = None,
) -> None:
    """Print a workload or a pool in another tool's format."""
    from stoker.exporting.finding import find
    from stoker.exporting.project_keys import account_for_project
    from stoker.exporting.remarks import Remarks
    from stoker.exporting.subject import Subject
    from stoker.probes.cluster import read_cluster
    from stoker.spec.file import read_project

    to, images, remarks = _format(to), _images(image or []), Remarks()
    is_pool = to in MODULES["pool"]
    for option, is_out_of_place in {
        "--image": is_pool and images,
        "--machine": not is_pool and machine is not None,
        "--max-nodes": not is_pool and max_nodes is not None,
    }.items():
        if is_out_of_place:
            raise typer.BadParameter(f"It does not go with `{to}`.", param_hint=option)
    file = file / "stoker.yaml" if file.is_dir() else file
    try:
        project = read_project(file).project
        kind, spec = find(project, name, to)
        _require_parts(name, {*getattr(spec, "steps", ()), *getattr(spec, "containers", ())}, images)
        cluster = read_cluster(list(map(Path, nodes or ())), context) if nodes or context is not None else None
        labels = [node.labels for node in cluster.nodes] if cluster else []
        subject = Subject(name, spec, project, images, labels, machine, max_nodes, file.parent)
        text = writer(kind, to)(subject, remarks)
        account_for_project(subject, remarks)
    except Mistakes as error:
        fail("\n".join(f"{file}:{each.line or 1}: {type(each)(each.path, each.message)}" for each in error.mistakes))
    except SpecError as error:
        fail(error)
    sys.stdout.buffer.write(text.encode())  # YAML is UTF-8, whatever the terminal is
    sys.stdout.flush()
    _report(remarks)


def _format(text: str) -> str:
    if (name := text.strip().lower()) not in FORMATS:
        hint = f" Did you mean `{_MEANT[name]}`?" if name in _MEANT else did_you_mean(name, FORMATS)
        hint = hint or f" They are {', '.join(FORMATS)}."
        raise typer.BadParameter(f"{shown(text)} is not a format.{hint}", param_hint="--to")
    return name


def _images(options: list[str]) -> dict[str, str]:
    from stoker.spec.container import parse_image

    return {
        part: parsed("--image", parse_image, image) for part, _, image in (each.rpartition("=") for each in options)
    }


def _require_parts(name: str, parts: set[str], images: dict[str, str]) -> None:
    for part in sorted(images.keys() - {"", *parts}):
        raise SpecError(f"--image: {name} has no step or container {shown(part)}.{did_you_mean(part, sorted(parts))}")


def _report(remarks: "Remarks") -> None:
    losses = [f"{key}: {why}" for key, why in remarks.losses.items()]
    for heading, lines in ("Not carried over", losses), ("Before it can run", remarks.needs), ("Note", remarks.notes):
        if lines:
            note("\n".join([f"{heading}:", *(textwrap.indent(line, "  ") for line in lines)]))
