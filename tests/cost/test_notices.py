"""The `notify` key, and what is decided about notices."""

import html
import math
import re

import jsonschema
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stoker.core.cost.entries import DAY, HOUR, NOBODY, Account, Entry, Payer, Use
from stoker.core.notices import idling, markup, readings
from stoker.core.notices.concerns import review
from stoker.core.notices.outbox import Notice, Outbox, next_message
from stoker.spec.errors import SpecError
from stoker.spec.notify import NOTIFY, IdleLimit, NoticeKind
from stoker.spec.project import parse_endpoint, parse_server_key

URL = "https://chat.example/hooks/k3y-k3y"
NOW = 1_800_000_000
BUDGET, FAILURE, IDLE, EXPIRY = NoticeKind


@pytest.mark.parametrize(
    ("written", "lines"),
    [
        ("SLACK", ["webhook SLACK gets notices of: budget, failure, idle, expiry", "from 4 GPU-hours in a day"]),
        ({"url": URL, "only": "budget"}, ["webhook 1 gets notices of: budget"]),
        (
            {"webhooks": [{"url": "A", "only": ["expiry", "failure"]}, {"url": URL, "only": "idle"}], "idle": 2.5},
            ["webhook A gets notices of: failure, expiry", "webhook 2 gets notices of: idle", "a cost of 2.5 in a day"],
        ),
        ({"webhooks": {"url": URL, "only": "idle"}, "idle": "90m"}, ["idle", "from 1.5 GPU-hours in a day"]),
        ({"webhooks": {"url": URL, "only": "idle"}, "idle": "never"}, ["idle", "idle notices: never"]),
    ],
)
def test_each_way_to_write_it_is_described_without_the_url(written, lines):
    spec = parse_server_key("notify", written)
    jsonschema.validate(written, NOTIFY.schema)
    assert all(line.endswith(end) for line, end in zip(spec.described(), lines, strict=True))
    assert "chat.example" not in f"{spec.described()} {spec!r}"


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (f"{URL} x", "not a webhook's URL"),
        (URL.removeprefix("https://"), "starts with https://"),
        ("https://chat.example:99999/k3y", "not a webhook's URL"),
        ("file:///k3y", "not a webhook's URL"),
        ("k3y-k3y", "name of a secret"),
        ("${SLACK}", "fills in no variables"),
        (False, "not a switch"),
        ({URL: None}, "can't be a key"),
        ({"url": "A", "only": URL}, "A URL goes in `url`"),
        ({"url": URL, "only": "budgets"}, "Did you mean `budget`?"),
        ({"url": URL, "only": []}, "lets no notice through"),
        ({"webhook": URL}, "Did you mean `webhooks`?"),
        ({"idle": 5}, "needs `webhooks`"),
        ({"webhooks": URL, "idle": 0}, "above 0"),
        ({"webhooks": "A", "idle": URL}, "above 0"),
        ([URL, URL], "given twice"),
        ([], "names no webhook"),
        ([f"{URL}{number}" for number in range(11)], "the limit is 10"),
    ],
)
def test_a_mistake_is_explained_without_quoting_a_url(written, words):
    with pytest.raises(SpecError, match=re.escape(words)) as raised:
        parse_server_key("notify", written)
    assert "k3y" not in str(raised.value)


MARKUP = ["<!channel>", "<@U1>", "@everyone", "`", "```", "\n", "&", "&lt;", "https://a.example", "WWW.a.example"]
MARKUP += ["\u202e", "\ud800", "\x1b[31m", "\x00", "\U0001f525", "a", " "]


def text_of(outbox, now=NOW):
    message = next_message(outbox, now)
    return markup.body("`@here" * 50, message.heading, message.lines)["text"], message.covers


def holding(*notices):
    outbox = Outbox()
    for notice in notices:
        outbox = outbox.adding(notice)
    return outbox


@settings(max_examples=40)
@given(st.lists(st.sampled_from(MARKUP), min_size=1, max_size=6).map("".join), st.sampled_from([1, 9, 500]))
@example("&", 50_000)
@example("`\x1b[31m`\x00`", 1)
def test_any_text_stays_inside_one_code_block_that_every_service_takes(piece, times):
    line = markup.as_text(piece * times)
    notices = [Notice(kind, line, NOW - HOUR, f"{at}{piece}") for kind in NoticeKind for at in range(25)]
    text, _ = text_of(holding(*notices))
    heading, inside, after = text.split("```")
    assert (after, heading.count("`")) == ("", 2)
    assert len(text.encode("utf-16-le")) <= 2 * 2000
    assert not re.search(r"[<>\u202e\x00\x1b]|@\w|://|www\.a|&(?!amp;|lt;|gt;)|``", heading + inside, re.IGNORECASE)


def test_a_long_notice_keeps_what_happened_and_what_to_do():
    text = html.unescape(markup.as_text(f"ranker has failed. {'a < b ' * 500}`stoker logs ranker` has its output."))
    assert text.startswith("ranker has failed. a < b")
    assert text.endswith("a < b `stoker logs ranker` has its output.")


def test_a_storm_is_counted_and_buries_no_other_kind():
    failures = [
        Notice(FAILURE, f"job-{number} has failed. {'x' * 200}", NOW, f"job-{number}") for number in range(1000)
    ]
    outbox = holding(*failures, Notice(EXPIRY, "demo expires", NOW), Notice(BUDGET, "spent", NOW, is_urgent=True))
    text, covers = text_of(outbox)
    assert len(outbox.notices) == 22
    assert "1,002 notices about budgets, failures and coming expiry" in text
    assert re.search(r"job-0 .*job-4 .*demo expires.*spent.*And 995 more about failures, among them job-5,", text, re.S)
    assert outbox.adding(failures[0]).without(covers) == Outbox((), {FAILURE: 1})  # it came while that was posted


def test_urgent_notices_are_never_summed_up():
    outbox, texts = holding(*(Notice(BUDGET, f"pool-{at} {'x' * 500}", NOW, is_urgent=True) for at in range(5))), ""
    while outbox:
        text, covers = text_of(outbox, NOW + HOUR)
        outbox, texts = outbox.without(covers), texts + text
    assert re.findall(r"\(Jan 15 08:00 UTC\) pool-(\d)", texts) == list("01234")


def told(*looks):
    """Each look is a time and a reading. Gives the times and the texts of the notices."""
    known, found = {}, []
    for at, reading in looks:
        known, notices = review(known, [reading] if reading else [], at)
        found += [(at, notice.text) for notice in notices]
    return found


def times(*looks):
    return [at for at, _ in told(*looks)]


def endpoint(failure=None, has_run=False, revision=1):
    return readings.of_workload("endpoint", "ranker", revision, failure, has_run)


def test_a_crash_loop_is_one_notice_and_its_end_another():
    crashing = [(at, endpoint("It crashed") if at % 60 else endpoint(has_run=True)) for at in range(10, 3600, 10)]
    restarted = [(4000, endpoint()), (5000, endpoint()), (5010, endpoint("It crashed"))]
    found = told(*crashing, *restarted, *((at, endpoint(has_run=True)) for at in range(6000, 7000, 10)))
    assert [at for at, _ in found] == [10, 6120]
    assert "ranker has failed. It crashed. `stoker logs ranker`" in found[0][1]
    assert found[1][1] == "The endpoint ranker works again."


def test_a_new_revision_or_a_new_endpoint_of_that_name_is_news_again():
    first, second = endpoint("No"), endpoint("No", revision=2)
    assert times((0, first), (1, first), (2, second), (3, second), (4, None), (5, second)) == [0, 2, 5]


def test_a_cron_that_keeps_failing_is_told_daily():
    failing = [(at, readings.of_cron("nightly", "It failed.")) for at in range(0, 2 * DAY, HOUR)]
    well = [(at, readings.of_cron("nightly", succeeded="nightly#49")) for at in (2 * DAY, 3 * DAY)]
    assert times(*failing, *well) == [0, DAY, 2 * DAY]


@pytest.mark.parametrize(("life", "lead"), [(HOUR, 900), (2 * DAY, 12 * HOUR), (100 * DAY, 3 * DAY)])
def test_expiry_is_told_well_ahead_and_again_once_renewed(life, lead):
    def look(at, ends):
        return at, readings.of_expiry("preview", "pr-7", ends, life, at)

    before, renewed = life - lead, 2 * life - lead
    looks = [look(before + at, life) for at in (-1, 0, 1)] + [look(renewed + at, 2 * life) for at in (-1, 0, lead)]
    assert times(*looks) == [before, renewed]


def idle_notices(hours, limit, rented=()):
    """Each hour is a list of (payer, use, cards, price of each). Gives the hours and the texts of the notices."""
    spells, told_at, found = {}, {}, []
    for number, uses in enumerate(hours, 1):
        now = NOW + number * HOUR
        entries = [
            Entry(now - HOUR, Account("burst", "vm", "", payer), use, cards * HOUR, price and cards * price)
            for payer, use, cards, price in uses
        ]
        spells = idling.spells_after(spells, entries, rented, now)
        for subject in idling.due(spells, told_at, limit, now):
            told_at[subject] = now
            found.append((number, idling.in_words(subject, spells[subject], "")))
    return found


RANKER = Payer("ranker", "endpoint")


def test_what_is_held_unused_is_told_daily_in_money_or_in_gpu_hours():
    barely_used = [(RANKER, Use.IDLE, 0.99, 2), (RANKER, Use.BUSY, 0.01, 2)]
    priced = idle_notices([barely_used] * 60, IdleLimit(money=5), rented={"burst"})
    assert [hour for hour, _ in priced] == [3, 27, 51]
    assert "ranker has been held unused for 2.97 GPU-hours, at a cost of 5.94 (a list-price estimate)" in priced[0][1]
    [(hour, text)] = idle_notices([[(RANKER, Use.IDLE, 1, None)]] * 24, IdleLimit(money=5))
    assert (hour, text.strip()) == (
        4,
        "The endpoint ranker has been held unused for 4.00 GPU-hours within the last day.",
    )


def test_real_use_is_no_idling_and_excuses_none_that_follows():
    working, resting = [(RANKER, Use.BUSY, 0.2, 1), (RANKER, Use.IDLE, 0.8, 1)], [(RANKER, Use.IDLE, 1, 1)]
    assert [hour for hour, _ in idle_notices([working] * 10 + [resting] * 10, IdleLimit())] == [14]
    assert idle_notices(([resting] + [[]] * 11) * 10, IdleLimit()) == []
    assert idle_notices([resting] * 30, IdleLimit(math.inf)) == []


def test_a_free_card_is_idling_only_on_a_rented_machine():
    hours = [[(NOBODY, Use.UNALLOCATED, 1, 1), (RANKER, Use.FREED, 1, None), (NOBODY, Use.STOPPED, 1, 1)]] * 5
    assert idle_notices(hours, IdleLimit()) == []
    [(_, text)] = idle_notices(hours, IdleLimit(), rented={"burst"})
    assert text.startswith("The machine of pool burst has run unused for 4.00 GPU-hours")


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        ({"replicas": {"min": 1}}, "`replicas: {min: 0}`"),
        ({"schedule": "Mon-Fri 08:00-18:00 UTC"}, "`sleep_after: 10m`"),
        ({"sleep_after": "never"}, "`sleep_after: 10m`"),
        ({"sleep_after": "8h"}, "after 8 h with no use; a shorter `sleep_after`"),
    ],
)
def test_an_idle_notice_has_the_line_that_ends_it(keys, line):
    assert line in idling.fix_for_workload("endpoint", "ranker", parse_endpoint({"run": "serve", **keys}), False)
