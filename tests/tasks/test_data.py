from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from stoker.pools.interface import StartFailed
from stoker.spec.errors import SpecError
from stoker.spec.runs.job import read_job
from tests.harness import wait_for
from tests.remote.conftest import bucket, s3_server, serving  # noqa: F401


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ("s3://acme/train", "Give each path as a key"),
        ({"/": "rows"}, "not a path"),
        ({"a/../..": "rows"}, "not a path"),
        ({"~/a": "rows"}, "not a path"),
        ({"s3://acme/train": "/data"}, "not a path"),
        ({"a": "rows", "/a/b": "more"}, "overlaps"),
        ({"a": "hf:acme/rows"}, "a folder or a bucket"),
        ({"a": "~/rows"}, "substitutes nothing"),
        ({"a": "s4://acme/train"}, "is not a folder or a bucket"),
    ],
)
def test_mistakes(data, complaint):
    with pytest.raises(SpecError, match=complaint):
        read_job({"run": "true", "data": data})


def test_a_folder_that_is_missing_fails_the_start_and_leaves_no_copy(yard):
    (yard.project / "rows").write_text("1")
    with pytest.raises(StartFailed, match="`data` for b could not be copied: gone is not on the server"):
        yard.prepare("true", data={"a": "rows", "b": "gone"})
    with pytest.raises(StartFailed, match="rows is not in the project's snapshot"):
        yard.prepare("true", snapshot={"code": ""}, data={"a": "rows"})
    wait_for(lambda: not any(yard.storage.tasks.glob("*/*")))


def test_a_folder_that_holds_the_home_is_copied_without_it(yard):
    (yard.project / "empty").mkdir()
    (yard.project / "loop").symlink_to(yard.project)
    yard.run(yard.prepare('cd "$STOKER_DATA"; find . | sort', data={"all": ".."}))
    assert yard.lines() == [".", "./all", "./all/shop", "./all/shop/empty"]


def test_a_file_on_a_web_server_is_put_in_the_folder(yard):
    (yard.project / "rows.csv").write_text("1,2\n")
    with serving(partial(SimpleHTTPRequestHandler, directory=yard.project)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        bench = yard.prepare('cat "$STOKER_DATA/web/rows.csv"', data={"web": f"{url}/rows.csv"})
    assert (yard.run(bench).code, yard.lines()) == (0, ["1,2"])
    assert not yard.storage.downloads.exists()


@pytest.mark.slow
def test_a_bucket_is_read_with_the_tasks_own_keys(yard, bucket):  # noqa: F811
    bucket.put({"train/a": b"a\n", "train/deep/b": b"b\n"})
    line = 'cd "$STOKER_DATA/data/train"; echo more >> a; cat a deep/b'
    bench = yard.prepare(line, bucket.credentials, data={"/data/train": f"{bucket.url}/train/"})
    assert (yard.run(bench).code, yard.lines()) == (0, ["a", "more", "b"])
    with pytest.raises(StartFailed, match="`data` for a could not be copied"):
        yard.prepare("true", bucket.credentials, data={"a": f"{bucket.url}/none/"})
