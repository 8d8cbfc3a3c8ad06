import os

import pytest

from stoker.control.runs.folders import RunFolders
from stoker.control.runs.sweep import reading
from stoker.control.runs.sweep.questions import Read, Reading
from stoker.core.runs.sweep_metrics import Reports, add_lines, in_file
from stoker.host import logfiles
from stoker.spec.errors import SpecError
from stoker.spec.runs.sweep import read_sweep


def sweep(**keys):
    return read_sweep({"space": {"x": 1}, "minimize": "loss", **keys})


def reports(*lines, **keys):
    add_lines(found := Reports(), sweep(**keys), lines)
    return found


def read(folder, so_far=None, prefix="", **keys):
    return reading.read(sweep(**keys), Read(str(folder), prefix, so_far or Reading()))


@pytest.mark.parametrize(
    "line",
    [
        "loss=0.12",
        "Epoch 3, Loss: .12.",
        "loss = 1.2E-1, val_loss=9 train/loss=9 loss_scale=9",
        '{"step":3,"loss":0.12,"eval_loss":9}',
        "{'loss': '0.12', 'epoch': '1'}",
        "{'loss': np.float32(0.12)}",
        "loss: tensor(0.1200, grad_fn=<MeanBackward0>)",
        "\x1b[32mloss\x1b[0m=\x1b[1m0.12\x1b[0m",
        " 50%|##  | 1/2 [00:01<00:01, loss=0.9]\r100%|####| 2/2 [00:02<00:00, 1.0it/s, loss=0.12]",
        "32/32 \u2501\u2501\u2501 1s 2ms/step - loss: 0.1200 - val_loss: 0.5",
    ],
)
def test_lines_as_scripts_print_them(line):
    assert reports(line) == Reports(1, 0.12, [0.12])


@pytest.mark.parametrize("line", ["val_loss=1", "loss: info", "loss=nano", "loss=1,234.5", "loss=1.2.3", "loss 0.1"])
def test_lines_that_report_nothing(line):
    assert reports(line) == Reports()


@pytest.mark.parametrize("word", ["nan", "NaN", "-inf", "Infinity", "1e999"])
def test_a_last_value_that_is_not_finite_leaves_no_result(word):
    assert reports("loss=-1", f"loss={word}") == Reports(2, None, [-1, None])


def test_a_bar_that_is_under_way_is_no_step():
    bars = ["100%|####| 2/2 [00:02, loss=3]", "1/2 [=>..] - loss: 2", " 50%|##  | 1/2 [00:01, loss=1]"]
    assert reports(*bars) == Reports(3, 1, [3])


def test_a_pattern():
    assert reports("score is 91%", "score is unknown", "loss=3", pattern=r"score is (\S+)") == Reports(1, 91, [91])


@pytest.mark.parametrize(
    ("name", "text", "steps"),
    [
        ("score", "0.5\n", [0.5]),
        ("m.json", '{\n  "val_loss": 9,\n  "loss": 0.5\n}', [0.5]),
        ("m.jsonl", '{"loss": 2}\n{"loss": NaN}\n{"loss": 1}\n', [2, None, 1]),
        ("m.csv", "epoch,loss,val_loss\r\n0,2,\r\n0,,9\r\n1,1,\r\n2", [2, 1]),
        ("m.csv", "", []),
    ],
)
def test_files(name, text, steps):
    assert in_file(sweep(file=f"$STOKER_OUTPUT/{name}"), text).steps == steps


def test_only_a_plain_file_in_the_output_is_read(tmp_path):
    output = RunFolders(tmp_path).output
    output.mkdir()
    for folder in (tmp_path, output):
        (folder / "real").write_text("loss=1")
    (output / "inside").symlink_to("real")
    (output / "outside").symlink_to("../real")
    (output / "loop").symlink_to("loop")
    os.mkfifo(output / "pipe")
    names = ["real", "inside", "outside", "loop", "pipe", "missing"]
    assert [name for name in names if read(tmp_path, file=name).reports.count] == ["real", "inside"]


def test_a_log_is_read_on_from_where_it_was_left(tmp_path, monkeypatch):
    log = RunFolders(tmp_path).log
    logfiles.append(log, "rank 0 | loss=3 \u00e9\nrank 1 | loss=9\n")
    first = read(tmp_path, prefix="rank 0 | ")
    logfiles.append(log, "rank 0 | loss=2\n")
    second = read(tmp_path, first, "rank 0 | ")
    assert (second.reports.steps, second.is_whole) == ([3, 2], True)

    monkeypatch.setattr(logfiles, "FILE_BYTES", 1)
    for value in (7, 8, 9):
        logfiles.append(log, f"rank 0 | loss={value}\n")
    third = read(tmp_path, second, "rank 0 | ")
    assert (third.reports.last, third.is_whole) == (9, False)


def test_a_pattern_that_would_take_for_ever_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_PATTERN_SECONDS", 0.05)
    logfiles.append(RunFolders(tmp_path).log, "1" * 100 + "\n")
    with pytest.raises(SpecError, match="`pattern` takes too long"):
        read(tmp_path, pattern=r"((?:\d+)+)x")
