"""Charts that ask for GPUs in their own words. Their values are put into the words that most charts use."""

import math
from collections.abc import Iterator

from stoker.core.cluster.resources import GPU, parse_quantity
from stoker.core.findings import Finding, Rule, error
from stoker.manifests.kinds.assembly import changed, keys, listed, merged, picked, written
from stoker.manifests.part import Part
from stoker.manifests.placing_slips import REQUIRED


def vllm_models(engine: Part, mistakes: list[Finding]) -> Iterator[tuple[str, Part]]:
    """From `servingEngineSpec` of vLLM's production stack."""
    for model in engine["modelSpec"].items() if engine["enableEngine"].text != "false" else ():
        if model["enabled"].text == "false":
            continue
        name, tensor = model["name"].text, model["vllmConfig"]["tensorParallelSize"]
        required = keys(model, {"nodeSelectorTerms": model["nodeSelectorTerms"]})
        affinity = keys(model, {"nodeAffinity": keys(model, {REQUIRED: required})})
        command = [written(model, "vllm"), written(model, "serve"), model["modelURL"]]
        command += [written(tensor, "--tensor-parallel-size"), tensor] if tensor and not model["raySpec"] else []
        values = changed(
            picked(model, ("replicaCount", "env", "nodeName", "nodeSelector")),
            image=picked(model, ("repository", "tag")),
            command=listed(model, [*command, *model["vllmConfig"]["extraArgs"].items()]),
            resources=_resources(model, mistakes),
            tolerations=listed(model, [*engine["tolerations"].items(), *model["tolerations"].items()]),
            affinity=model["affinity"] or affinity,
            volumeMounts=written(tensor, [{"name": "shm", "mountPath": "/dev/shm"}] if tensor else None),
        )
        yield name, values
        if (head := model["raySpec"]["headNode"]) and model["raySpec"]["enabled"].text != "false":
            yield f"{name} head", changed(values, resources=_resources(head, mistakes), replicaCount=written(head, 1))


def with_ollama_gpus(values: Part) -> Part:
    gpu = values["ollama"]["gpu"]
    if not gpu["enabled"].is_true or gpu["draEnabled"].is_true or gpu["mig"]["enabled"].is_true:
        return values
    resource = "amd.com/gpu" if gpu["type"].text == "amd" else gpu["nvidiaResource"].text or GPU
    limits = keys(gpu, {resource: gpu["number"] or written(gpu["enabled"], 1)})
    resources = merged(values["resources"], keys(gpu, {"limits": limits}))
    return changed(values, resources=resources, replicaCount=values["replicaCount"] or written(gpu, 1))


def _resources(model: Part, mistakes: list[Finding]) -> Part:
    if model["resources"]:
        return model["resources"]
    asked = model["requestGPU"]
    count = parse_quantity(asked.text) or 0
    whole = math.trunc(count)
    if whole != count:
        message = f"The chart rounds `requestGPU` down to {whole}{'' if whole else ', so the model gets no GPU'}."
        fix = "Ask for a whole number. To share a card, turn on time-slicing in the device plugin and ask for 1."
        mistakes.append(error(Rule.FRACTIONAL_GPU, asked.place, message, fix))
    gpus = {model["requestGPUType"].text or GPU: written(asked, whole)} if whole > 0 else {}
    requests = {"cpu": model["requestCPU"], "memory": model["requestMemory"], **gpus}
    limits = {"cpu": model["limitCPU"], "memory": model["limitMemory"], **gpus}
    return keys(model, {"requests": keys(model, requests), "limits": keys(model, limits)})
