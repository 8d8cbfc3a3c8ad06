"""The commands start quickly because of what they don't import. bench/ has the times."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from stoker.cli import main

HEAVY = {"asyncio", "fastapi", "msgspec", "pydantic", "rich", "yaml"}


def imported_by(home, *arguments):
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from stoker.cli.main import app; app()"
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        env={"STOKER_HOME": str(home), "STOKER_URL": "http://127.0.0.1:0"},  # refused unasked, and no server is started
        capture_output=True,
        text=True,
    )
    return set(done.stdout.splitlines()[-1].split()), done.stdout + done.stderr


def test_help_imports_no_command_and_nothing_heavy(tmp_path):
    modules, output = imported_by(tmp_path, "--help")
    assert "List the workloads" in output
    assert {name for name in modules if name.startswith("stoker.")} == {
        "stoker.cli",
        "stoker.cli.main",
        "stoker.cli.quick",
    }
    assert not modules & HEAVY


def test_the_list_of_commands_quotes_each_ones_own_help():
    own = {name: command.get_short_help_str(200) for name, command in main._built(main._COMMANDS).items()}
    assert {name: text for name, (_, text) in main._COMMANDS.items()} == own
    listed = " ".join(CliRunner().invoke(main.app, ["--help"]).output.split())
    assert [name for name in own if f" {name} {own[name]}" not in listed] == []


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["run", "--gpu", "1", "--", "true"], {*HEAVY, "stoker.views"}), (["logs", "ocr"], {"pydantic", "asyncio"})],
)
def test_a_command_turns_to_the_server_before_heavy_imports(tmp_path, arguments, unwanted):
    modules, output = imported_by(tmp_path, *arguments)
    assert "is not a server's address" in output
    assert not modules & unwanted


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["logs"], "Missing argument"),
        (["logs", "ocr", "--lines", "many"], "Invalid value"),
        (["lss"], "No such command"),
    ],
)
def test_a_command_line_is_still_validated(arguments, words):
    result = CliRunner().invoke(main.app, arguments)
    assert (result.exit_code, words in result.output) == (2, True)


def test_checking_a_plain_project_imports_neither_the_queue_nor_the_server(tmp_path):
    file = tmp_path / "stoker.yaml"
    file.write_text("pools: {local: {simulate_gpus: 1xL4}}\nendpoints: {ocr: {image: 'ocr:3', port: 80, gpu: 1}}")
    modules, output = imported_by(tmp_path, "check", str(file))
    assert "1 workload (1 with GPUs)" in output
    assert not modules & {"stoker.core.queue.allowances", "pathspec", "asyncio", "fastapi"}
