"""A container's `volumeMounts`, with the pod's `volumes` that they name."""

import posixpath

from stoker.importing import amounts
from stoker.importing.entry import Data, Value
from stoker.importing.fields import Field
from stoker.importing.resources import quantity_in
from stoker.manifests.conventions import CHECKPOINT, OUTPUT

_SHM = "/dev/shm"
_OF_A_JOB = (OUTPUT, CHECKPOINT)  # Stoker mounts these itself
_INSTEAD = {
    "emptyDir": "The container's own disk takes its place, which no other container sees.",
    "configMap": "Put the ConfigMap's files in the project, and mount them as ./FOLDER:PATH.",
    "secret": "Stoker gives secrets only as variables. Write the file from one, in `run`.",
    "persistentVolumeClaim": "Stoker mounts only a whole claim, with no `subPath` and a name of two letters or more.",
}
_OTHERWISE = "Stoker mounts a claim, a node's folder, or a part of the project. For a bucket, use `files` or `data`."


def read_mounts(container: Field, pod: Field) -> Data:
    volumes = {each.part["name"].text: each for each in pod["volumes"].items()}
    found: Data = {"volumes": []}
    for mount in container["volumeMounts"].items():
        volume, target = volumes.get(mount["name"].text()), mount["mountPath"].text().rstrip("/")
        if volume is None:
            mount.lose("The pod has no volume of this name.")
            continue
        volume["name"].take()
        if target == _SHM and volume["emptyDir"]["medium"].take_if("Memory"):
            limit = volume["emptyDir"]["sizeLimit"]
            found |= {"shm": Value(amounts.size(size), limit)} if (size := quantity_in(limit)) else {}
        elif target in _OF_A_JOB and "emptyDir" in volume:
            volume.take()
        elif source := _source(volume, mount):
            flags = [mount["readOnly"].flag(), volume["persistentVolumeClaim"]["readOnly"].flag()]
            found["volumes"].append(Value(f"{source}:{target}" + ":ro" * any(flags), mount))
        else:
            volume.take()
            why = next((why for kind, why in _INSTEAD.items() if kind in volume), _OTHERWISE)
            mount.lose(f"Nothing is mounted at {target}. {why}")
    return found


def _source(volume: Field, mount: Field) -> str:
    if mount["subPathExpr"] and not mount["subPathExpr"].take_if("$(STOKER_RUN)"):
        return ""
    if (path := volume["hostPath"]["path"].text()).startswith("/"):
        volume["hostPath"]["type"].take_if("Directory", "File")
        return posixpath.join(path, part) if (part := mount["subPath"].text()) else path
    claim = volume["persistentVolumeClaim"]["claimName"].text()
    return claim if len(claim) > 1 and "/" not in claim and not mount["subPath"] else ""
