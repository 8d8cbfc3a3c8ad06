"""Files as editors, shells and web pages leave them give the clean file's values, or a message with the cause."""

import pytest

from stoker.checks.documents import check_unread
from stoker.host.envs.conda_file import CondaFile, read_conda_file
from stoker.host.envs.requirements import Requirements
from stoker.manifests.documents import read_documents
from stoker.manifests.source import read_text
from stoker.spec.errors import SpecError
from stoker.spec.file import read_project

CONDA = "# Grüße\ndependencies:\n  - python=3.10\n  - pip:\n      - numpy==2.1.0\nvariables:\n  A: 3.10\n  B: true\n"
PROJECT = 'endpoints:\n  m:\n    run: |\n      a \\\n        b\n    env: {A: "Grüße", B: 3.10}\n    public: TRUE\n'
COMPOSE = "services:\n  llm:\n    image: a/b:1\n    environment:\n      A: Grüße\n"
REQUIREMENTS = "# Grüße\nnumpy==2.1.0 \\\n  --hash=sha256:ab\ntorch>=2.4  # large\n"
AS_SAVED = {
    "clean": str.encode,
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "web page": lambda text: text.replace("\n  ", "\n\xa0\xa0").replace("A: ", "A:\xa0").encode(),
}


@pytest.mark.parametrize("save", AS_SAVED.values(), ids=AS_SAVED)
def test_each_kind_of_file_gives_the_same_values(tmp_path, save):
    def saved(text):
        (tmp_path / "file").write_bytes(save(text))
        return tmp_path / "file"

    assert read_conda_file(saved(CONDA)) == CondaFile(
        ("python=3.10",), pip=("numpy==2.1.0",), variables={"A": "3.10", "B": "true"}
    )
    file = read_project(saved(PROJECT))
    assert file.data["endpoints"]["m"]["run"] == "a \\\n  b\n"
    assert file.data["endpoints"]["m"]["env"] == {"A": "Grüße", "B": "3.10"}
    assert file.project.endpoints["m"].public is True
    (document,) = read_documents(read_text(saved(COMPOSE)), "file")
    assert document["services"]["llm"]["environment"]["A"].text == "Grüße"
    (found := Requirements()).add_file(tmp_path, saved(REQUIREMENTS).name)
    assert [line.split() for line in found.wanted] == [["numpy==2.1.0", "--hash=sha256:ab"], ["torch>=2.4"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"```yaml\n{CONDA}```\n", "line 1: This is a Markdown fence"),
        (CONDA.replace("  A:", "\tA:"), "line 7: This has a tab"),
        (CONDA + "dependencies: []\n", "given twice, on lines 2 and 9"),
        (f"\x1b[32m{CONDA}", "colour codes"),
        (CONDA.replace("true", "\u201cfast\u201d"), "line 8: This has curly quotes"),
    ],
)
def test_a_conda_file_that_cannot_be_read_names_the_cause(tmp_path, text, cause):
    (tmp_path / "environment.yml").write_text(text)
    with pytest.raises(SpecError, match=cause):
        read_conda_file(tmp_path / "environment.yml")


def test_a_kind_with_spaces_around_it_is_an_error():
    pod = '{"apiVersion": "v1", "kind": " Pod ", "spec": {"limits": {"nvidia.com/gpu": 1}}}'
    (finding,) = check_unread(next(read_documents(pod, "pod.json")), is_named=True)
    assert (finding.severity, finding.fix) == ("error", "Write this:\napiVersion: v1\nkind: Pod")
