"""Rollouts lose no request, and a revision never changes."""

from collections import Counter

import pytest

from tests.harness import is_running, wait_for

ALL_OF_THE_CARD = {"gpu": "20GiB", "replicas": 1}


@pytest.mark.parametrize("keys", [{"gpu": "2GiB"}, ALL_OF_THE_CARD], ids=["room for both", "swap"])
def test_no_request_is_lost_in_rollouts_that_hold_fail_or_go_back(stack, keys):
    stack.start("--simulate-gpus", "L4").apply(a=keys)
    with stack.traffic("a", "a", "a") as answers:
        stack.write_model(answer="2")
        stack.apply()
        assert stack.predict("a") == 2
        for stage in ("loading", "moving"):
            stack.write_model(answer="3", **{stage: "1 / 0"})
            assert "Revision 2 keeps serving" in stack.apply(code=1)
            assert stack.predict("a") == 2
        assert "going back to revision 2" in stack.run("rollback", "a")
        assert (stack.predict("a"), stack.client.workload("a").rollout) == (2, None)
        stack.run("restart", "a")
        assert "going back to revision 1" in stack.run("rollback", "a")
        assert stack.predict("a") == 1
        stack.run("rollback", "a", "--to", "2")
        wait_for(lambda: ("a", 2) in answers[-3:])
    assert set(answers) == {("a", 1), ("a", 2)}
    statuses = [revision.status for revision in stack.client.revisions("a")]
    assert statuses == ["replaced", "replaced", "failed", "failed", "replaced", "replaced", "replaced", "serving"]


def test_the_old_revision_serves_until_the_new_is_ready_and_finishes_what_it_has(stack, threads):
    stack.start().apply(a={})
    old = stack.client.workload("a").pids
    slow = threads.submit(stack.predict, "a", gate="answer")
    stack.reach("answer")
    stack.write_model(answer="2", loading="wait_at('load')")
    stack.apply("--no-wait")
    stack.reach("load")
    assert (stack.client.workload("a").revision, stack.client.workload("a").rollout.state) == (1, "starting")
    stack.open("load")
    stack.until("a", lambda workload: workload.revision == 2)
    assert (stack.predict("a"), stack.client.workload("a").is_settled) == (2, False)
    stack.open("answer")
    assert slow.result() == 1
    wait_for(lambda: not is_running(old["replica"]) and not is_running(old["template"]))


def test_a_swap_holds_requests_and_never_has_both_on_the_card(stack, threads):
    stack.start("--simulate-gpus", "L4").apply(a=ALL_OF_THE_CARD)
    old = stack.client.workload("a").pids["replica"]
    stack.write_model(answer="2", moving="wait_at('move')")
    stack.apply("--no-wait")
    stack.reach("move")
    assert (is_running(old), stack.client.gpus()[0].reserved_bytes) == (False, 20 * 2**30)
    held = threads.submit(stack.predict, "a")
    wait_for(lambda: 'stoker_open_requests{endpoint="a"} 1' in stack.http.get(f"{stack.gateway}/metrics").text)
    stack.open("move")
    assert held.result() == 2


def test_a_canary_gets_its_exact_share_survives_a_restart_and_is_promoted_or_ended(stack):
    def shares():
        return Counter(stack.predict("a") for _ in range(20))

    stack.start().apply(a={})
    assert "has no canary" in stack.run("promote", "a", code=1)
    stack.write_model(answer="2")
    assert "revision 2 takes 10% of requests" in stack.apply("--canary", "10%")
    assert shares() == {1: 18, 2: 2}
    assert "no changes" in stack.apply()
    assert "has a canary" in stack.run("restart", "a", code=1)
    assert "canary: 10% -> 20%" in stack.apply("--canary", "20")
    stack.run("promote", "a", "--percent", "50")
    stack.kill()
    stack.start()
    assert shares() == {1: 10, 2: 10}
    stack.run("rollback", "a")
    assert shares() == {1: 20}
    stack.apply("--canary", "25")
    stack.run("promote", "a")
    assert shares() == {2: 20}


def test_a_canary_needs_room_beside_the_revision_that_serves_which_keeps_its_own(stack):
    stack.start("--simulate-gpus", "L4").apply(a=ALL_OF_THE_CARD)
    stack.write_model(answer="2")
    assert "can't hold both" in stack.apply("--canary", "10", code=1)
    small = {**ALL_OF_THE_CARD, "gpu": "2GiB"}
    stack.apply("--canary", "10", a=small)
    assert "a (20.0 GiB of a card)" in stack.apply(a=small, b={"gpu": "10GiB", "replicas": 1}, code=1)


def test_a_failure_shows_only_its_own_output_and_is_forgotten_when_the_file_goes_back(stack):
    stack.start().write_model(loading="print('the first one')")
    stack.apply(a={})
    stack.write_model(loading="1 / 0")
    said = stack.apply(code=1)
    assert ('a |   File "model.py", line' in said, "the first one" in said) == (True, False)
    assert "revision 2 failed" in stack.run("ls")
    stack.write_model(loading="print('the first one')")
    assert "no changes" in stack.apply()
    assert "failed" not in stack.run("ls")


def test_a_revision_is_a_snapshot_that_neither_the_user_nor_the_model_can_change(stack):
    (stack.project / ".gitignore").write_text("*.bin\n")
    (stack.project / "weights").mkdir()
    for name in ("label.txt", "private.bin", "weights/w.bin"):
        (stack.project / name).write_text("first")
    loading = "self.read = [open(name).read() for name in ('label.txt', path + '/w.bin')]; open('label.txt', 'w')"
    stack.start().write_model(answer="[*self.read, sorted(os.listdir())]", loading=loading)
    stack.apply(a={"files": "weights"})
    for name in ("label.txt", "weights/w.bin", "model.py"):
        (stack.project / name).write_text("second")
    stack.kill()
    assert stack.start().predict("a") == ["first", "first", [".gitignore", "label.txt", "model.py"]]


def test_the_disk_keeps_to_its_budget_and_a_prune_spares_what_a_rollback_needs(stack):
    def apply_weights(letter, size=400_000, code=0):
        (stack.project / "w.bin").write_text(letter * size)
        return stack.apply(a={"files": "w.bin"}, code=code)

    stack.start("--disk-budget", "1MB").write_model(answer="self.letter", loading="self.letter = open(path).read(1)")
    assert "the budget is" in apply_weights("x", 2_000_000, code=1)
    for letter in "abc":
        apply_weights(letter)
    wait_for(lambda: stack.json("disk")["used_bytes"] < 1_000_000)
    assert stack.json("disk", "--prune")["freed_bytes"] == 0
    assert "removed to keep to the disk budget" in stack.run("rollback", "a", "--to", "1", code=1)
    stack.run("rollback", "a")
    assert stack.predict("a") == "b"
    stack.run("rm", "a")
    assert (stack.json("disk", "--prune")["used_bytes"], list((stack.home / "trees").iterdir())) == (0, [])
