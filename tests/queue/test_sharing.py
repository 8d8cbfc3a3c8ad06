"""Jobs and notebooks beside endpoints."""

import math

import pytest

from tests.queue.world import GRACE, HOUR, LEAD, MINUTE, MONDAY, on_cards

DAY = 24 * HOUR


@on_cards(1)
async def test_an_endpoint_waits_for_a_job_and_gets_the_card_before_the_next(world):
    jobs = [world.job(f"j{number}", timeout=HOUR) for number in range(3)]
    await world.at(1)
    chat = world.endpoint("chat").call(DAY)
    await world.at(2)
    assert chat.waiting.is_blocked
    assert "24.0 GiB held by j0 (until Mon 04 Jan 01:00 UTC at the latest)" in chat.waiting.reason
    await world.at(4 * HOUR)
    assert [name for _, name in chat.evictions] == ["j1", "j2"]
    assert jobs[1].starts == [pytest.approx(HOUR + 11, abs=0.2)]  # its start, and a turn of ten times that
    assert not any(job.evictions for job in jobs)


@on_cards(1)
async def test_a_stream_of_small_jobs_does_not_starve_a_large_endpoint(world):
    for number in range(60):
        world.job(f"j{number}", 6, timeout=100 + number % 7)
    await world.at(1)
    chat = world.endpoint("chat", 20).call()
    await world.at(200)
    assert chat.waits == [pytest.approx(102)]


@on_cards(1)
async def test_endpoints_that_take_turns_do_not_starve_a_job(world):
    endpoints = [world.endpoint(name).call(HOUR) for name in "abc"]
    await world.at(5)
    job = world.job("job", takes=9)
    await world.at(MINUTE)
    assert len(job.starts) == 1
    assert all(each.waits for each in endpoints)


@on_cards(2)
async def test_a_job_takes_an_idle_endpoints_card_before_a_busy_ones(world):
    busy, idle = world.endpoint("busy").call(HOUR), world.endpoint("idle").call()
    await world.at(MINUTE)
    job = world.job("job")
    await world.at(HOUR)
    assert (job.starts, busy.evictions, idle.evictions) == ([MINUTE], [], [(MINUTE, "job")])


@pytest.mark.parametrize(
    ("size", "limit", "start"),
    [
        (-1, 7 * HOUR, 0),
        (-1, 8 * HOUR - LEAD - GRACE, 0),
        (-1, 8 * HOUR - LEAD - GRACE + 1, 18 * HOUR),
        (-1, 20 * HOUR, 4 * DAY + 18 * HOUR),
        (-1, 62 * HOUR, None),
        (-1, None, None),
        (12, None, 0),  # the two windows don't overlap
        (13, 12 * HOUR, 0),
        (13, 15 * HOUR, 18 * HOUR),
        (17, 12 * HOUR, 18 * HOUR),
    ],
)
@on_cards(1)
async def test_a_job_borrows_guaranteed_room_only_if_its_timeout_ends_first(world, size, limit, start):
    endpoints = [world.guarantee("am", "Mon-Fri 08:00-12:00", 8), world.guarantee("pm", "Mon-Fri 13:00-18:00", 12)]
    job = world.job("job", size, timeout=limit)
    await world.at(7.5 * DAY)
    assert (job.starts, job.ticket.is_blocked) == ([] if start is None else [pytest.approx(start)], start is None)
    assert not job.evictions
    assert max(wait for each in endpoints for wait in each.waits) == 0


@on_cards(1)
async def test_borrowed_shares_add_up(world):
    world.guarantee("day", "08:00-18:00", 12)
    first, second = world.job("first", 8), world.job("second", 8)
    await world.at(1)
    assert (first.starts, second.starts, second.ticket.is_blocked) == ([0], [], False)
    assert second.ticket.waiting_for == (
        "8.0 GiB of a card: held by first (no timeout); guaranteed to day from Mon 04 Jan 07:59 UTC, "
        "and it might not have ended by then"
    )
    brief = world.job("brief", 8, timeout=HOUR)
    await world.at(2)
    assert brief.starts == [1]


@on_cards(1)
async def test_one_that_can_never_borrow_is_told_the_fix_and_holds_up_nobody(world):
    world.guarantee("day", "08:00-18:00")
    endless, lab = world.job("endless"), world.notebook("lab")
    await world.at(1)
    twin, short, after = world.job("twin"), world.job("short", timeout=HOUR), world.job("after", timeout=HOUR)
    await world.at(2)
    assert endless.ticket.waiting_for == (
        "a whole card: that room is guaranteed to day, and is free for at most 13h59m at a time. "
        "Set a `timeout` under 13h59m, or `preemptible: true`"
    )
    assert "`expires`" in lab.ticket.waiting_for
    assert (endless.news, twin.news, twin.ticket.is_blocked, short.starts) == (1, 1, True, [1])
    assert "ahead" not in after.ticket.waiting_for
    world.queue.stakes.set("day", None)
    await world.at(3)
    assert (endless.news, endless.ticket.is_blocked) == (2, False)


@pytest.mark.parametrize(
    ("terms", "limit", "starts"),
    [
        ({}, MINUTE, []),
        ({"stopped_until": MONDAY + HOUR}, 50 * MINUTE, [0]),
        ({"stopped_until": MONDAY + HOUR}, HOUR, []),
        ({"stopped_until": math.inf}, None, [0]),
    ],
)
@on_cards(1)
async def test_room_that_is_always_guaranteed_is_free_only_while_its_endpoint_is_stopped(world, terms, limit, starts):
    world.guarantee("always", None, **terms)
    job = world.job("job", timeout=limit)
    await world.at(2 * HOUR)
    assert job.starts == starts
    assert starts or "guaranteed to always all the time" in job.ticket.waiting_for


@on_cards(1)
async def test_a_job_is_told_to_stop_the_endpoint_that_is_always_in_its_way(world):
    world.guarantee("brief", "03:00-03:01", size=2)
    world.guarantee("steady", None, size=2)
    job = world.job("job")
    await world.at(MINUTE)
    assert job.ticket.waiting_for.endswith("free it with `stoker stop steady`")


@on_cards(1)
async def test_a_preemptible_job_has_gone_when_the_endpoint_starts_and_comes_back_at_night(world):
    day = world.guarantee("day", "08:00-18:00")
    job = world.job("job", is_preemptible=True)
    await world.at(9 * HOUR)
    assert job.ticket.waiting_for == "a whole card: guaranteed to day until Mon 04 Jan 18:00 UTC"
    await world.at(DAY)
    assert job.evictions == [(pytest.approx(8 * HOUR - LEAD - GRACE), "day")]
    assert (job.starts, day.waits) == ([0, pytest.approx(18 * HOUR)], [pytest.approx(0, abs=0.01)])


@on_cards(1)
async def test_only_as_many_are_preempted_as_an_opening_needs(world):
    world.guarantee("day", "08:00-18:00", 8)
    jobs = [world.job(f"j{points}", 8, is_preemptible=True, priority=points) for points in (1, 0, 2)]
    await world.at(9 * HOUR)
    assert [len(job.evictions) for job in jobs] == [0, 1, 0]


@on_cards(1)
async def test_preemptible_jobs_and_an_endpoint_do_not_thrash(world):
    jobs = [world.job("first", is_preemptible=True)]
    await world.at(1)
    jobs.append(world.job("second", is_preemptible=True))
    chat = world.endpoint("chat")
    for _ in range(20):
        chat.call(1)
        await world.at(world.now + 45)
    assert (jobs[0].evictions, chat.waits, chat.evictions) == ([(1, "chat")], [GRACE], [])
    assert jobs[0].ticket.waiting_for == "a whole card: in use by chat"
    await world.at(HOUR)
    assert [job.starts for job in jobs] == [[0, pytest.approx(1 + 19 * 45 + 1 + MINUTE)], []]


@on_cards(1)
async def test_a_preemptible_job_never_drains_a_busy_endpoint_nor_holds_up_one_that_may(world):
    world.endpoint("chat").call(DAY)
    await world.at(1)
    meek = world.job("meek", is_preemptible=True)
    await world.at(2 * MINUTE)
    firm = world.job("firm", takes=1)
    await world.at(3 * MINUTE)
    assert (meek.starts, firm.starts) == ([], [2 * MINUTE])


@on_cards(2)
async def test_nothing_is_preempted_if_an_idle_endpoint_will_do_or_if_it_would_not_help(world):
    meek, idle = world.job("meek", is_preemptible=True), world.endpoint("idle").call()
    await world.at(MINUTE)
    world.job("urgent", priority=5)
    await world.at(2 * MINUTE)
    world.job("pair", -2, priority=5)
    world.job("equal")
    await world.at(HOUR)
    assert (idle.evictions, meek.evictions) == ([(MINUTE, "urgent")], [])


@on_cards(1)
async def test_the_job_that_preempts_gets_the_card_even_from_one_that_has_waited_longer(world):
    old = world.job("old", is_preemptible=True)
    await world.at(5 * HOUR)
    urgent = [world.job(f"urgent {number}", priority=1, takes=9) for number in range(2)]
    await world.at(6 * HOUR)
    assert [job.starts[0] - 5 * HOUR for job in urgent] == [GRACE, GRACE + 9]
    assert (old.starts, len(old.evictions)) == ([0, 5 * HOUR + GRACE + 18], 1)


@on_cards(2)
async def test_a_notebook_preempts_a_whole_gang_and_gives_way_itself_only_when_idle(world):
    gang = world.job("gang", -1, -1, is_preemptible=True, priority=100)
    await world.at(1)
    lab = world.notebook("lab", -2)
    await world.at(MINUTE)
    chat = world.endpoint("chat").call()
    await world.at(HOUR)
    lab.set_idle()
    await world.at(HOUR + MINUTE)
    lab.set_idle(False)
    await world.at(2 * HOUR)
    lab.set_idle()
    await world.at(3 * HOUR)
    assert (gang.evictions, lab.evictions) == ([(1, "lab")], [(pytest.approx(2 * HOUR + 5 * MINUTE), "chat")])
    assert len(chat.waits) == 1


@on_cards(1)
async def test_an_idle_notebook_gives_way_to_a_guarantee_at_once(world):
    lab = world.notebook("lab")
    await world.at(1)
    always = world.guarantee("always", None)
    await world.at(MINUTE)
    assert "held by lab (a notebook in use)" in always.waiting.reason
    lab.set_idle()
    await world.at(2 * MINUTE)
    assert lab.evictions == [(MINUTE, "always")]
