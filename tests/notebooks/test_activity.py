import math
from dataclasses import replace

import pytest

from stoker.core.notebook_activity import Activity, Evidence, Jupyter, judge, reason_to_end
from stoker.core.notebook_processes import JUPYTERS_OWN, work_among
from stoker.core.schedules.duty import Duty, Mode
from stoker.pools.tasks import Process

JUPYTER = Process(1, 0, ("python", "-m", "jupyterlab", f"--config=/x/{JUPYTERS_OWN}"), 0)
KERNEL = Process(2, 1, ("/env/bin/python", "-m", "ipykernel_launcher", "-f", "kernel.json"), 0)
SHELL = Process(3, 1, ("/usr/bin/bash",), 0)
AT_REST = Evidence(0, Jupyter(), [JUPYTER, KERNEL, SHELL])
OPEN = Duty(Mode.IN_HOURS, 0, 600, math.inf)
CLOSED = replace(OPEN, mode=Mode.CLOSED)


@pytest.mark.parametrize(
    ("parent", "command", "share_of_a_core", "work"),
    [
        (SHELL, "python train.py --key hunter2", 0, "train.py is running in a terminal"),
        (SHELL, "sleep 3600", 0, "sleep is running in a terminal"),
        (SHELL, "bash later.sh", 0, "bash is running in a terminal"),
        (SHELL, "python -c hunter2", 0, "python is running in a terminal"),
        (SHELL, "zsh -l", 0, None),
        (SHELL, "/env/bin/python /env/bin/tensorboard --logdir runs", 0.05, None),
        (SHELL, "python -m tensorboard.main", 0.05, None),
        (SHELL, "dask worker localhost:8786", 0.1, None),
        (SHELL, "dask worker localhost:8786", 0.9, "dask is computing"),
        (SHELL, "watch nvidia-smi", 0.02, None),
        (SHELL, "streamlit run app.py --server.port=8501", 0, None),
        (SHELL, "streamlit run app.py --server.port=8502", 0, "streamlit is running in a terminal"),
        (SHELL, "uvicorn app:app --port 8501", 0, None),
        (SHELL, "gunicorn app:app -b :8501", 0, None),
        (SHELL, "python -m http.server 8501", 0, None),
        (SHELL, "python train.py --steps 8501", 0, "train.py is running in a terminal"),
        (SHELL, "python train.py steps=8501", 0, "train.py is running in a terminal"),
        (SHELL, "python distributed.py", 0, "distributed.py is running in a terminal"),
        (SHELL, "python screen.py", 0, "screen.py is running in a terminal"),
        (KERNEL, "python train.py", 1, "train.py is computing"),
        (KERNEL, "wget https://example.com/data", 0.03, "wget is computing"),
        (KERNEL, "sleep 3600", 0, None),
        (KERNEL, "python -c from_multiprocessing.spawn_import_spawn_main", 0.08, None),
        (None, "python train.py", 0.5, "train.py is computing"),
        (None, "ssh-agent", 0, None),
        (JUPYTER, "python -m ipykernel_launcher", 0.08, None),
        (JUPYTER, "python -m ipykernel_launcher", 1, "ipykernel_launcher is computing"),
        (JUPYTER, "pylsp", 0, None),
    ],
)
def test_which_processes_are_working(parent, command, share_of_a_core, work):
    before = Process(9, parent.pid if parent else 77, tuple(command.split()), 100)
    after = replace(before, cpu_seconds=100 + 10 * share_of_a_core)
    polled = replace(JUPYTER, cpu_seconds=10)
    found = work_among([polled, KERNEL, SHELL, after], [JUPYTER, KERNEL, SHELL, before], 10, [8501])
    assert list(found) == [work] * bool(work)


def test_a_command_counts_in_tmux_and_what_a_bystander_starts_does_not():
    tmux = [Process(4, 3, ("tmux",), 0), Process(5, 77, ("tmux: server",), 0), Process(6, 5, ("-bash",), 0)]
    watching = [Process(7, 3, ("watch", "date"), 0), Process(8, 7, ("date",), 0)]
    everything = [JUPYTER, SHELL, *tmux, *watching]
    assert list(work_among(everything, None, 0, ())) == []
    assert list(work_among([*everything, Process(9, 6, ("make",), 0)], None, 0, ())) == [
        "make is running in a terminal"
    ]


@pytest.mark.parametrize("server", [("tmux: server",), ("tmux", "new", "-d", "make"), ("SCREEN", "-dm", "make")])
def test_a_command_that_tmux_runs_with_no_prompt_counts_unless_it_is_brief(server):
    waiting = [JUPYTER, Process(5, 77, server, 0), Process(6, 5, ("htop",), 0)]
    working = [*waiting, Process(9, 5, ("make",), 0)]
    assert list(work_among(working, waiting, 10, ())) == []
    assert list(work_among(working, working, 10, ())) == ["make is running in a terminal"]


def after(*changes):
    """A look at each 1,000 s, from a notebook at rest."""
    activity = judge(Activity(0), AT_REST)
    for at, change in enumerate(changes, 1):
        activity = judge(activity, replace(AT_REST, at=1000 * at, **change))
    return activity


@pytest.mark.parametrize(
    ("change", "sign", "is_working"),
    [
        ({"jupyter": Jupyter(busy_kernels=1)}, "a kernel is busy", True),
        ({"is_using_cards": True}, "its card is in use", True),
        ({"jupyter": None}, "it can't be asked what it is doing", True),
        ({"processes": None}, "it can't be asked what it is doing", True),
        ({"jupyter": Jupyter(kernels_active_at=5)}, "a kernel ran something", False),
        ({"jupyter": Jupyter(terminals_active_at=50), "terminal_joined_at": 20}, "a terminal was used", False),
        ({"used_at": 990}, "someone opened, saved or started something", False),
    ],
)
def test_what_keeps_it_awake(change, sign, is_working):
    activity = after(change)
    assert (activity.at, activity.signs, activity.is_working) == (1000, (sign,), is_working)
    assert reason_to_end(activity, OPEN, 0, 0, 1000) is None


@pytest.mark.parametrize(
    "change", [{}, {"is_using_cards": False}, {"jupyter": Jupyter(terminals_active_at=50.1), "terminal_joined_at": 50}]
)
def test_what_does_not(change):
    assert "no kernel is busy" in reason_to_end(after(change), OPEN, 0, 1000, 1000)


def test_idle_time_counts_from_the_last_sign_and_the_event_names_that():
    activity = after({"jupyter": Jupyter(busy_kernels=1)}, {"is_using_cards": False})
    assert reason_to_end(activity, replace(OPEN, sleep_after=1001), 0, 0, 2000) is None
    assert reason_to_end(activity, replace(OPEN, floor=1), 0, 0, 2000) is None
    assert reason_to_end(activity, OPEN, 0, 0, 2000) == (
        "went to sleep: no kernel is busy, its card is unused, no process is working, "
        "and the last sign of life was 16 min ago (a kernel is busy)"
    )


def test_silence_is_given_an_hour_and_then_other_evidence_decides():
    silent = [{"jupyter": None}] * 4
    assert after(*silent).is_working
    assert "has not answered for over an hour" in reason_to_end(after(*silent, *silent), OPEN, 0, 0, 8000)
    assert after(*silent, {"jupyter": None, "is_using_cards": True}).is_working
    assert after(*silent, {}, *silent).is_working


def test_after_its_hours_work_is_let_finish_and_an_open_tab_can_save_it():
    busy = {"jupyter": Jupyter(busy_kernels=1)}
    assert reason_to_end(after(busy), CLOSED, 500, 0, 1000) is None
    finished = judge(after(busy), replace(AT_REST, at=1010))
    assert reason_to_end(finished, CLOSED, 500, 0, 1010).startswith("ended with its hours")
    assert reason_to_end(finished, CLOSED, 500, 1005, 1010) is None
    assert reason_to_end(finished, CLOSED, 500, 1145, 1150).startswith("ended with its hours")
