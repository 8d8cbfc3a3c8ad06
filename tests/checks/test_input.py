import json
import os
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.core.findings import Finding
from stoker.manifests import documents, source
from stoker.manifests.documents import read_documents
from tests.checks.objects import container, listing, pod

GOOD = yaml.safe_dump(pod(container(1, name="caf\u00e9")), allow_unicode=True)
_BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{at}: &a{at} [{', '.join([f'*a{at - 1}'] * 9)}]\n" for at in range(1, 12)
)
_MERGED = """
x-card: &card {limits: {nvidia.com/gpu: 1}}
apiVersion: v1
kind: Pod
spec:
  restartPolicy: Never
  containers:
  - resources: {<<: *card}
"""
_CHAIN = "a0: &a0 [x]\n" + "".join(f"a{at}: &a{at} [*a{at - 1}]\n" for at in range(1, 200))


@pytest.mark.parametrize(
    "content",
    [
        GOOD.replace("\n", "\r\n").encode(),
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        f"%YAML 1.2\n---\n{GOOD}...\n---\n# nothing\n---\n".encode(),
        json.dumps(pod(container(name="\U0001f680")), indent="\t").encode(),
        json.dumps([pod()], separators=(",", ":")).encode(),
        json.dumps(listing(listing(pod()))).encode(),
        _MERGED.encode(),
    ],
)
def test_however_it_was_saved(check_paths, tmp_path, content):
    (tmp_path / "a.yaml").write_bytes(content)
    for outcome in (check_paths("a.yaml"), check_paths("-", stdin=content)):
        assert (outcome.counts, outcome.findings, outcome.code) == ([(1, 1)], [], 0)


@pytest.mark.parametrize(
    ("content", "rule", "line", "words"),
    [
        ("kind: Pod\nspec:\n\tcontainers: []\n", "unreadable", 3, "tab"),
        ("kind: Pod\nspec:\n  a: 1\n b: 2\n", "unreadable", 4, "Line it up"),
        ('a: 1\nb: "secret\nc: 2\n', "unreadable", 2, "never closed"),
        ('{"kind": "Pod",\n "spec": {\n', "unreadable", 3, "bracket"),
        ('{\n\t"kind": "Pod"\n\t"spec": {}\n}', "unreadable", 1, "lacks a comma"),
        ('// exported\n{\n  "kind": "Pod"\n}', "unreadable", 1, "JSON has none"),
        ('{\n  "kind": "Pod", // why\n  "spec": {}\n}', "unreadable", 2, "JSON has none"),
        ("a: 1\n<<<<<<< HEAD\nb: 2\n=======\n", "unreadable", 2, "merge conflict"),
        (
            "\u00e9: \u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\nb: \x07\nc: 1\nd: 1\n",
            "unreadable",
            2,
            "control character",
        ),
        ("a: *nowhere\n", "unreadable", 1, "anchor"),
        ("a: &self [*self]\n", "unreadable", 1, "anchor"),
        (_BOMB, "unreadable", 6, "aliases stand for"),
        (_CHAIN, "unreadable", 100, "nested"),
        ("[" * 100_000, "unreadable", 1, "nested"),
        (b"a: 1\nb: caf\xe9\n", "unreadable", 2, "UTF-8"),
        ("torch==2.13.0\nnumpy\n", "unreadable", 1, "stoker compat"),
        ("kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n", "unfilled-template", 3, "helm template"),
        ("{{- if .Values.on }}\nkind: Pod\n{{- end }}\n", "unfilled-template", 1, "helm template"),
        ("kind: Pod\nimage: {user}/app:1\n", "unfilled-template", 2, "placeholder"),
        ("kind: Pod\n{% if gpu %}\na: 1\n", "unfilled-template", 2, "placeholder"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_bad_file_is_explained_and_stops_no_other(check_paths, tmp_path, content, rule, line, words):
    (tmp_path / "bad.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    (tmp_path / "good.yaml").write_text(GOOD)
    outcome = check_paths("bad.yaml", "good.yaml")
    (found,) = outcome.findings
    assert (found["rule"], found["severity"], found["file"], found["line"]) == (rule, "error", "bad.yaml", line)
    assert words in f"{found['message']} {found['fix']}"
    assert "secret" not in found["message"]
    assert (outcome.counts, outcome.code) == ([(1, 1)], 1)


def test_a_bad_document_costs_only_itself(check):
    outcome = check(f"{GOOD}---\na: [\n---\n{GOOD}")
    second = GOOD.count("\n") + 4
    assert [each["line"] for each in outcome.workloads] == [1, second]
    assert outcome.rules == ["unreadable"]


def test_a_missing_or_huge_file_and_an_empty_pipe_are_errors(check_paths, tmp_path):
    with open(tmp_path / "huge.yaml", "wb") as huge:
        huge.truncate(source.MOST_BYTES + 1)
    messages = [each["message"] for each in check_paths("gone.yaml", "huge.yaml", "-", stdin="").findings]
    assert messages == ["It does not exist.", "It is larger than the limit of 32 MiB.", "Standard input is empty."]


def test_a_file_with_too_much_in_it_gets_one_error(check, monkeypatch):
    assert "20,000 documents" in check("---\n" * 20_001).only("unreadable")["message"]
    monkeypatch.setattr(documents, "MOST_VALUES", 40)
    outcome = check(f"{GOOD}---\n" + "? a\n" * 20)  # which only parsing finds
    assert (outcome.counts, "40 keys and values." in outcome.only("unreadable")["message"]) == ([(1, 1)], True)


@pytest.mark.parametrize("piece", ["a: 1\n", "a:\n", '"a":1,', "- 1\n- 2\n", "1,2,"])
def test_too_many_values_are_refused_before_any_is_parsed(piece, monkeypatch):
    monkeypatch.setattr(documents, "MOST_VALUES", 40)
    assert all("limit" not in getattr(each, "message", "") for each in read_documents(piece * 19, "a.yaml"))
    monkeypatch.setattr(documents, "_LOADER", None)
    (finding,) = read_documents(piece * 21, "a.yaml")
    assert "40 keys and values" in finding.message


def test_an_oversized_project_file_is_not_parsed(check_paths, tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "_LOADER", None)
    (tmp_path / "stoker.yaml").write_text("a: 1\n" * 210_000)
    assert "larger than the limit of 1 MiB" in check_paths("stoker.yaml").only("invalid")["message"]


def test_a_folder_is_searched_for_manifests_only(check_paths, tmp_path):
    files = {
        ".lighthouse/a.YML": GOOD,
        "deep/er/b.json": json.dumps(pod()),
        "chart/Chart.yaml": "apiVersion: v2\nname: chart\n",
        "chart/templates/pod.yaml": "{{- if .Values.on }}",
        "tsconfig.json": "// not JSON\n{",
        "ci.yml": "jobs:\n  test: {runs-on: linux}\n",
        "env/pyvenv.cfg": "",
        "env/c.yaml": GOOD,
        "node_modules/d.yaml": GOOD,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    os.mkfifo(tmp_path / "pipe.yaml")
    (tmp_path / "loop").symlink_to(tmp_path)
    outcome = check_paths(".", "deep/er/b.json")
    assert [each["file"] for each in outcome.workloads] == [".lighthouse/a.YML", "deep/er/b.json"]
    assert [(each["rule"], each["file"]) for each in outcome.findings] == [("not-examined", "chart/Chart.yaml")]
    assert check_paths().workloads == outcome.workloads


def test_a_kustomization_s_patch_is_not_taken_for_a_whole_manifest(check_paths, tmp_path):
    (tmp_path / "kustomization.yaml").write_text("patches:\n- path: more.yaml\n")
    (tmp_path / "more.yaml").write_text(json.dumps(pod(container(None, resources={"requests": {"nvidia.com/gpu": 1}}))))
    assert "kubectl kustomize . |" in check_paths().only("not-examined")["fix"]
    assert (check_paths().rules, check_paths("more.yaml").rules) == ([], ["request-not-limit"])


def test_an_unknown_kind_with_a_gpu_does_not_pass_in_silence(check):
    assert "'Trainer'" in check(pod() | {"kind": "Trainer"}).only("not-examined")["message"]


def test_a_missing_api_version_is_an_error(check):
    assert check(GOOD.replace("apiVersion: v1\n", "")).rules == ["invalid"]


def test_a_key_given_twice_is_reported(check):
    assert "also on line 1" in check(f"kind: Job\n{GOOD}").only("invalid")["message"]


_PIECES = [*"[]{}:,-?&*!|>#'\"%@\n\t \\\0a1", "---", "...", "<<", "*a", "&a", "\n  ", ": ", "\\U", "\\ud83d", "\u2028"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(_PIECES), max_size=25).map("".join))
def test_any_text_gives_documents_or_findings_with_a_fix(text):
    for each in read_documents(text, "a.yaml"):
        assert (each.fix and each.message) if isinstance(each, Finding) else each.value is not None


def test_a_real_pipe_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "stoker", "check", "-", "--json"]
    done = subprocess.run(command, input=GOOD, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["workloads"][0]["file"] == "<stdin>"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "yaml" in imported
    assert not imported & {"pydantic", "pynvml", "httpx", "torch", "ruamel.yaml"}


def test_a_shell_script_is_noted_and_a_manifest_that_can_be_run_is_read(check):
    script = check("#!/bin/sh\naz aks nodepool add --labels a: b: [\n")
    assert (script.code, script.only("not-examined")["severity"]) == (0, "note")
    assert check("#!/usr/bin/env -S kubectl apply -f\n" + json.dumps(pod())).counts == [(1, 1)]
