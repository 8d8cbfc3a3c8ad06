"""Rules on a document as a whole: what was left to be filled in, and what could not be understood."""

import difflib
import os
import re
from collections.abc import Iterator

from stoker.core.findings import Finding, Rule, error, note, warning
from stoker.manifests.kinds import built_in_kinds
from stoker.manifests.objects import group_of
from stoker.manifests.part import Part
from stoker.manifests.slips import names_a_gpu
from stoker.spec.errors import shown

_NAMING_KEYS = ("image", "namespace", "serviceAccountName", "claimName", "secretName", "nodeName", "bucketName")
_PLACEHOLDER = re.compile(r"\$\{?[A-Z][A-Z0-9_]+\}?|<[A-Za-z][\w -]*>|\{\{-? *\.(?:Values|Release)\.[\w.]+ *-?\}\}")


def patches_of(document: Part) -> Iterator[tuple[str, Finding]]:
    """The files that a kustomization names as patches. Each is only part of a manifest."""
    folder, name = os.path.split(document.file)
    if name in ("kustomization.yaml", "kustomization.yml"):
        fix = f"Check what it builds: kubectl kustomize {folder or '.'} | stoker check -"
        skipped = note(Rule.NOT_EXAMINED, document.place, "The patches that this names were skipped.", fix)
        paths = [
            *document["patchesStrategicMerge"].texts(),
            *(each["path"].text for each in document["patches"].items()),
        ]
        yield from ((os.path.abspath(os.path.join(folder, path)), skipped) for path in paths if path)


def check_read(document: Part) -> Iterator[Finding]:
    """For a document that gave a workload."""
    if "apiVersion" in document:  # Compose fills in its own placeholders
        yield from _placeholders(document)
    elif "kind" in document and "metadata" in document:
        yield error(Rule.INVALID, document.place, "This has a `kind` and no `apiVersion`.", "Add its `apiVersion`.")


def _placeholders(document: Part) -> Iterator[Finding]:
    """Only under keys whose values can never hold such characters."""
    for part in _under(document, _NAMING_KEYS):
        if found := _PLACEHOLDER.search(part.text[:1000]):
            message = f"{found[0]} looks like a placeholder that was not filled in."
            fix = "Fill it in, or check what will be applied, as in: envsubst < FILE | stoker check -"
            yield warning(Rule.UNFILLED_TEMPLATE, part.place, message, fix)


def check_unread(document: Part, is_named: bool) -> Iterator[Finding]:
    """For a document that gave no workload. One that asks for a GPU must not pass in silence."""
    kind = document["kind"].text
    if not document.is_keys and not document.is_list and is_named:
        fix = "Give YAML or JSON manifests. A Dockerfile or requirements file is for `stoker compat`."
        yield error(Rule.UNREADABLE, document.place, "This is plain text, not a manifest.", fix)
    elif (
        kind in ("NodePool", "ResourceQuota", "LimitRange") or "Runtime" in kind or not (kind or document["apiVersion"])
    ):
        return
    elif limits := next(filter(names_a_gpu, _under(document, ("limits", "requests"))), None):
        yield _unknown_kind(document, limits)


def _unknown_kind(document: Part, limits: Part) -> Finding:
    kind, version = document["kind"], document["apiVersion"]
    if not kind and document["metadata"]:
        return error(Rule.INVALID, document.place, "This has an `apiVersion` and no `kind`.", "Add its `kind`.")
    named, known = f"kind {shown(kind.text)} of {shown(version.text)}", built_in_kinds()
    near = difflib.get_close_matches(kind.text[:80].strip().lower(), map(str.lower, known), n=1, cutoff=0.85)
    if near and "." not in group_of(document):  # the group of a custom resource has a dot
        meant = next(each for each in known if each.lower() == near[0])
        fix = f"Write this:\napiVersion: {known[meant]}\nkind: {meant}"
        place = version.place if meant == kind.text else kind.place
        return error(Rule.INVALID, place, f"Kubernetes has no {named}.", fix)
    message = f"This asks for a GPU, but {named} is not one that Stoker reads."
    fix = "Check its `kind` and `apiVersion`, or check the pods that it makes."
    return note(Rule.NOT_EXAMINED, limits.place, message, fix)


def _under(document: Part, keys: tuple[str, ...]) -> Iterator[Part]:
    waiting = [document.value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield from (Part(value, document.file)[key] for key in keys if key in value)
            waiting += reversed(value.values())
        elif isinstance(value, list):
            waiting += reversed(value)
