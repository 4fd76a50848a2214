"""A command that was cut short goes on where it was, although the trigger has been edited since."""

from collections import Counter

import pytest

from tests.lifecycle.forms import blob, daily, tumbling
from tests.lifecycle.test_ledger import entry, write_format_1
from tests.lifecycle.world import NOW, Crash, at
from tests.operations.test_breaker import BREAKER
from tests.operations.test_identity import HOUR

BACKFILL = "backfill", "x", "--from", "2027-01-04"


@pytest.fixture
def cli(factory_cli):
    return factory_cli


def form(calls, v="1", kind=daily):
    """`p1` is a call of p with b=1. A `!` adds a wrapper."""
    firing = "@trigger().scheduledTime" if kind is daily else "@triggerBody().fileName"
    run = [{call[0]: {"a": firing, "b": call[1:], "v": v}} for call in calls.strip("!").split()]
    return kind() | {"run": run} | (BREAKER if "!" in calls else {})


def successes(cli):
    runs = (run for run in cli.world.runs() if run["pipelineName"] in ("p", "q") and run["status"] == "Succeeded")
    return Counter(run["pipelineName"] + run["parameters"]["b"] for run in runs)


def kill_after_its_first_run(cli, command):
    with pytest.raises(Crash):
        cli(*command, crash=at("POST", "/createRun$"))
    cli.advance(120)


@pytest.mark.parametrize("kind", [daily, blob])
@pytest.mark.parametrize(
    ("before", "after"), [("p q!", "p q"), ("p q", "p q!"), ("p q", "q"), ("p1 p2", "p2"), ("p1 p2", "p2 p1")]
)
def test_each_pipeline_of_a_half_sent_firing_runs_once(cli, kind, before, after):
    cli.deploy(x=form(before, kind=kind))
    cli("stop", "x")
    cli.advance(120)
    cli.world.upload("one")
    cli.advance(3 * HOUR)
    kill_after_its_first_run(cli, BACKFILL)
    cli.deploy(x=form(after, kind=kind))
    cli(*BACKFILL)
    assert successes(cli) == Counter(before.strip("!").split())


def as_format_1_has_it(cli):
    sent = [one.model_dump(include={"key", "slot", "at", "by", "run"}) for one in cli.world.ledger().records["x"].sent]
    write_format_1(cli.world, entry("x", sent=sent, halt={"kind": "stopped", "since": NOW}))


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize(("after", "v"), [("p q!", "1"), ("q p", "1"), ("q", "1"), ("p q", "2")])
def test_nor_does_one_that_format_1_half_sent_run_twice(cli, after, v, is_recorded):
    cli.deploy(x=form("p q"))
    cli("stop", "x")
    cli.advance(3 * HOUR)

    def has_recorded_a_run(*_):
        return any(one.run for one in cli.world.ledger().records["x"].sent)

    with pytest.raises(Crash):
        cli(*BACKFILL, crash=has_recorded_a_run if is_recorded else at("POST", "/createRun$"))
    as_format_1_has_it(cli)
    cli.advance(900)
    cli.deploy(x=form(after, v))
    cli(*BACKFILL)
    assert successes(cli) == {"p": 1, "q": 1}


def test_nor_a_window_that_format_1_sent_with_no_reply(cli):
    cli.deploy(x=tumbling())
    backfill = "backfill", "x", "--from", "2027-01-03T23:00:00Z", "--to", "2027-01-04T00:00:00Z"
    cli("stop", "x")
    kill_after_its_first_run(cli, backfill)
    as_format_1_has_it(cli)
    cli.advance(900)
    cli.deploy(x=tumbling(keys=BREAKER))
    cli(*backfill)
    assert cli.world.given("a") == ["2027-01-03T23:00:00Z"]


def test_a_call_that_was_made_is_not_taken_for_a_later_one_that_is_dropped(cli):
    cli.deploy(x=form("p1 p2"))
    cli("stop", "x")
    cli.advance(3 * HOUR)
    kill_after_its_first_run(cli, BACKFILL)
    cli.deploy(x=form("p1"))
    cli(*BACKFILL)
    assert successes(cli) == {"p1": 1}


def test_a_call_that_was_recorded_and_never_sent_does_not_double_the_next(cli):
    cli.deploy(x=form("p q"))
    cli("stop", "x")
    cli.advance(3 * HOUR)
    with pytest.raises(Crash):
        cli(*BACKFILL, crash=lambda method, _: method == "PUT" and cli.world.ledger().records["x"].sent)
    assert "cannot tell" in cli(*BACKFILL, code=1).err
    cli.deploy(x=form("q"))
    cli.advance(900)
    cli(*BACKFILL)
    assert successes(cli) == {"q": 1}


@pytest.mark.parametrize("command", [("resume", "x"), (*BACKFILL, "--failed")])
def test_a_repeat_with_mended_parameters_counts_after_they_are_reverted(cli, command):
    cli.deploy(x=form("p!"))
    cli.fail()
    cli.advance(3 * HOUR)
    cli.deploy(x=form("p!", v="2"))
    kill_after_its_first_run(cli, command)
    cli.deploy(x=form("p!"))
    cli.advance(900)
    cli(*command)
    assert successes(cli) == {"p": 1}
