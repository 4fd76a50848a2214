"""`resume` and `backfill` repeat a failed window once, whichever generation ran it."""

import pytest

from tests.lifecycle.forms import tumbling, windows
from tests.operations.test_breaker import BREAKER
from tests.operations.test_identity import HOUR
from tests.operations.test_returns import OTHER, START


def guarded(minutes=60, *, in_order=True):
    links = [{"trigger": "self", "offset": f"-{minutes} minutes"}] * in_order
    return tumbling(f"{minutes} minutes", keys=BREAKER, start=START, dependsOn=links)


def succeeded(cli):
    runs = (run for run in cli.world.runs() if run["pipelineName"] == "p" and run["status"] == "Succeeded")
    return sorted(run["parameters"]["a"][11:16] for run in runs)


def test_the_last_window_of_an_old_generation_for_which_others_wait(cli):
    cli.deploy(x=guarded())
    cli.advance(600)
    cli.deploy(x=guarded(30))
    cli.fail()
    cli.advance(HOUR + 1800)
    cli("resume", "x")
    cli.advance(300)
    assert (succeeded(cli), cli.world.running()) == (["00:00", "01:00"], {"x": True, "x--2": True})


def test_one_that_fails_between_the_starts_of_two_generations(cli):
    cli.deploy(x=guarded(in_order=False))
    cli.advance(600)
    cli("pause", "x")
    cli.deploy(x=guarded(30, in_order=False))
    cli.advance(HOUR)
    cli.fail()
    assert "tripped again" in cli("resume", "x", code=1).err
    assert cli.world.running() == {"x": False, "x--2": False}
    cli.advance(HOUR)
    cli("resume", "x")
    cli.advance(300)
    assert succeeded(cli) == ["00:00", "01:00", "01:30"]


def test_the_first_of_two_when_the_second_fails_as_it_is_repeated(cli):
    cli.deploy(x=guarded(in_order=False), d=tumbling(keys={"run": "q"}, start=START, dependsOn=["x"]))
    cli.advance(600)
    cli("pause", "x")
    cli.advance(3 * HOUR)
    cli.fail()
    cli("resume", "x")
    cli.advance(300)
    cli.fail()
    cli("resume", "x", code=1)
    cli.advance(300)
    cli("resume", "x")
    cli.advance(300)
    assert succeeded(cli) == ["00:00", "01:00", "02:00"]


@pytest.mark.parametrize(
    "commands", [[("resume", "x")], [("start", "x"), ("backfill", "x", "--from", START, "--failed")]]
)
def test_one_that_the_service_has_forgotten_with_its_deleted_trigger(cli, commands):
    cli.deploy(x=guarded(), **OTHER)
    cli.fail()
    cli.advance(HOUR + 600)
    cli.deploy()
    cli.world.call("DELETE", "triggers/x")
    cli.advance(120)
    cli.deploy()
    assert ("blocked-window", "x") not in cli.problems()
    for command in commands:
        cli(*command)
    cli.advance(HOUR)
    assert succeeded(cli) == ["00:00", "01:00"]


def test_a_repeat_that_has_to_wait_is_not_asked_for_twice(cli):
    def waiting(*links):
        return tumbling(keys=BREAKER, start=START, dependsOn=list(links))

    cli.deploy(x=waiting(), up=tumbling(keys={"run": "q"}, start=START, delay="2 hours"))
    cli.fail()
    cli.advance(HOUR + 600)
    cli.deploy(x=waiting("up", {"trigger": "self", "offset": "-1 hour"}))
    for _ in range(2):
        assert "it may be waiting" in cli("resume", "x", code=1).err
        cli.advance(60)
    cli.advance(2 * HOUR)
    cli("resume", "x")
    cli.advance(60)
    assert succeeded(cli) == ["00:00"]


@pytest.mark.parametrize("minutes", [15, 120])
def test_backfill_repeats_a_deleted_triggers_failed_window_at_its_own_size(cli, minutes):
    cli.deploy(x=tumbling(start=START))
    cli.advance(HOUR + 600)
    cli.fail()
    cli.advance(3 * HOUR)
    cli("stop", "x")
    cli.world.call("DELETE", "triggers/x")
    cli.advance(120)
    cli.deploy(x=tumbling(f"{minutes} minutes", start=START))
    cli("backfill", "x", "--from", START, "--failed")
    assert windows(cli.world) == ["00:00-01:00", "01:00-02:00", "01:00-02:00", "02:00-03:00", "03:00-04:00"]


@pytest.mark.parametrize("in_order", [False, True])
def test_a_failed_window_is_not_sent_to_wait_for_an_upstream_that_began_later(cli, in_order):
    own = [{"trigger": "self", "offset": "-1 hour"}] * in_order
    cli.deploy(x=tumbling(start=START, dependsOn=own))
    cli.fail()
    cli.advance(HOUR + 600)
    upstream = tumbling(keys={"run": "q"}, start="2027-01-04T01:00:00Z")
    cli.deploy(x=tumbling(start=START, dependsOn=["up", *own]), up=upstream)
    result = cli("backfill", "x", "--from", START, "--failed", code=int(in_order))
    assert ("First take that link out" in result.err, succeeded(cli)) == (in_order, [] if in_order else ["00:00"])


@pytest.mark.parametrize("parallel", ["1", "3"])
def test_one_that_the_service_tried_three_times_is_repeated_once(cli, parallel):
    cli.deploy(x=guarded())
    cli.fail(times=3)
    cli.advance(HOUR + 600)
    for _ in range(2):
        cli("resume", "x", code=1)
        cli.advance(60)
    cli.deploy(x=guarded(in_order=False))
    cli("resume", "x", "--parallel", parallel)
    assert succeeded(cli) == ["00:00"]


def test_backfill_runs_the_part_of_a_window_that_no_earlier_one_covered(cli):
    cli.deploy(x=tumbling(start="2027-01-04T01:00:00Z"))
    cli.advance(HOUR + 600)
    cli.deploy(x=tumbling("2 hours", start=START))
    cli.advance(3 * HOUR)
    cli.deploy()
    for _ in range(2):
        cli("backfill", "x", "--from", START)
    assert windows(cli.world) == ["00:00-01:00", "01:00-02:00", "02:00-04:00"]


def test_a_fraction_of_a_second_does_not_put_a_window_before_its_upstream(cli):
    start, own = "2027-01-04T00:00:00.250Z", {"trigger": "self", "offset": "-1 hour"}
    cli.deploy(x=tumbling(start=start, dependsOn=["up", own]), up=tumbling(keys={"run": "q"}, start=start))
    cli.fail()
    cli.advance(HOUR + 600)
    cli("backfill", "x", "--from", START, "--failed")
    assert succeeded(cli) == ["00:00"]
