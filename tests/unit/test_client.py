import pytest

from stoker import Client, StokerError


@pytest.mark.parametrize("url", ["gpu-box:8751", "http://gpu..box:8751", f"http://{'a' * 64}:8751"])
def test_an_address_that_names_no_host_is_refused(url):
    with pytest.raises(StokerError, match="is not a server's address"):
        Client(url, "token")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "can't be read: No such file"),
        (b"\x30\x82\x01\xff", "Give one in PEM"),
        (b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", "holds no certificate"),
    ],
)
def test_a_file_with_no_certificate_to_trust_is_named(tmp_path, content, words):
    if content:
        (tmp_path / "ca.pem").write_bytes(content)
    with pytest.raises(StokerError, match=words):
        Client("https://127.0.0.1:1", "token", ca=tmp_path / "ca.pem")
