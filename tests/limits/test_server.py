"""A real server, whose memory and open files are capped, refuses what is over a limit and goes on answering."""

import gzip
import http.client
import json
import resource
import socket
import ssl
import sys
import tarfile
from contextlib import ExitStack, closing, suppress

import httpx
import pytest
import trustme

from stoker.control.disk import MOST_UPLOADS
from tests.harness import PATIENCE, raw_request, wait_for
from tests.limits.capping import THREADS_BYTES
from tests.limits.excesses import EVERYTHING, MIB, cap_memory
from tests.server.stack import shared_stack

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds the caps")]

FILES = 16_384 if EVERYTHING else 300
PREDICT, INVOKE, INFER = "/endpoints/m/predict", "/endpoints/m/invocations", "/v2/models/m/infer"
CHAT, CSV = "/v1/chat/completions", {"Content-Type": "text/csv"}
WRITES_FOR_EVER = """

    def stream(self, instance):
        while True:
            yield "a" * 100_000"""
ENDLESS_HEADS = (
    b"GET /" + b"a" * MIB,
    b"GET / HTTP/1.1\r\nX: " + b"a" * MIB,
    b"GET / HTTP/1.1\r\n" + b"a:b\r\n" * 200_000,
    b"GET / HTTP/1.1\r\n" + b"a:b\r\n" * 1025 + b"\r\n",
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Under TLS, where a caller can also stall before its first request."""
    folder, authority = tmp_path_factory.mktemp("limits"), trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := folder / "server.pem")
    with shared_stack(folder, "--tls-cert", pem, "--tls-key", pem) as stack:
        stack.write_model(moving=f"pass{WRITES_FOR_EVER}")
        stack.write("{endpoints: {m: {model: 'model.py:Model', gpu: 0, replicas: 1}}, notebooks: {lab: {}}}")
        stack.apply()
        urls = {"gateway": stack.gateway, "api": stack.address["url"], "notebook": stack.client.workload("lab").url}
        stack.ports = {name: httpx.URL(url).port for name, url in urls.items()}
        stack.tls, stack.token = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), stack.address["token"].encode()
        authority.configure_trust(stack.tls)
        cap_memory(stack.process.pid, THREADS_BYTES + (4096 if EVERYTHING else 192) * MIB)
        resource.prlimit(stack.process.pid, resource.RLIMIT_NOFILE, (FILES, FILES))
        yield stack


def connect(server, port, sent=None):
    """With nothing to send, it does not even shake hands."""
    connection = socket.create_connection(("127.0.0.1", server.ports[port]), timeout=PATIENCE)
    if sent is not None:
        with suppress(OSError):  # it may have had to give way already
            connection = server.tls.wrap_socket(connection, server_hostname="127.0.0.1")
            connection.sendall(sent)
    return connection


def ask(server, port, sent):
    with connect(server, port, sent) as connection, closing(http.client.HTTPResponse(connection)) as answer:
        answer.begin()
        return answer.status, answer.read().decode()


def post(path, body, headers=None, length=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = {"Host": "localhost", "Content-Type": "application/json", "Content-Length": length or len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in (lines | (headers or {})).items())
    return f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + body


def assert_all_answer(server):
    assert ask(server, "gateway", raw_request(b'{"instances": [0]}')) == (200, '{"predictions":[1]}')
    assert ask(server, "notebook", b"GET /lab HTTP/1.1\r\nHost: localhost\r\n\r\n")[0] in (401, 403)
    assert server.client.workload("m").state == "running"


def tensor(shape):
    return {"inputs": [{"name": "x", "datatype": "FP32", "shape": shape, "data": []}]}


def chat(**fields):
    return {"model": "m", "messages": [{"role": "user", "content": "a"}], **fields}


def excesses():
    """Each request, and what its refusal must say."""
    yield post(PREDICT, b"", length=1 << 40), "16 MiB"
    yield post(PREDICT, b'{"instances": [%b]}' % (b"[" * 4 * MIB)), "64 levels"
    yield post(PREDICT, b'{"instances": [%b0]}' % (b"[]," * 5 * MIB)), "1,024"
    yield post(INFER, gzip.compress(bytes(MIB)) * 1024, {"Content-Encoding": "gzip"}), "in one piece"
    yield post(INFER, gzip.compress(bytes(17 * MIB), 1), {"Content-Encoding": "gzip"}), "16 MiB"
    yield post(INFER, tensor([1] * 17)), "16"
    yield post(INFER, tensor([1000, 1_000_000, 0])), "4,000,000"
    yield post(CHAT, chat(**{f"f{at}": 1 for at in range(255)})), "256 fields"
    yield post(INVOKE, b"a" * (6 * MIB + 1), CSV), "6 MiB"
    yield post(INVOKE, b"1," * 250_001, CSV), "250,000"
    yield post(INVOKE, b"1," * 4097, CSV), "4,096"
    yield post(INVOKE, b"a,b\n1," + b"a" * 131_073, CSV), "131072"
    yield post(INVOKE, b"1\n" * 1025, CSV), "1,024"
    yield post(INVOKE, b"1" + b"\n" * MIB, CSV), "16,384"
    yield post(CHAT, chat(tools=[[]] * 200_000)), "200,000"
    yield post(CHAT, chat(messages=chat()["messages"] * 1025)), "1,024"
    yield post(CHAT, chat(n=17)), "16"
    yield post(CHAT, chat(stop=["a"] * 17)), "16"
    yield post(CHAT, chat(stop="a" * 201)), "200"
    yield post(CHAT, chat()), "4,000,000 characters"
    parts = (b'--b\r\nContent-Disposition: form-data; name="%d"\r\n\r\nm\r\n' % at for at in range(65))
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    yield post("/v1/audio/transcriptions", b"".join(parts) + b"--b--\r\n", form), "64"
    text = b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\n%b\r\n--b--\r\n' % (b"a" * 65_537)
    yield post("/v1/audio/transcriptions", text, form), "64 KiB"


def test_the_gateway_refuses_each_body_that_is_over_a_limit(server):
    answers = [(sent[:50], words, *ask(server, "gateway", sent)) for sent, words in excesses()]
    assert [each for each in answers if each[2] not in (400, 413) or each[1] not in each[3]] == []
    assert_all_answer(server)


def test_the_control_api_refuses_each_body_that_is_over_a_limit(server):
    bearer = {"Authorization": f"Bearer {server.address['token']}"}
    secret = post("/api/v1/secrets/A", {"value": "a" * 65_537}, bearer).replace(b"POST", b"PUT", 1)
    nested = b'{"file": {"project": "p", "endpoints": %b}}'
    for sent, words in [
        (post("/api/v1/apply", b"", bearer, length=1 << 40), "32 MiB"),
        (post("/api/v1/apply", nested % (b"[" * 100 + b"]" * 100), bearer), "20 levels"),
        (post("/api/v1/apply", nested % (b"[" * MIB), bearer), "nested"),
        (post("/api/v1/apply", nested % (b"[" + b"{}," * 10 * MIB + b"1]"), bearer), "2,000,000"),
        (secret, "64 KiB"),
        (post("/api/v1/dashboard/endpoints/m/call", {"body": "a" * (MIB + 1)}, bearer), "1048576"),
    ]:
        status, text = ask(server, "api", sent)
        assert (status in (400, 413), words in text) == (True, True), (sent[:200], text)
    assert_all_answer(server)


@pytest.mark.parametrize("port", ["gateway", "api", "notebook"])
def test_an_endless_head_is_refused_before_any_token_is_shown(server, port):
    for sent in ENDLESS_HEADS:
        status, text = ask(server, port, sent)
        assert (status, "64 KiB" in text) == (431, True)


def test_more_stalled_callers_than_the_server_has_files_keep_nobody_out(server):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, FILES + 1000)), hard))
    with ExitStack() as held:
        held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        waiting = held.enter_context(
            connect(server, "gateway", post(PREDICT, {"instances": [0], "parameters": {"gate": "crowd"}}))
        )
        server.reach("crowd")
        ways = [b"", b"GET / HTTP/1.1\r\nX: ", post(PREDICT, b"{", length=99)]
        stalled = [held.enter_context(connect(server, port, sent)) for port in server.ports for sent in ways]
        for at in range(FILES + 50):
            held.enter_context(connect(server, list(server.ports)[at % 3]))
        assert server.client.workload("m").state == "running"
        for connection in stalled:
            with suppress(OSError):
                while connection.recv(4096):
                    pass
        server.open("crowd")
        assert waiting.recv(12) == b"HTTP/1.1 200"
        assert_all_answer(server)


def test_stalled_uploads_leave_threads_for_other_work(server):
    header = tarfile.TarInfo("a")
    header.size = 9
    head = b"PUT /api/v1/snapshots/%064d?size=9 HTTP/1.1\r\nAuthorization: Bearer %b\r\nContent-Length: 9999\r\n\r\n"
    with ExitStack() as held:
        for at in range(2 * MOST_UPLOADS):
            held.enter_context(connect(server, "api", head % (at, server.token) + header.tobuf()))
        wait_for(lambda: len(list((server.home / "trees").glob(".*"))) == MOST_UPLOADS)
        assert server.client.disk()
        assert len(list((server.home / "trees").glob(".*"))) == MOST_UPLOADS  # it did not have to outwait them
