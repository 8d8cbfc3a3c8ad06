"""A command means under Stoker what it meant to a kubelet, or is listed. A real shell runs each line."""

import subprocess

import pytest

from tests.exporting.projects import AWKWARD
from tests.importing.files import imported, job, secret, variables

PRINT = ["printf", r"%s\0"]
ENV = variables(NAME="a b", GREETING="hi $(NAME) $$(NAME) $(LATER)", LATER="x", TOKEN=secret("s", "TOKEN"))


def printed(done, **secrets):
    spec = done.project.jobs["ocr"]
    ran = subprocess.run(["/bin/sh", "-c", spec.run], env=spec.env | secrets, capture_output=True, check=True)
    return ran.stdout.decode().split("\0")[:-1]


def test_words_stay_words():
    words = [*AWKWARD, "", "*", "~", "a=b", "\\"]
    done = imported(job(command=PRINT, args=[word.replace("$", "$$") for word in words]))
    assert (printed(done), done.losses) == (words, {})


def test_references_are_expanded_as_a_kubelet_does():
    args = ["$(NAME)", "$$(NAME)", "$(UNSET)", "$NAME", "$$$$", '"`$(TOKEN)\\$$x', "$(GREETING)", "$(NAME"]
    done = imported(job(command=PRINT, args=args, env=ENV))
    expected = ["a b", "$(NAME)", "$(UNSET)", "$NAME", "$$", '"`t * k\\$x', "hi a b $(NAME) $(LATER)", "$(NAME"]
    assert (printed(done, TOKEN="t * k"), done.losses) == (expected, {})


@pytest.mark.parametrize("variable", ["NAME", "TOKEN"])
def test_a_reference_in_a_shell_line_is_filled_in_before_the_shell_reads_it(variable):
    line = rf"""printf '%s\0' '$({variable})' $(echo c) "$(pwd)" """
    done = imported(job(command=["sh", "-c", line], env=ENV, workingDir="/usr"))
    assert printed(done, TOKEN="a b") == ["a b", "c", "/usr"]


def test_a_plain_shell_line_is_just_the_line():
    assert imported(job(command=["/bin/sh", "-c"], args=["python a.py > $OUT"])).only["run"] == "python a.py > $OUT"
    assert imported(job(command=["python", "a.py"], workingDir="/app")).only["run"] == "cd /app && python a.py"
    assert imported(job(command=["A=1", "x"])).only["run"] == "exec A=1 x"


def test_arguments_get_the_values_that_are_known_and_the_others_are_listed():
    env = [*ENV, *variables(URL="db://$(TOKEN)", POD={"fieldRef": {"fieldPath": "metadata.name"}})]
    done = imported(job(args=["--name=$(NAME)", "--token=$(TOKEN)"], env=env))
    assert done.only["args"] == ["--name=a b", "--token=$(TOKEN)"]
    assert set(done.losses) == {"containers[0].args", "containers[0].env[4]", "containers[0].env[5]"}
    assert (
        "uses POD, which `env` lacks" in imported(job(command=["a", "$(POD)"], env=env)).losses["containers[0].command"]
    )


def test_references_that_double_stop_at_the_limit():
    doubling = {f"V{at + 1}": f"$(V{at})$(V{at})" for at in range(20)}
    done = imported(job(env=variables(V0="x", **doubling)))
    assert (done.code, done.text) == (1, "")
    assert "With $(V16), references stand for more than the limit of 131,072 characters" in done.remarks
