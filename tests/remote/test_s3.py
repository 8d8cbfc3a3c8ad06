"""s3:// addresses, against moto's S3 server."""

import dataclasses
import json
import random

import pytest

from stoker.host.remote.errors import Unreachable
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin
from tests.remote.conftest import files_in

CONFIG = b'{"architectures": ["BertForSequenceClassification"]}'


@pytest.fixture
def downloads(downloads, bucket):
    downloads.credentials = bucket.credentials
    return downloads


def test_a_folder_comes_without_its_neighbours_and_unused_files(downloads, bucket):
    used = {"config.json": CONFIG, "model.safetensors": b"weights", "1_Pooling/config.json": b"{}", "empty.txt": b""}
    unused = {"pytorch_model.bin": b"old", "checkpoint-1/model.safetensors": b"older", "1_Pooling/": b"", "": b""}
    bucket.put({f"models/a/{name}": content for name, content in (used | unused).items()})
    bucket.put({"models/a-old/config.json": b"{}"})
    pin = downloads.pin(f"{bucket.url}/models/a", needs_task=True)
    assert (pin.size, pin.entry, downloads.left()) == (sum(map(len, used.values())), "", [])
    stored = json.dumps(dataclasses.asdict(pin))
    assert "a-test" not in stored
    folder = downloads.fetch(f"{bucket.url}/models/a", Pin(**json.loads(stored)))
    assert (files_in(folder), downloads.left()) == (used, [pin.key])
    assert not (folder / "model.safetensors").stat().st_mode & 0o222
    assert (f"Downloading {bucket.url}/models/a", pin.size, pin.size) in downloads.reports


@pytest.mark.slow
def test_a_pin_changes_when_an_object_does_and_only_then(downloads, bucket):
    bucket.put({"m/model.joblib": b"first"})
    first = downloads.pin(f"{bucket.url}/m")
    assert (first.entry, downloads.pin(f"{bucket.url}/m/")) == ("model.joblib", first)
    bucket.put({"m/model.joblib": b"other"})
    with pytest.raises(SpecError, match="has changed since it was pinned"):
        downloads.fetch(f"{bucket.url}/m", first)
    assert (downloads.pin(f"{bucket.url}/m").key != first.key, downloads.left()) == (True, [])


@pytest.mark.slow
def test_a_versioned_bucket_gives_what_was_pinned(downloads, bucket):
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    bucket.put({"net.onnx": b"graph", "net.onnx.data": b"weights", "other.onnx": b"other"})
    pin = downloads.pin(f"{bucket.url}/net.onnx")
    bucket.put({"net.onnx": b"a new graph"})
    bucket.client.delete_object(Bucket=bucket.name, Key="net.onnx.data")
    folder = downloads.fetch(f"{bucket.url}/net.onnx", pin)
    assert (pin.entry, files_in(folder)) == ("net.onnx", {"net.onnx": b"graph", "net.onnx.data": b"weights"})


@pytest.mark.slow
def test_an_object_that_was_uploaded_in_parts_is_verified(downloads, bucket):
    parts = [random.Random(1).randbytes(5 << 20)] * 2 + [b"the rest"]
    place = {"Bucket": bucket.name, "Key": "big.bin"}
    place["UploadId"] = bucket.client.create_multipart_upload(**place)["UploadId"]
    tags = [
        {"PartNumber": number, "ETag": bucket.client.upload_part(**place, PartNumber=number, Body=part)["ETag"]}
        for number, part in enumerate(parts, 1)
    ]
    bucket.client.complete_multipart_upload(**place, MultipartUpload={"Parts": tags})
    pin = downloads.pin(f"{bucket.url}/big.bin", is_model=False)
    assert "md5-of-parts" in pin.origin["files"][0]["checksums"]
    assert files_in(downloads.fetch(f"{bucket.url}/big.bin", pin, is_model=False)) == {"big.bin": b"".join(parts)}


@pytest.mark.slow
def test_a_public_object_needs_no_keys_and_a_private_one_names_them(downloads, bucket):
    bucket.put({"public.joblib": b"model"}, ACL="public-read")
    bucket.put({"private.joblib": b"model"})
    downloads.credentials = {"AWS_ENDPOINT_URL": bucket.credentials["AWS_ENDPOINT_URL"]}
    assert files_in(downloads.fetch(f"{bucket.url}/public.joblib")) == {"public.joblib": b"model"}
    with pytest.raises(SpecError, match=r"AWS_ACCESS_KEY_ID.*`secrets`"):
        downloads.pin(f"{bucket.url}/private.joblib")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/models/typo", "nothing at .* there is: detector, notes, odd"),
        ("-typo/model", "no bucket is named"),
        ("/models/notes", "not a model that Stoker serves.*notes.txt"),
        ("/models/detector", "DetrForObjectDetection"),
        ("/models/odd", "not a path inside it"),
    ],
)
def test_a_refusal_says_what_is_wrong(downloads, bucket, path, words):
    bucket.put(
        {
            "models/notes/notes.txt": b"none",
            "models/detector/config.json": b'{"architectures": ["DetrForObjectDetection"]}',
            "models/detector/model.safetensors": b"weights",
            "models/odd/../model.joblib": b"model",
        }
    )
    with pytest.raises(SpecError, match=words) as refusal:
        downloads.pin(bucket.url + path, needs_task=True)
    assert (type(refusal.value), downloads.left()) == (SpecError, [])


@pytest.mark.slow
def test_a_store_that_is_down_is_told_from_a_refusal(downloads, bucket, closed_url):
    downloads.credentials |= {"AWS_ENDPOINT_URL": closed_url, "AWS_MAX_ATTEMPTS": "1"}
    with pytest.raises(Unreachable, match="could not be reached"):
        downloads.pin(f"{bucket.url}/model.onnx")
