"""What is taken from a folder or an archive, and what is said when that fails."""

import io
import tarfile
import zipfile

import pytest

from stoker.host.remote import archives, checksums, contents
from stoker.host.remote.addresses import kind_of
from stoker.host.remote.errors import redact
from stoker.spec.errors import SpecError
from tests.remote.conftest import files_in


def unpack(archive):
    return archives.unpack(archive, archive.parent / "out", "the archive", lambda _: None)


@pytest.mark.parametrize(
    ("names", "kind", "taken", "entry"),
    [
        ("MLmodel model.onnx config.json", "mlflow", "MLmodel config.json model.onnx", ""),
        ("config.json pytorch_model.bin own.py model.onnx", "hf", "config.json pytorch_model.bin", ""),
        ("config.json model.onnx", "file", "config.json model.onnx", "model.onnx"),
    ],
)
def test_a_models_kind_is_told_from_its_files(names, kind, taken, entry):
    assert contents.choose(names.split(), False, "it") == contents.Contents(kind, taken.split(), entry)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("a.onnx b.onnx", "Name one of these in it: a.onnx, b.onnx"),
        ("v1/MLmodel", "in it: v1"),
        ("config.json", "no weights"),
    ],
)
def test_a_folder_of_no_kind_is_refused(names, words):
    with pytest.raises(SpecError, match=words):
        contents.choose(names.split(), False, "it")


@pytest.mark.parametrize("names", [["/a"], ["a/../../b"], ["a//b"], ["a", "a/b"], list(map(str, range(10_001)))])
def test_names_must_fit_into_one_folder(names):
    with pytest.raises(SpecError):
        contents.check_names(names, "it")


def test_a_zip_loses_its_wrapping(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        for name in ("model/", "model/MLmodel", "model/data/a", "__MACOSX/model/._MLmodel"):
            archive.writestr(name, "" if name.endswith("/") else "text")
    assert files_in(unpack(tmp_path / "m.zip")) == {"MLmodel": b"text", "data/a": b"text"}


@pytest.mark.parametrize(
    ("name", "kind"),
    [("../beside", tarfile.REGTYPE), ("{}/beside", tarfile.REGTYPE), ("a", tarfile.SYMTYPE), ("a", tarfile.LNKTYPE)],
)
def test_an_archive_writes_only_plain_files_inside_its_folder(tmp_path, name, kind):
    with tarfile.open(tmp_path / "m.tar", "w") as archive:
        member = tarfile.TarInfo(name.format(tmp_path))
        member.type, member.linkname = kind, "../m.tar"
        archive.addfile(member, io.BytesIO())
    with pytest.raises(SpecError, match=r"not a path inside it|a link or a device"):
        unpack(tmp_path / "m.tar")
    assert list(files_in(tmp_path)) == ["m.tar"]


@pytest.mark.parametrize(("algorithm", "value"), [("crc32", "cbf43926"), ("crc32c", "e3069283")])
def test_checksums_give_their_standard_check_values(tmp_path, algorithm, value):
    (tmp_path / "file").write_text("123456789")
    assert checksums.digest(tmp_path / "file", algorithm, lambda _: None) == value


def test_an_azure_url_is_plain_https_unless_it_takes_the_sdk():
    url, key = "https://acme.blob.core.windows.net/models/m", {"AZURE_STORAGE_ACCOUNT_KEY": "key"}
    kinds = [kind_of(url, {}), kind_of(f"{url}?sig=1", key), kind_of(f"{url}/", {}), kind_of(url, key)]
    assert kinds == ["web", "web", "azure", "azure"]


@pytest.mark.parametrize("address", ["s3://id:se/cret@models/m", "az://models/m?sig=secret"])
def test_a_key_in_a_buckets_address_is_refused_and_not_repeated(address):
    with pytest.raises(SpecError, match=r"^Write \w+://models/m with no key"):
        kind_of(address, {})


def test_another_librarys_words_are_shown_without_secrets():
    text = "GET https://me:pw@host/a?sig=abc failed for b'Bearer t0ken-1\\n' with AccountKey c2VjcmV0=="
    secrets = ["t0ken-1\n", "AccountName=x;AccountKey=c2VjcmV0=="]
    assert redact(text, secrets) == "GET https://host/a?*** failed for b'Bearer ***\\n' with *** ***=="
