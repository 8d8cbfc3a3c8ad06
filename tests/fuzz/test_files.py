"""Whole files, through all that reads them: stoker.yaml, manifests and their repairs, Dockerfiles and requirements."""

import itertools
import json
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path

import pytest
import yaml

from stoker.checks.lookups import Lookups
from stoker.checks.repairs import fixing
from stoker.checks.rules import Surroundings
from stoker.checks.running import read_files, run_checks
from stoker.core.findings import Rule
from stoker.exporting.finding import find
from stoker.exporting.formats import FORMATS, writer
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.host.envs.requirements import Requirements, package_names
from stoker.importing.reading import read_workloads
from stoker.importing.writing import write_project
from stoker.probes import dockerfile, requirements
from stoker.probes.cluster import read_cluster
from stoker.snapshots.inputs import gather, gather_code_at, lacking_in_place
from stoker.spec.errors import Mistakes, SpecError
from stoker.spec.file import read_project
from stoker.spec.project import parse_project, without_extensions
from tests.fuzz import samples
from tests.fuzz.bending import bent_bytes, bent_data, bent_text, noted
from tests.fuzz.effort import DICE, IS_LONG, fuzz
from tests.manifests.test_any_shape import SAMPLES as MANIFESTS

YAML_WORDS = ["&a ", "*a", "*usual", "<<: ", "!!binary ", "!!set ", "!x ", "? ", "- ", "|\n", ">-\n", "\n---\n", "\n  "]
YAML_WORDS += ['"\\ud800"', '"\\0"', "0x1F", "0o7", ".inf", ".nan", "2026-13-01", "%YAML 1.1\n", " # why"]
PROJECTS = [samples.PROJECT]
if IS_LONG:
    PROJECTS += [path.read_text() for path in sorted(Path(__file__).parents[2].glob("examples/*/stoker.yaml"))]
OTHER_KINDS = [sample for of_a_format in MANIFESTS.values() for sample in of_a_format]


def ignore(*_):
    pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "wheels").mkdir()
    (folder / "loop").symlink_to("loop")
    (folder / "ranker.py").write_text("class Ranker: ...")
    (folder / "constraints.txt").write_text("numpy<3")
    (folder / "nodes.json").write_text(json.dumps(samples.NODE))
    return folder


@pytest.fixture(scope="module")
def check(folder):
    around = Surroundings(date(2026, 6, 1), Lookups(False, ignore), read_cluster([folder / "nodes.json"], None))
    return partial(run_checks, around=around, ignored=(), progress=ignore)


def bent_file(dice, text):
    """In its values, in its syntax or in its encoding."""
    if (roll := dice.random()) < 0.6:
        documents = bent_data(dice, list(yaml.load_all(text, yaml.CSafeLoader)))
        style = {"default_flow_style": dice.choice([True, False, None]), "sort_keys": False}
        return noted(yaml.dump_all(documents, Dumper=yaml.CSafeDumper, **style).encode())
    if roll < 0.95:
        return noted(bent_text(dice, [text], YAML_WORDS).encode())
    return noted(bent_bytes(dice, text.encode(dice.choice(["utf-8-sig", "utf-16"]))))


def assert_sound(report):
    for finding in report.findings:
        assert finding.message.encode()
        assert finding.place.line >= 1


@fuzz(10, dice=DICE)
def test_a_project_is_refused_by_line_or_means_the_same_to_the_server(folder, check, dice):
    path = folder / "stoker.yaml"
    path.write_bytes(bent_file(dice, dice.choice(PROJECTS)))
    report = check(read_files([path], ignore))
    assert_sound(report)
    try:
        file = read_project(path)
    except SpecError as refusal:
        mistakes = refusal.mistakes if isinstance(refusal, Mistakes) else []
        assert all(each.line and each.message.encode() for each in mistakes)
        assert any(each.severity == "error" for each in report.findings)
    else:
        assert parse_project(json.loads(json.dumps(file.data, allow_nan=False))) == file.project


@fuzz(10, dice=DICE)
def test_a_project_that_is_valid_is_exported_or_refused_in_every_format(folder, dice):
    try:
        project = parse_project(
            noted(bent_data(dice, without_extensions(yaml.load(samples.PROJECT, yaml.CSafeLoader))))
        )
    except SpecError:
        return
    names = [*project.pools, *project.endpoints, *(name for _, name, _ in project.defined())]
    for name, to in itertools.product(names, FORMATS):
        with suppress(SpecError):
            kind, spec = find(project, name, to)
            subject = Subject(name, spec, project, {"": "example.com/a:1"}, [], None, None, folder)
            assert writer(kind, to)(subject, Remarks()).encode()


@pytest.mark.parametrize(
    "name", ["a" * 300, f"{'a' * 300}/b", "~no-such-user/a", "loop", "loop/a", "ranker.py/a"], ids=len
)
def test_a_path_that_the_file_system_refuses_is_a_mistake_like_any_missing_one(folder, check, name):
    served = {"model": "ranker.py:Ranker"}
    endpoints = [{"model": each} for each in (f"./{name}", f"{name}.py:M", f"{name}.onnx")]
    endpoints += [served | {key: name} for key in ("files", "requirements")]
    endpoints += [served | {"requirements": [f"-r {name}"]}, served | {"conda": f"{name}.yml"}]
    jobs = [{"run": "true", "requirements": name}, {"run": "true", "data": {"a": name}}]
    for data in [*({"endpoints": {"a": each}} for each in endpoints), *({"jobs": {"a": each}} for each in jobs)]:
        (path := folder / "stoker.yaml").write_text(json.dumps(data))
        assert_sound(check(read_files([path], ignore)))
        with suppress(Mistakes):
            project = read_project(path).project
            gather(project.endpoints, folder, [], ignore)
            assert project.jobs or "requirements" in data["endpoints"]["a"], data
            for tasks in filter(None, [list(project.tasks())]):
                lacking_in_place(tasks, folder)
                gather_code_at(tasks, folder, [], ignore)


def test_the_samples_are_good_so_that_bending_them_reaches_far(folder, check):
    assert len(read_project(folder / "stoker.yaml", samples.PROJECT).project.endpoints) == 5
    for sample in samples.MANIFESTS:
        (folder / "given.yaml").write_text(sample)
        assert len(fixing.fix(read_files([folder / "given.yaml"], ignore), check, ())[1].fixed) > 1


@fuzz(15, dice=DICE)
def test_a_manifests_repairs_break_nothing_and_leave_nothing_for_a_second_time(folder, check, dice):
    path = folder / "given.yaml"
    path.write_bytes(given := bent_file(dice, dice.choice(dice.choice([samples.MANIFESTS, OTHER_KINDS]))))
    before = check(reading := read_files([path], ignore))
    assert_sound(before)
    after, repairs = fixing.fix(reading, check, ())
    repaired = path.read_bytes()
    assert (repaired != given) == bool(repairs.fixed)
    assert [(row.kind, row.name) for row in after.rows] == [(row.kind, row.name) for row in before.rows]
    assert unreadable(after) == unreadable(before)
    if repairs.fixed:
        assert fixing.fix(read_files([path], ignore), check, ())[0].findings == after.findings
        assert path.read_bytes() == repaired


def unreadable(report):
    return sum(each.rule is Rule.UNREADABLE for each in report.findings)


@fuzz(10, dice=DICE)
def test_what_is_imported_from_a_manifest_is_a_valid_project(folder, dice):
    (folder / "given.yaml").write_bytes(bent_file(dice, dice.choice(samples.MANIFESTS)))
    found = read_workloads(read_files([folder / "given.yaml"], ignore).files[0].documents)
    if found.entries:
        assert read_project(folder / "stoker.yaml", write_project(found.entries).text)


@fuzz(20, dice=DICE)
def test_a_dockerfile_gives_builds_or_is_refused(folder, dice):
    (folder / "requirements.txt").write_text(samples.REQUIREMENTS)
    (folder / "Dockerfile").write_text(noted(bent_text(dice, [samples.DOCKERFILE])))
    with suppress(SpecError):
        assert all(build.name or build.doubt for build in dockerfile.builds_in(folder / "Dockerfile"))


@fuzz(20, dice=DICE)
def test_so_do_requirements_for_a_verdict_and_for_an_environment(folder, dice):
    (folder / "requirements.txt").write_text(
        noted(bent_text(dice, [samples.REQUIREMENTS], ["\n-r ", "\n-e ", "\n-f "]))
    )
    with suppress(SpecError):
        assert all(build.name or build.doubt for build in requirements.builds_in(folder / "requirements.txt"))
    with suppress(SpecError):
        (found := Requirements()).add_file(folder, "requirements.txt")
        assert all(package_names(found.wanted))
        assert not any(path.is_absolute() or ".." in path.parts for path in found.paths)
