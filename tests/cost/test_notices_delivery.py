"""Posting to receivers on loopback. On virtual time: retries, storms, and machines that misbehave."""

import asyncio
import os
import socket
import ssl
from contextlib import closing, suppress
from email.utils import formatdate
from types import SimpleNamespace

import pytest
import trustme

from stoker.control.access.secrets import Secrets
from stoker.control.notices import courier, lookout, posting
from stoker.control.notices.notices import Notices
from stoker.core.notices.answers import Outcome, outcome_of
from stoker.core.notices.concerns import review
from stoker.core.notices.outbox import Notice
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.interface import StartFailed
from stoker.pools.machines.reporting import of_rented
from stoker.spec.notify import NoticeKind, Webhook
from stoker.spec.project import parse_server_key
from stoker.store.runs import RunRecord
from stoker.store.store import Store
from tests.clouds.make_believe import World, in_virtual_time, now
from tests.cost.receiver import Receiver
from tests.harness import PATIENCE

PATH = "/hooks/secret_key"


@pytest.fixture(autouse=True)
def alone(monkeypatch):
    monkeypatch.setattr(posting, "PATIENCE", PATIENCE)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


def post(url):
    outcome = asyncio.run(posting.post(url, {"text": "h\u00e9llo"}))
    assert "secret_key" not in str(outcome)
    return outcome


def test_it_posts_json_with_the_login_that_the_url_has(receiver):
    receiver.answers[f"{PATH}?wait=true"] = (204, {}, b"")
    assert post(f"{receiver.url.replace('//', '//me:p%40ss@')}{PATH}?wait=true") == Outcome(204)
    [(_, headers, body, _)] = receiver.posts
    assert (headers["Content-Type"], headers["Authorization"]) == ("application/json", "Basic bWU6cEBzcw==")
    assert body == {"text": "h\u00e9llo"}


@pytest.mark.parametrize(
    ("answer", "words", "is_final"),
    [
        ((410, {}, b"channel_is_archived"), "410 (channel_is_archived): its URL is wrong or revoked", True),
        ((404, {}, f"Cannot POST {PATH}".encode()), "404: its URL", True),
        ((404, {}, b"secret_key"), "404: its URL", True),
        ((400, {}, b"x" * (8 << 20)), "has to end in /slack", True),
        ((307, {"Location": "/elsewhere"}, b""), "a redirect, which is not followed", True),
        ((503, {}, b""), "503", False),
        ("hang up", "It hung up", False),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_refusal_has_its_cause_and_nothing_of_the_url(receiver, answer, words, is_final):
    receiver.answers[PATH] = answer
    outcome = post(receiver.url + PATH)
    assert words in outcome.problem
    assert (outcome.is_final, len(receiver.posts)) == (is_final, 1)


def test_retry_after_is_read_as_seconds_or_as_a_date(receiver):
    receiver.answers[PATH] = (429, {"Retry-After": "30"}, b"rate_limited")
    assert post(receiver.url + PATH).retry_after == 30
    written = [formatdate(1_800_000_090, usegmt=True), "0.5", "soon", "-1", None]
    assert [outcome_of("", 429, b"", each, 1_800_000_000).retry_after for each in written] == [90, 0.5, *[None] * 3]


def test_a_port_that_refuses_is_named_as_the_cause():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert "connection refused" in post(f"http://127.0.0.1:{unheard.getsockname()[1]}{PATH}").problem


def test_an_answer_that_trickles_is_cut_off(receiver, monkeypatch):
    receiver.answers[PATH] = "trickle"
    monkeypatch.setattr(posting, "PATIENCE", 0.1)
    while not receiver.posts:  # under load, the time may be up before it has been sent
        assert "did not answer within 0.1 s" in post(receiver.url + PATH).problem
    assert receiver.was_cut_off.wait(PATIENCE)


def test_certificates_are_checked_also_through_a_proxy(receiver, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "chat.invalid").configure_cert(tls)
    for name, each in (("ours", authority), ("other", trustme.CA())):
        each.cert_pem.write_to_path(tmp_path / name)
    monkeypatch.setenv("HTTPS_PROXY", receiver.url)
    with closing(Receiver(tls)) as secure:
        receiver.tunnels = dict.fromkeys(["chat.invalid:443", "other.invalid:443"], secure.server_port)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "other"))
        assert "start the server with SSL_CERT_FILE" in post(secure.url + PATH).problem
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ours"))
        assert post(secure.url + PATH) == post(f"https://chat.invalid{PATH}") == Outcome(200)
        assert "it is for another name" in post(f"https://other.invalid{PATH}").problem
        assert "the proxy in HTTPS_PROXY" in post(f"https://barred.invalid{PATH}").problem
        assert len(secure.posts) == 2


def deliver(monkeypatch, story, answer=lambda: Outcome(200)):
    """Gives the time and the text of each try, and the events."""
    tries, events = [], []

    async def answering(url, body):
        tries.append((round(asyncio.get_running_loop().time()), body["text"]))
        return answer()

    async def run():
        journal = SimpleNamespace(event=lambda _, text, is_warning: events.append(text))
        own = courier.Courier("webhook 1", Webhook("http://127.0.0.1/"), journal, lambda: None)
        delivering = asyncio.create_task(own.run("server"))
        await story(lambda text, kind=NoticeKind.FAILURE: own.take(Notice(kind, text, 0, "", kind == "budget")))
        await asyncio.sleep(86_400)
        assert not own.outbox
        delivering.cancel()

    monkeypatch.setattr(courier, "post", answering)
    in_virtual_time(run())
    return tries, events


def test_a_storm_is_a_few_messages_and_holds_up_no_budget(monkeypatch):
    async def storm(send):
        for number in range(1000):
            send("spent", NoticeKind.BUDGET) if number == 500 else send("failed")
            await asyncio.sleep(0.6)
        await asyncio.sleep(5000)
        send("later")

    tries, _ = deliver(monkeypatch, storm)
    assert len(tries) <= 8
    assert sum(int(text.split(": ")[1].split()[0]) for _, text in tries) == 1001
    assert [at for at, text in tries if "spent" in text or "later" in text] == [301, 5601]


async def one_notice(send):
    send("failed")


def test_it_backs_off_and_waits_as_long_as_it_is_asked(monkeypatch):
    down, busy = Outcome(503, "It is down."), Outcome(429, "It is busy.", retry_after=100)
    tries, events = deliver(monkeypatch, one_notice, iter([down, down, busy, Outcome(200)]).__next__)
    assert [at for at, _ in tries] == [1, 7, 18, 119]
    assert [event.split(". ")[-2:][0] for event in events] == ["It is down", "It is busy", "webhook 1 works again"]


@pytest.mark.parametrize(("is_final", "count"), [(True, 1), (False, 30)])
def test_it_gives_up_and_says_so(monkeypatch, is_final, count):
    tries, events = deliver(monkeypatch, one_notice, lambda: Outcome(None, "No.", is_final))
    assert len(tries) == count
    assert len(events) <= 2
    assert events[-1].startswith("webhook 1 failed, so it will not get 1 notice. No.")


def test_a_failing_cron_is_told_once_across_restarts():
    async def serve(store, notify, *states):
        """Gives what waits in the outbox when this server stops."""
        control = SimpleNamespace(
            store=store,
            journal=None,
            secrets=Secrets(store),
            registry=SimpleNamespace(on_settings=[], server_specs={}, endpoints={}, definitions={"nightly": None}),
            runs=SimpleNamespace(on_ended=[]),
            meter=SimpleNamespace(on_entries=[]),
            notebooks=SimpleNamespace(by_name={}),
            pool=SimpleNamespace(machines=lambda: None),
        )
        await (notices := Notices(control)).load()
        control.registry.server_specs["notify"] = notify and parse_server_key("notify", notify)
        control.registry.on_settings[0]()
        for state in states:
            control.runs.on_ended[0](RunRecord(7, "nightly", "job", "shop", "ci", {}, 0, due_at=1, state=state))
            notices.look(0)
        notices.stop_looking()
        notices.close()
        return [notice.text[:24] for each in notices.couriers.values() for notice in each.outbox.notices]

    async def story(store):
        assert await serve(store, None, "failed") == []
        told = ["The job nightly#7 of ci "]
        assert await serve(store, "CHAT", "succeeded", "failed", "failed") == told
        assert await serve(store, "CHAT") == await serve(store, "CHAT", "cancelled", "failed") == told
        assert await serve(store, "CHAT", "succeeded", "succeeded") == [*told, "nightly works again: nig"]

    with closing(Store(None)) as store:
        asyncio.run(story(store))


def test_a_machine_that_cannot_be_started_or_stopped_is_told_and_an_ordinary_day_is_not():
    async def story():
        world, known = World(), {}
        machine = world.start_server()
        machines = SimpleNamespace(report=lambda: [of_rented(machine)], rented={"burst": machine})
        control = SimpleNamespace(
            registry=SimpleNamespace(endpoints={}),
            notebooks=SimpleNamespace(by_name={}),
            pool=SimpleNamespace(machines=lambda: machines),
        )

        async def use():
            with suppress(StartFailed):
                (await world.use())[0].release()

        async def use_until_out_of_reach():
            await use()
            await asyncio.sleep(9 * 60)  # so its lease is fresh when it is due to stop
            world.is_reachable = False

        async def notices_of(minutes, *work):
            nonlocal known
            working, found = asyncio.gather(*work), []
            for _ in range(2 * minutes):
                await asyncio.sleep(30)
                known, notices = review(known, lookout.read_all(control, known, now()), now())
                found += [(notice.is_urgent, notice.text) for notice in notices]
            await working
            return found

        assert await notices_of(20, use()) == []
        assert world.powers == ["stopped"]

        world.refusals = dict.fromkeys(["start", "create"], CloudError(Fault.REFUSED, "The quota is 0."))
        [(_, text)] = await notices_of(10, use())
        assert text.startswith("The machine of pool burst can't be started. The quota is 0. `stoker machines`")

        world.refusals = {"stop": CloudError(Fault.REFUSED, "Stopping is not allowed.")}
        assert await notices_of(18, use()) == [(False, "The machine of pool burst works again.")]
        assert (world.powers, world.endings[-1]) == (["stopped"], "lease")

        [(is_urgent, text)] = await notices_of(18, use_until_out_of_reach())
        assert is_urgent
        assert "can't be stopped, and may still be billed. Stopping is not allowed." in text
        assert text.endswith(f"console: {world.alive[0].token} in a.")

        world.refusals = {}
        assert await notices_of(15) == [(True, "The machine of pool burst has now stopped.")]

    in_virtual_time(story())
