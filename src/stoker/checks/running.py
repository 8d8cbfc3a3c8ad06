"""One run of `stoker check`: read every file, then check each document among the others."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from stoker.checks.documents import check_read, check_unread, patches_of
from stoker.checks.inputs import Input, find_inputs
from stoker.checks.project import check_project, is_project
from stoker.checks.report import REPAIRABLE, Case, Report, Row
from stoker.checks.rules import Surroundings, check_workload
from stoker.checks.suppression import ANNOTATION, Suppression, read_comments, rules_named
from stoker.core.cluster.scheduling import placements
from stoker.core.cluster.workloads import Workload
from stoker.core.findings import Finding, Place, Rule, error, note
from stoker.manifests.documents import read_documents
from stoker.manifests.kinds import read_workloads, unlisted
from stoker.manifests.objects import Neighbours
from stoker.manifests.part import Part
from stoker.manifests.source import STANDARD_INPUT, read_content
from stoker.spec.errors import Mistakes, SpecError
from stoker.spec.reading.source import MOST_BYTES, as_text

_PROJECT_FILES = ("stoker.yaml", "stoker.yml")
_SHELL_SCRIPT = re.compile(r"#!.*\b(?:ba|da|z)?sh\b")  # a manifest may start with `#!/usr/bin/env kubectl`


@dataclass
class File:
    source: Input
    content: bytes
    text: str
    documents: list[Part]
    findings: list[Finding]


@dataclass(frozen=True)
class Reading:
    files: list[File]
    findings: list[Finding]  # on what was skipped


def read_files(paths: Iterable[Path], progress: Callable[[str], None]) -> Reading:
    found = list(find_inputs(paths))
    files = []
    for source in (each for each in found if isinstance(each, Input)):
        progress(f"Reading {source.name}")
        files.append(_read(source))
    patches = {path: skipped for file in files for each in file.documents for path, skipped in patches_of(each)}
    files = [file for file in files if file.source.is_named or os.path.abspath(file.source.path) not in patches]
    return Reading(files, [*(each for each in found if isinstance(each, Finding)), *patches.values()])


def run_checks(
    reading: Reading, around: Surroundings, ignored: Collection[Rule], progress: Callable[[str], None]
) -> Report:
    files = reading.files
    report = Report(findings=[*reading.findings, *(around.cluster.unseen if around.cluster else ())])
    neighbours = Neighbours(document for file in files for document in file.documents)
    for file in files:
        progress(f"Checking {file.source.name}")
        _check(file, neighbours, around, report)
    report.files = len(files)
    report.findings += around.lookups.failures
    return _sifted(report, files, ignored)


def _sifted(report: Report, files: list[File], ignored: Collection[Rule]) -> Report:
    """A task's findings come again with each pipeline that uses it."""
    comments = {file.source.name: read_comments(file.text, file.source.name) for file in files}
    report.findings += [each for one in comments.values() for each in one.mistakes]
    distinct = list({(each.rule, each.place, each.message): each for each in reversed(report.findings)}.values())
    order = {name: at for at, name in enumerate(comments)}

    def is_kept(finding: Finding) -> bool:
        return finding.rule not in ignored and not comments.get(finding.place.file, Suppression()).covers(finding)

    kept = list(filter(is_kept, reversed(distinct)))
    cases = [each for each in report.cases if is_kept(each.finding)]
    kept.sort(key=lambda each: (order.get(each.place.file, -1), each.place.line))
    return replace(report, findings=kept, cases=cases, suppressed=report.suppressed + len(distinct) - len(kept))


def _read(source: Input) -> File:
    try:
        return file_of(source, read_content(source.path))
    except SpecError as problem:
        first = problem.mistakes[0] if isinstance(problem, Mistakes) else None
        cause, _, fix = (first.message if first else str(problem)).partition(". ")
        place = Place(source.name, (first and first.line) or 1)
        return File(source, b"", "", [], [error(Rule.UNREADABLE, place, f"{cause}.", fix)])


def file_of(source: Input, content: bytes) -> File:
    text = as_text(content)
    file = File(source, content, text, [], [])
    if source.path.name in _PROJECT_FILES and len(text) > MOST_BYTES:  # its own reader refuses it
        return file
    if _SHELL_SCRIPT.match(text):
        fix = "Check the manifests that it applies, if it has any."
        file.findings.append(note(Rule.NOT_EXAMINED, Place(source.name), "This is a script, not a manifest.", fix))
        return file
    for each in read_documents(text, source.name):
        if isinstance(each, Finding):
            file.findings.append(each)
        else:
            file.documents += unlisted(each)
    if source.path == STANDARD_INPUT and not text.strip():
        fix = "Check that the command before the pipe works."
        file.findings.append(error(Rule.UNREADABLE, Place(source.name), "Standard input is empty.", fix))
    return file


def _check(file: File, neighbours: Neighbours, around: Surroundings, report: Report) -> None:
    if _is_project(file):
        targets = [around.given.target] if around.given else []
        known = (around.lookups.is_online, file.text, around.cluster, around.lists_nodes)
        rows, findings = check_project(file.source.path, around.today, targets, *known)
        report.rows += rows
        report.findings += findings
        report.cases += [Case(each, one) for one in file.documents[:1] for each in findings if each.rule in REPAIRABLE]
        return
    report.findings += file.findings
    for document in file.documents:
        workloads = read_workloads(document, neighbours)
        report.findings += check_read(document) if workloads else check_unread(document, file.source.is_named)
        for workload in workloads:
            report.rows.append(_row(workload, around))
            ignored = rules_named(workload.annotations.get(ANNOTATION, ""), workload.place, report.findings)
            label = f"{workload.kind} {workload.name}".strip()
            found = [replace(each, workload=label) for each in check_workload(workload, around)]
            wanted = (each for each in found if each.rule in REPAIRABLE and each.rule not in ignored)
            report.cases += [Case(each, document, workload) for each in wanted]
            findings = list(_once_each(found))
            report.findings += [each for each in findings if each.rule not in ignored]
            report.suppressed += sum(each.rule in ignored for each in findings)


def _is_project(file: File) -> bool:
    """By its name, or if it was named by its keys."""
    if file.source.path.name in _PROJECT_FILES:
        return bool(file.text) or not file.findings
    return file.source.is_named and len(file.documents) == 1 and is_project(file.documents[0])


def _row(workload: Workload, around: Surroundings) -> Row:
    is_open = workload.is_count_open or any(each.pod.is_count_open for each in workload.pod_sets)
    placed = tuple(placements(workload, around.cluster, around.lists_nodes)) if around.cluster else ()
    return Row(
        workload.name, workload.kind, workload.gpus_per_pod, workload.gpus_total, workload.place, not is_open, placed
    )


def _once_each(findings: Iterable[Finding]) -> Iterator[Finding]:
    """One line of a template is the source of a slip in each of the steps that inherit it."""
    seen = set()
    for finding in findings:
        if (key := (finding.rule, finding.place, finding.fix)) not in seen:
            seen.add(key)
            yield finding
