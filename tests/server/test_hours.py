"""Hours, commands and expiry, on a server whose wall clock the test sets."""

import sys
from datetime import datetime
from pathlib import Path

import pytest

from tests.harness import wait_for

OFFICE = {"schedule": "mon–fri 9am-5:30pm Europe/Berlin"}  # noqa: RUF001


@pytest.fixture
def timed(stack):
    def set_clock(text):
        (stack.folder / "next").write_text(str(datetime.fromisoformat(text).timestamp()))
        (stack.folder / "next").rename(stack.folder / "clock")

    def start_at(text):
        set_clock(text)
        program = [sys.executable, "-P", Path(__file__).with_name("on_a_set_clock.py")]
        return stack.start(program=program, env={"CLOCK": str(stack.folder / "clock")})

    stack.set_clock, stack.start_at = set_clock, start_at
    return stack


def test_it_is_running_when_the_window_opens_drained_when_it_closes_and_closed_in_between(timed, threads):
    timed.start_at("2027-03-27T12:00+01:00")  # a Saturday, and the clocks change that night
    assert "closed until 2027-03-29T09:00:00+02:00" in timed.apply(a=OFFICE)
    refused = timed.post("a")
    assert (refused.status_code, refused.headers["retry-after"]) == (503, str(44 * 3600))
    assert refused.json().items() >= {"code": "closed", "opens_at": "2027-03-29T09:00:00+02:00"}.items()
    assert timed.client.workload("a").replicas == 0

    timed.set_clock("2027-03-29T08:59:56+02:00")
    ahead = timed.until("a", lambda workload: workload.replicas == 1)
    assert (ahead.state, timed.post("a").status_code) == ("closed", 503)
    timed.set_clock("2027-03-29T09:00+02:00")
    assert timed.until_state("a", "running").pids["replica"] == ahead.pids["replica"]

    in_flight = threads.submit(timed.predict, "a", gate="answer")
    timed.reach("answer")
    held = threads.submit(timed.predict, "a")
    wait_for(lambda: 'stoker_open_requests{endpoint="a"} 2' in timed.http.get(f"{timed.gateway}/metrics").text)
    timed.set_clock("2027-03-29T17:30+02:00")
    timed.until("a", lambda workload: workload.state == "closed")
    assert timed.post("a").status_code == 503
    timed.open("answer")
    assert (in_flight.result(), held.result()) == (1, 1)
    timed.until("a", lambda workload: workload.is_settled and workload.replicas == 0)

    timed.kill()
    assert timed.start_at("2027-03-30T13:00+02:00").until_state("a", "running").replicas == 1


def test_on_demand_sleeps_at_the_close_and_wakes_for_a_request(timed):
    timed.start_at("2027-01-04T17:00+01:00").apply(a={**OFFICE, "off_hours": "on_demand"})
    timed.set_clock("2027-01-04T17:30+01:00")
    timed.until_state("a", "sleeping")
    assert timed.predict("a") == 1


@pytest.mark.slow
def test_start_and_stop_last_until_the_next_boundary_or_as_long_as_they_say(timed):
    timed.start_at("2027-01-04T12:00+01:00").apply(a=OFFICE, always={})
    assert "stopped until 2027-01-05T09:00:00+01:00" in timed.run("stop", "a")
    timed.run("stop", "always")
    timed.kill()
    timed.start_at("2027-01-04T17:29+01:00")
    assert [timed.post(name).json()["code"] for name in ("a", "always")] == ["stopped", "stopped"]
    timed.set_clock("2027-01-04T17:30+01:00")
    timed.until_state("a", "closed")

    timed.run("start", "a", "--for", "2h")
    assert timed.predict("a") == 1
    assert "a: started by hand until 2027-01-04T19:30:00+01:00" in timed.run("ls")
    timed.set_clock("2027-01-04T19:30+01:00")
    timed.until_state("a", "closed")
    timed.run("start", "a")
    timed.set_clock("2027-01-05T17:29+01:00")
    assert timed.predict("a") == 1
    timed.set_clock("2027-01-05T17:30+01:00")
    timed.until_state("a", "closed")

    timed.write_model(answer="2")
    assert "always: revision 2 is stored, but has not started" in timed.apply()
    timed.run("start", "always")
    assert timed.predict("always") == 2


@pytest.mark.slow
def test_a_preview_expires_counting_from_its_last_change_even_while_the_server_is_down(timed):
    timed.start_at("2027-01-01T00:00Z").apply(a={"expires": "2d"}, b={"expires": "2d"}, c={})
    timed.set_clock("2027-01-02T00:00Z")
    timed.apply(a={"expires": "2d"}, b={"expires": "2d", "priority": 1}, c={})
    timed.apply(c={"expires": "1h", "model": "model.py:Missing"}, code=1)
    timed.set_clock("2027-01-03T00:00Z")
    wait_for(lambda: timed.states().keys() == {"b", "c"})
    timed.kill()
    timed.start_at("2027-01-04T00:00Z")
    wait_for(lambda: timed.states().keys() == {"c"})
    wait_for(lambda: "expired" in timed.run("events", "b"))
