"""A notebook as Kubeflow's Notebook, with a claim for its files."""

import math
from dataclasses import replace

from stoker.core.pods.belongings import claims_of
from stoker.core.pods.draft import Draft, Object, Part
from stoker.exporting.images import BUILT_IN, image_of
from stoker.exporting.pods import IN_A_POD, SHELL, cards_of, metadata_of, part_of, template_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.conventions import NOTEBOOK_HOME, NOTEBOOK_PORT
from stoker.manifests.writing import as_yaml
from stoker.spec.notebook import NotebookSpec
from stoker.spec.volumes import Volume

_JUPYTER = (
    f"exec jupyter-lab --ip=0.0.0.0 --port={NOTEBOOK_PORT} --no-browser --allow-root --IdentityProvider.token= "
    f'--ServerApp.base_url="$NB_PREFIX" --ServerApp.root_dir={NOTEBOOK_HOME}'
)
_REASONS = {
    "schedule": "Only Stoker keeps hours.",
    "off_hours": "Only Stoker keeps hours.",
    "expires": "Nothing removes it.",
    "ports": "Kubeflow leads only to JupyterLab. Use `kubectl port-forward`.",
    "data": "Nothing copies it, and $STOKER_DATA is not set. Mount it with `volumes`.",
}


def write(subject: Subject[NotebookSpec], remarks: Remarks) -> str:
    spec = subject.spec
    image = image_of(subject, spec, spec, remarks)
    # The controller finds the container by the notebook's name.
    part = replace(
        part_of(subject, spec, spec, subject.name, image, cards_of(spec, remarks), remarks),
        command=SHELL,
        args=(_JUPYTER,),
    )
    claims = []
    if all(volume.target != NOTEBOOK_HOME or volume.kind == "project" for volume in spec.volumes):
        home = Volume("named", f"{subject.name}-workspace", NOTEBOOK_HOME, False)
        part, claims = replace(part, volumes=(home, *part.volumes)), [_claim(subject, home)]
    pod = template_of(subject, spec, [part], remarks, claims=[each["metadata"]["name"] for each in claims])["spec"]
    pod["containers"][0]["ports"] = [{"name": "notebook-port", "containerPort": NOTEBOOK_PORT}]
    if spec.sleep_after != math.inf and (spec.sleep_after or not spec.schedule):
        remarks.lose("sleep_after", "Kubeflow stops idle notebooks only if its administrator has set ENABLE_CULLING.")
    remarks.account_for(spec, IN_A_POD | BUILT_IN | {"sleep_after"}, reasons=_REASONS)
    if not subject.cluster_of(spec).namespace:
        remarks.need("Apply it in the namespace of a Kubeflow profile.")
    remarks.note("JupyterLab asks for no token: it relies on Kubeflow's login, and on its mesh to keep others out.")
    notebook = {"metadata": metadata_of(subject, spec), "spec": {"template": {"spec": pod}}}
    return as_yaml(*claims, {"apiVersion": "kubeflow.org/v1", "kind": "Notebook", **notebook})


def _claim(subject: Subject[NotebookSpec], home: Volume) -> Object:
    draft = Draft(subject.name, "", "", subject.spec, (Part(subject.name, "", volumes=(home,)),))
    [claim] = claims_of(draft, subject.cluster_of(subject.spec))
    return claim | {"metadata": metadata_of(subject, subject.spec) | {"name": claim["metadata"]["name"]}}
