"""The client, against the real API: who may call, what is made and removed, watches, and the ways into a pod."""

import asyncio
import base64
import hashlib
import json
import os
import pty
import shutil
import signal
import socket
import subprocess
import sys
import termios
from contextlib import asynccontextmanager, closing
from urllib.parse import urlsplit

import psutil
import pytest
import trustme
import uvloop

from stoker.home import Storage
from stoker.pools.kubernetes.api import Api, ClusterError, Mirror, connection, credentials, kubeconfig, mirror
from stoker.pools.kubernetes.sites import OWNER, Sites
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from tests.harness import PATIENCE
from tests.kube.cluster import kubectl
from tests.kube.proxy import ApiProxy, admin_config, write_kubeconfig

pytestmark = pytest.mark.kube

# It gives what is in the file `next`, and counts its runs.
PLUGIN = f"""#!{sys.executable} -SI
import json, os, sys
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
assert asked["spec"]["cluster"]["server"] and not asked["spec"]["interactive"]
open(os.environ["FOLDER"] + "/runs", "a").write(".")
status = json.load(open(os.environ["FOLDER"] + "/next")) or sys.exit("your session has expired")
print(json.dumps({{"apiVersion": asked["apiVersion"], "kind": "ExecCredential", "status": status}}))
"""

# It prints numbers. Its port echoes, after a first line that may ask for something else.
SERVER = """
import hashlib, itertools, socketserver, sys, threading, time

class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        order, size = self.rfile.readline().split()
        if order == b"hash":
            self.wfile.write(hashlib.sha256(self.rfile.read(int(size))).digest())
        elif order == b"flood":
            while True:
                self.wfile.write(bytes(1 << 16))
        elif order == b"late":
            time.sleep(0.2)
            self.wfile.write(b"late")
        elif order == b"end":
            done.set()
        while order == b"echo" and (data := self.rfile.read1()):
            self.wfile.write(data)

class Server(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128
    def handle_error(self, *_): pass

done = threading.Event()
threading.Thread(target=Server(("", 8000), Handler).serve_forever, daemon=True).start()
for number in itertools.count():
    print(number, flush=True)
    if done.wait(0.01):
        break
sys.stdout.write(f"{number + 1} is the last")
"""


def pod(name, *command, image="busybox", **spec):
    container = {"name": "main", "image": f"registry.test:5000/{image}", "command": list(command or ["sleep", "999"])}
    spec = {"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0, **spec}
    return {"kind": "Pod", "metadata": {"name": name}, "spec": spec}


def unplaced(name):
    return pod(name, nodeSelector={"no": "such"})


def note(name, **data):
    return {"kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def pool_in(namespace, **keys):
    return KubernetesPoolSpec(kind="kubernetes", namespace=namespace.name, **keys)


def names(namespace, kind):
    return {each["metadata"]["name"] for each in namespace.find(kind)} - {"kube-root-ca.crt"}


def account(namespace, name, resources="pods", verbs="get,list,watch"):
    """Its token."""
    rule = {"apiGroups": [""], "resources": resources.split(","), "verbs": verbs.split(",")}
    rbac, named = {"apiVersion": "rbac.authorization.k8s.io/v1"}, {"metadata": {"name": name}}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
    binding = {"roleRef": role, "subjects": [{"kind": "ServiceAccount", "name": name}]}
    items = [
        {"apiVersion": "v1", "kind": "ServiceAccount", **named},
        {**rbac, "kind": "Role", **named, "rules": [rule]},
        {**rbac, "kind": "RoleBinding", **named, **binding},
    ]
    namespace.apply({"apiVersion": "v1", "kind": "List", "items": items})
    return namespace.kubectl("create", "token", name).strip()


def run(scenario):
    """Nothing may be left running, nor have failed unseen."""

    async def watched():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: unseen.append(context))
        await asyncio.wait_for(scenario(), PATIENCE)
        await until(lambda: len(asyncio.all_tasks()) == 1)

    unseen = []
    uvloop.run(watched())
    assert not unseen


async def until(condition):
    async with asyncio.timeout(PATIENCE / 2):
        while not (result := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return result


async def failure(call):
    with pytest.raises(ClusterError) as caught:
        await call
    return caught.value


async def refused(call):
    """Admission takes a moment to learn of a new rule."""
    async with asyncio.timeout(PATIENCE / 2):
        while True:
            try:
                await call()
            except ClusterError as error:
                return error
            await asyncio.sleep(0.05)


@pytest.fixture
def proxy(cluster):
    with closing(ApiProxy()) as proxy:
        yield proxy


@pytest.fixture
def server(cluster, tmp_path, monkeypatch):
    """Gives the Sites of one run of a server, with these kubeconfigs. The tests' kubectl keeps its own."""
    (wrapper := tmp_path / "bin" / "kubectl").parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nKUBECONFIG={os.environ["KUBECONFIG"]} exec {shutil.which("kubectl")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)
    monkeypatch.setattr(connection, "REPEAT_SECONDS", 0.3)

    @asynccontextmanager
    async def running(*kubeconfigs, home="home"):
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(kubeconfigs))
        sites = Sites(Storage(tmp_path / home))
        try:
            yield sites
        finally:
            await sites.close()

    return running


def test_each_way_of_logging_in(namespace, server, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "PAUSE_SECONDS", 0)
    token, file, admin = account(namespace, "reader"), tmp_path / "config", admin_config()
    (plugin := tmp_path / "plugin").write_text(PLUGIN)
    plugin.chmod(0o755)
    env = [{"name": "FOLDER", "value": str(tmp_path)}]
    section = {"apiVersion": "client.authentication.k8s.io/v1", "env": env, "provideClusterInfo": True}

    def give(**status):
        (tmp_path / "next").write_text(json.dumps(status))

    def runs():
        return len((tmp_path / "runs").read_text())

    async def opening(user=None, pool=None, **cluster):
        async with server(write_kubeconfig(file, user, **cluster)) as sites:
            return await sites.of(pool or pool_in(namespace))

    async def scenario():
        async with server(write_kubeconfig(file, {"exec": {**section, "command": "./plugin"}})) as sites:
            give(token=token, expirationTimestamp="2001-01-01T00:00:00Z")
            site = await sites.of(pool_in(namespace))
            give(token="revoked")
            error = await failure(site.find("Pod"))
            assert (error.status, error.cause) == (401, "credentials")
            give()
            assert "exited with 1: your session has expired. Log in" in str(await failure(site.find("Pod")))
            give(token=token)
            before = runs()
            await asyncio.gather(*(site.find("Pod") for _ in range(40)))
            assert runs() == before + 1

            assert "ClusterRole" in str(site.nodes.problem)
            assert not site.nodes.objects
            assert [await site.api.may(verb, "pods") for verb in ("list", "create")] == [True, False]
            assert not await site.api.may("get", "pods/portforward")
            error = await failure(site.create({"kind": "Job", "metadata": {"name": "a"}}))
            assert (error.status, error.is_passing) == (403, False)
            assert '{apiGroups: ["batch"], resources: [jobs], verbs: [create]}' in str(error)
            assert "resources: [pods/exec]" in str(await failure(site.api.run("a", "main", ["true"])))

        pair = {key: base64.b64decode(data).decode() for key, data in admin["users"][0]["user"].items()}
        give(clientCertificateData=pair["client-certificate-data"], clientKeyData=pair["client-key-data"])
        assert len((await opening({"exec": {**section, "command": str(plugin)}})).nodes.objects) >= 2
        error = await failure(opening({"exec": {**section, "command": "no-such-plugin", "installHint": "Ask Ann."}}))
        assert "no-such-plugin of context testbed can't be run" in str(error)
        assert str(error).endswith("Ask Ann.")

        async with server(write_kubeconfig(file, {"token": "expired"})) as sites:
            assert (await failure(sites.of(pool_in(namespace)))).status == 401
            api = Api(kubeconfig.find_access(None), namespace.name)
            write_kubeconfig(file, {**admin["users"][0]["user"], "as": "ann"})  # a new login
            assert "ann may not list pods" in str(await failure(api.find("Pod")))
            await api.close()

        await opening({"token": token}, proxy_url=f"http://127.0.0.1:{proxy.port}")
        assert proxy.connections
        stranger = base64.b64encode(trustme.CA().cert_pem.bytes()).decode()
        error = await failure(opening(certificate_authority_data=stranger))
        assert (error.cause, error.is_passing) == ("tls", False), error
        error = await failure(opening(pool=KubernetesPoolSpec(kind="kubernetes", namespace="no-such")))
        assert "`kubectl create namespace no-such`" in str(error)

        # As in a pod, whose token the kubelet replaces.
        monkeypatch.setattr(kubeconfig, "ACCOUNT", tmp_path)
        address = urlsplit((cluster := admin["clusters"][0]["cluster"])["server"])
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", address.hostname)
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(address.port))
        (tmp_path / "ca.crt").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
        (tmp_path / "namespace").write_text(namespace.name)
        (tmp_path / "token").write_text("expired")
        api = Api(access := kubeconfig.inside(), access.namespace)
        assert (await failure(api.find("Pod"))).status == 401
        (tmp_path / "token").write_text(f"{token}\n")
        assert (await api.find("Pod"), api.is_inside, api.namespace) == ([], True, namespace.name)
        await api.close()

    run(scenario)


def test_refusals_say_what_to_do(namespace, server, tmp_path):
    async def scenario():
        async with server(write_kubeconfig(tmp_path / "config")) as sites:
            site = await sites.of(pool_in(namespace))
            error = await failure(site.create(pod("a", serviceAccountName="nobody")))
            assert "kubectl create serviceaccount nobody" in str(error)
            assert (await failure(site.create(pod("Not a name")))).cause == "invalid"
            namespace.kubectl("create", "quota", "few", "--hard=pods=0")
            error = await refused(lambda: site.api.create(pod("a"), dry_run=True))
            assert (error.cause, error.is_passing) == ("quota", True)
            kubectl("label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce=restricted")
            while (error := await failure(site.create(pod("a")))).cause == "quota":
                pass
            assert ("run_as_user" in str(error), error.is_passing) == (True, False), error
        assert not names(namespace, "pods")

    run(scenario)


def test_throttling_is_waited_out(namespace, server, tmp_path):
    """A priority level of this account's own has one seat, and refuses whatever finds that taken."""
    token = account(namespace, "hasty", "pods,configmaps", "get,list,watch,create")
    flow = {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "metadata": {"name": namespace.name}}
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    subject = {"kind": "ServiceAccount", "serviceAccount": {"name": "hasty", "namespace": namespace.name}}
    creations = {"verbs": ["create"], "apiGroups": [""], "resources": ["configmaps"], "namespaces": [namespace.name]}
    schema = {
        "matchingPrecedence": 500,
        "priorityLevelConfiguration": {"name": namespace.name},
        "rules": [{"subjects": [subject], "resourceRules": [creations]}],
    }
    level = {**flow, "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": limited}}
    namespace.apply(
        {"apiVersion": "v1", "kind": "List", "items": [level, {**flow, "kind": "FlowSchema", "spec": schema}]}
    )

    async def scenario():
        async with server(write_kubeconfig(tmp_path / "config", {"token": token})) as sites:
            site, made = await sites.of(pool_in(namespace)), []
            before = site.api.connection.requests
            while site.api.connection.requests - before == len(made):
                made += await asyncio.gather(*(site.create(note(site.new_name("n"))) for _ in range(4)))
            assert names(namespace, "configmaps") == {each["metadata"]["name"] for each in made}
            assert site.api.connection.requests - before <= len(made) + 6

    try:
        run(scenario)
    finally:
        kubectl("delete", "flowschema,prioritylevelconfiguration", namespace.name)


def test_what_is_made_is_never_doubled_or_forgotten(namespace, server, proxy, tmp_path):
    config, pool = proxy.kubeconfig(tmp_path / "config"), pool_in(namespace)
    elsewhere = write_kubeconfig(tmp_path / "elsewhere", context="other", server=f"https://localhost:{proxy.port}")
    records, problems = tmp_path / "home" / "clusters", []

    async def scenario():
        async with server(config, home="other") as sites:
            await (await sites.of(pool)).create(note("theirs"))
        async with server(config) as sites:
            site, again = await asyncio.gather(sites.of(pool), sites.of(pool_in(namespace, context="testbed")))
            assert site is again is sites.open_for(pool)
            assert not list(records.glob("site-*"))
            await site.create(note("kept", a="1"))
            assert (await site.ensure(note("kept", b="2")))["data"] == {"b": "2"}
            assert (await failure(site.create(note("kept")))).cause == "exists"
            assert "not made by this server" in str(await failure(site.ensure(note("theirs"))))
            await site.removed("ConfigMap", "theirs")
            job = {"kind": "Job", "metadata": {"name": "job"}, "spec": {"template": {"spec": unplaced("")["spec"]}}}
            await site.create(job)
            [name] = await until(lambda: list(site.pods.objects))
            await site.removed("Job", "job")
            await site.pods.until(name, lambda found: found is None)

            async def unanswered(name):
                await site.find("Pod")  # so that a connection is open
                proxy.lose_answers()
                creating = asyncio.create_task(site.create(note(name)))
                await asyncio.wait([creating], timeout=0.05)  # it is sent before kubectl holds up the loop
                await until(lambda: creating.done() or name in names(namespace, "configmaps"))
                if name in names(namespace, "configmaps"):
                    return creating
                await failure(creating)  # that connection had broken, and no new one gets through its handshake
                proxy.restore()
                return await unanswered(name)

            assert (await failure(await unanswered("retried"))).is_passing
            proxy.restore()
            assert (await site.create(note("retried")))["metadata"]["labels"] == {OWNER: site.owner}
            (await unanswered("cancelled")).cancel()
            proxy.restore()
            await until(lambda: "cancelled" not in names(namespace, "configmaps"))
            await failure(await unanswered("lost"))
            proxy.cut()
            site.remove("ConfigMap", "retried")
        assert names(namespace, "configmaps") == {"kept", "theirs", "retried", "lost"}

        async with server(elsewhere, config) as sites:  # whose current context is another
            assert await sites.used_before(problems.append) == []
            assert "the connection is refused" in problems[0]
            sites.each_used_before((opened := asyncio.Future()).set_result, problems.append)
            proxy.restore()
            assert await opened is await sites.of(pool)
            assert ((await opened).key, (await opened).owner) == (site.key, site.owner)
            await until(lambda: names(namespace, "configmaps") == {"kept", "theirs"})
            await sites.forget(await opened)
        async with server(config) as sites:
            [site] = await sites.used_before(problems.append)
            site.remove("ConfigMap", "kept")
            await sites.forget(site)
        assert (names(namespace, "configmaps"), list(records.glob("site-*"))) == ({"theirs"}, [])

    run(scenario)


def test_a_mirror_catches_up_after_anything(namespace, server, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "WATCH_SECONDS", 1)
    monkeypatch.setattr(mirror, "LATE_SECONDS", 1)
    monkeypatch.setattr(mirror, "PAGE", 2)

    async def scenario():
        async with server(proxy.kubeconfig(tmp_path / "config")) as sites:
            site, seen = await sites.of(pool_in(namespace)), []
            pods = site.pods
            assert not any("images" in node["status"] for node in site.nodes.objects.values())
            for name in "abcde":
                await site.create(unplaced(name))
                assert "managedFields" not in pods.objects[name]["metadata"]

            def on_change(changed):
                if changed["metadata"]["name"] not in pods.objects:
                    seen.append(changed["metadata"]["name"])

            with pods.listening(on_change):
                proxy.cut()
                namespace.kubectl("delete", "pod", "a", "--wait=false")
                assert (await until(lambda: pods.problem)).cause == "unreachable"
                assert "a" in pods.objects
                proxy.restore()
                await pods.until("a", lambda found: found is None)
                assert (set(pods.objects), pods.problem) == (set("bcde"), None)

                await asyncio.gather(*(site.find("Pod") for _ in range(16)))  # idle connections, which die too
                proxy.silence()
                namespace.kubectl("delete", "pod", "b", "--wait=false")
                await pods.until("b", lambda found: found is None)
            assert seen == ["a", "b"]

            # Versions expire after minutes, so this one is made to start from one that has.
            notes, listing = Mirror(site.api.connection, "ConfigMap"), mirror.list_all

            async def stale(*arguments):
                if arguments[1].name != "ConfigMap":
                    return await listing(*arguments)
                monkeypatch.setattr(mirror, "list_all", listing)
                return [], "1"

            monkeypatch.setattr(mirror, "list_all", stale)
            await notes.ready()
            await notes.until("kube-root-ca.crt", bool)
            assert notes.problem is None
            await notes.close()

    run(scenario)


def test_ways_into_a_pod(namespace, server, proxy, tmp_path):
    async def connect(tunnel, first_line):
        reader, writer = await asyncio.open_connection("127.0.0.1", tunnel.port)
        writer.write(first_line)
        return reader, writer

    async def echo(tunnel, data=b"hello"):
        reader, writer = await connect(tunnel, b"echo 0\n" + data)
        with closing(writer):
            assert await reader.readexactly(len(data)) == data

    async def breaks(call):
        with pytest.raises(ConnectionError):
            await call

    def is_listening(tunnel):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", tunnel.port)) == 0

    async def carry_all_sorts(tunnel):
        stuck = await connect(tunnel, b"flood 0\n")  # and never read
        await asyncio.gather(*(echo(tunnel, os.urandom(1000)) for _ in range(20)), echo(tunnel, os.urandom(1 << 20)))
        body = os.urandom(1 << 20) * 16
        reader, writer = await connect(tunnel, b"hash %d\n%b" % (len(body), body))
        assert await reader.readexactly(32) == hashlib.sha256(body).digest()
        writer.close()
        reader, writer = await connect(tunnel, b"late 0\n")
        writer.write_eof()
        assert await reader.read() == b"late"
        writer.close()
        assert psutil.Process().memory_info().rss < memory + (200 << 20)
        stuck[1].transport.abort()

    def enter(api, *command, has_terminal=False, **options):
        launch = api.entering("web", "main", command, has_terminal)
        return subprocess.Popen(launch.arguments, env=launch.env, **options)

    def use_pipes(api):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with enter(api, "sh", "-c", 'cat; echo "$0" >&2; exit 7', "a b&c", **pipes) as process:
            assert process.communicate(data := os.urandom(1 << 20)) == (data, b"a b&c\n")
        assert process.returncode == 7

    def use_a_terminal(api):
        def wait_for_size(rows, columns):
            termios.tcsetwinsize(near, (rows, columns))
            process.send_signal(signal.SIGWINCH)
            shown = b""
            while b"%d %d" % (rows, columns) not in shown:
                shown += os.read(near, 1000)

        near, far = pty.openpty()
        script = "trap 'exit 5' INT; while :; do stty size; sleep 0.1; done"
        with enter(api, "sh", "-c", script, has_terminal=True, stdin=far, stdout=far, stderr=far) as process:
            wait_for_size(30, 100)
            wait_for_size(40, 90)
            os.write(near, b"\x03")
        assert process.returncode == 5
        os.close(near)
        os.close(far)

    async def scenario():
        async with server(proxy.kubeconfig(tmp_path / "config")) as sites:
            site = await sites.of(pool_in(namespace))
            api, lines = site.api, []
            made = await site.create(pod("web", "python3", "-c", SERVER, image="python"))

            async def read_logs():
                async for line in api.logs("web", "main"):
                    lines.append(line)

            reading = asyncio.create_task(read_logs())
            tunnel, to_nothing = await api.tunnel(made, 8000), await api.tunnel(made, 1)
            await until(lambda: lines)
            await site.pods.until("web", lambda found: found["status"].get("podIP"))
            await carry_all_sorts(tunnel)
            before = api.connection.requests
            for _ in range(30):
                await echo(tunnel)
            assert api.connection.requests <= before + 2  # a watch may be renewed meanwhile
            for _ in range(3):
                await breaks(echo(to_nothing))
            assert to_nothing.problem is None

            api.is_inside = True
            direct = await api.tunnel(site.pods.objects["web"], 8000)
            await carry_all_sorts(direct)

            assert await api.run("web", "main", ["sh", "-c", "echo out; echo err >&2; exit 3"]) == (3, b"out\n")
            assert "no-such" in str(await failure(api.run("web", "main", ["no-such"])))
            assert (await failure(api.run("nothing", "main", ["true"]))).cause == "missing"
            await asyncio.gather(asyncio.to_thread(use_pipes, api), asyncio.to_thread(use_a_terminal, api))

            reader, writer = await connect(tunnel, b"echo 0\nx")
            await reader.readexactly(1)
            proxy.cut()
            await breaks(reader.read())
            await until(lambda: not is_listening(tunnel))
            assert tunnel.problem.cause == "unreachable"
            proxy.restore()
            await until(lambda: tunnel.problem is None)
            proxy.silence()  # the spare forward is dead, and doesn't know
            await echo(tunnel)
            proxy.cut()
            proxy.restore()
            await until(lambda: is_listening(tunnel))

            _, writer = await connect(tunnel, b"end 0\n")
            await reading
            writer.close()
            assert [text for _, text in lines] == [*map(str, range(len(lines) - 1)), f"{len(lines) - 1} is the last"]
            assert [line async for line in api.logs("web", "main", lines[-4][0])] == lines[-3:]

            await site.removed("Pod", "web")
            await site.pods.until("web", lambda found: found is None)
            assert not is_listening(direct)
            assert [line async for line in api.logs("web", "main")] == []

    memory = psutil.Process().memory_info().rss
    run(scenario)
