"""A trigger's past counts after it has been another kind or been away, and is never another trigger's."""

import re
from collections import Counter

import pytest

from tests.lifecycle.forms import blob, daily, schedule, tumbling, windows
from tests.lifecycle.world import Crash, at
from tests.operations.test_breaker import BREAKER
from tests.operations.test_identity import HOUR

START = "2027-01-04T00:00:00Z"
APP = {"request": {}, "run": "q"}
OTHER = {"other": daily("23:00", run="q")}


@pytest.fixture
def cli(factory_cli):
    return factory_cli


def hourly(**keys):
    return tumbling(start=START, keys=keys)


def succeeded(cli, pipeline="p"):
    runs = (run for run in cli.world.runs() if (run["pipelineName"], run["status"]) == (pipeline, "Succeeded"))
    return sorted(run["parameters"]["a"][11:16] for run in runs)


def become(cli, form, seconds=600, name="x"):
    """With no form, it is removed."""
    cli.deploy_only(**OTHER, **({name: form} if form else {}))
    cli.advance(seconds)


def kill(cli, crash, *, after=False, **triggers):
    cli.world.triggers = OTHER | triggers
    with pytest.raises(Crash):
        cli.do(cli.world.up(crash=crash, after=after))
    cli.advance(HOUR)


def covered(cli):
    """The windows that have run, with those joined that follow each other."""
    return re.sub(r"-(\S+) \1", "", " ".join(windows(cli.world)))


def test_a_change_of_type_that_is_reverted_in_a_pause_runs_each_window_once(cli):
    cli.deploy(x=hourly())
    cli.advance(2 * HOUR + 600)
    cli("pause", "x")
    cli.advance(2 * HOUR)
    cli.deploy(x=blob())
    cli.deploy(x=hourly())
    cli("resume", "x")
    cli.advance(HOUR)
    assert succeeded(cli) == ["00:00", "01:00", "02:00", "03:00", "04:00"]


@pytest.mark.parametrize("between", [[blob()], [APP], [blob(), None], [None, blob()], [None, APP, None]])
@pytest.mark.parametrize("size", ["1 hour", "3 hours"])
def test_windows_go_on_from_where_they_ended_before_it_was_another_kind(cli, between, size):
    cli.deploy(x=hourly(), **OTHER)
    cli.advance(2 * HOUR + 600)
    for form in [*between, tumbling(size, start=START)]:
        become(cli, form)
    cli.advance(4 * HOUR)
    assert covered(cli) == "00:00-06:00"


@pytest.mark.parametrize("between", [[], [blob()]])
def test_a_start_that_never_came_does_not_outlast_a_removal(cli, between):
    for form in [tumbling(start="2027-02-01T00:00:00Z"), None, *between, hourly()]:
        become(cli, form)
    cli.advance(2 * HOUR)
    assert covered(cli) == "00:00-02:00"


def test_windows_that_a_removal_cut_off_are_taken_up_after_a_time_as_another_kind(cli):
    become(cli, hourly(), 2 * HOUR)
    for form in [tumbling("1 day", start=START), None, blob(), hourly()]:
        become(cli, form)
    cli.advance(2 * HOUR)
    assert covered(cli) == "00:00-04:00"


def test_windows_that_the_service_has_forgotten_are_not_repeated(factory_cli):
    form = tumbling("1 day", start=START, backfill=["dev"])
    become(factory_cli, form, 49 * HOUR)
    become(factory_cli, blob(), 46 * 24 * HOUR)
    become(factory_cli, form)
    assert factory_cli.world.given("a")[0][:10] == "2027-01-06"


@pytest.mark.parametrize("revert", [False, True])
@pytest.mark.parametrize("size", ["1 hour", "2 hours"])
def test_a_kill_on_the_way_back_loses_and_repeats_no_window(cli, size, revert):
    become(cli, hourly(), HOUR + 300)
    become(cli, blob(), 2 * HOUR)
    kill(cli, at("PUT", "/triggers/x$"), after=True, x=tumbling(size, start=START))
    for form in [blob()] * revert + [tumbling(size, start=START)]:
        become(cli, form)
    cli.advance(2 * HOUR)
    assert covered(cli) == "00:00-06:00"


@pytest.mark.parametrize("name", ["x", "y"])
def test_windows_count_that_ran_on_while_a_change_of_name_and_kind_was_unfinished(cli, name):
    become(cli, hourly(), HOUR + 300)
    changed = daily("23:30", run="q", renamedFrom="x")
    kill(cli, at("POST", "/triggers/x/stop"), y=changed)
    for form in [changed] * (name == "y") + [hourly()]:
        become(cli, form, name=name)
    cli.advance(HOUR)
    assert covered(cli) == "00:00-03:00"


def return_as_y(cli):
    become(cli, None)
    become(cli, blob(keys={"renamedFrom": "x"}), name="y")


def test_a_past_follows_a_return_under_another_name_and_back(cli):
    become(cli, hourly(), 2 * HOUR)
    return_as_y(cli)
    become(cli, hourly(), 2 * HOUR, name="y")
    cli("stop", "y")
    become(cli, None)
    become(cli, hourly())
    assert not cli.world.running()["x"]
    cli("start", "x")
    assert covered(cli) == "00:00-04:00"


def test_a_name_that_a_return_has_freed_carries_no_stop(cli):
    become(cli, daily())
    cli("stop", "x")
    return_as_y(cli)
    cli.deploy_only(y=blob(), x=daily("05:00", run="q"), **OTHER)
    assert cli.world.running() == {"other": True, "x": True, "y": False}


def trip_and_free_the_name(cli, **keys):
    cli.deploy(x=daily(**BREAKER))
    cli.fail()
    cli.advance(3 * HOUR)
    cli.deploy_only(y=daily(renamedFrom="x", **BREAKER))
    cli.advance(HOUR)
    cli.deploy_only(y=daily(**BREAKER), x=daily("22:00", run={"q": {"a": "@trigger().scheduledTime"}}, **keys))


def test_a_failed_run_is_its_triggers_although_another_has_taken_the_name(cli):
    trip_and_free_the_name(cli)
    cli("resume", "y")
    assert (succeeded(cli), succeeded(cli, "q")) == (["02:00"], [])


def test_a_new_trigger_does_not_inherit_a_trip_with_a_name(cli):
    trip_and_free_the_name(cli, **BREAKER)
    assert cli.world.running() == {"x": True, "y": False}


def test_a_trip_that_was_overruled_stays_so_after_a_return_as_another_kind(cli):
    cli.deploy(x=daily(**BREAKER), **OTHER)
    cli.fail()
    cli.advance(3 * HOUR)
    cli("start", "x")
    cli.deploy_only(**OTHER)
    cli.advance(HOUR)
    cli.deploy(x=blob(keys=BREAKER))
    assert cli.world.running()["x"]


def test_every_failed_run_is_repeated_after_a_return_as_another_kind(cli):
    cli.deploy(x=schedule("1 hour", **BREAKER), **OTHER)
    cli.control("durations", pipeline="p", seconds=150 * 60)
    cli.fail(times=3)
    cli.advance(7 * HOUR)
    cli.do(cli.world.control("durations", method="DELETE"))
    cli.deploy_only(**OTHER)
    cli.advance(600)
    cli.deploy(y=blob(keys=BREAKER | {"renamedFrom": "x"}))
    cli("resume", "y")
    assert succeeded(cli) == ["01:00", "02:00", "03:00"]


def test_backfill_repeats_no_day_after_a_return_as_another_kind(cli):
    cli.deploy(x=daily(), **OTHER)
    cli.advance(72 * HOUR)
    cli.deploy_only(**OTHER)
    cli.advance(600)
    cli.deploy(x=tumbling("1 day"))
    cli("backfill", "x", "--from", "2027-01-04", "--to", "2027-01-07", code=1)
    assert Counter(succeeded(cli)) == {"02:00": 3}


def test_a_killed_change_of_type_that_is_reverted_repeats_no_window(cli):
    become(cli, hourly(), HOUR + 300)
    become(cli, longer := tumbling("3 hours", start=START), 2 * HOUR + 600)
    kill(cli, at("PUT", "/triggers/x--2$"), after=True, x=daily("23:30", run="q"))
    become(cli, longer, 2 * HOUR)
    assert covered(cli) == "00:00-06:00"


def test_a_stop_outlasts_a_killed_removal_of_a_trigger_that_came_back_as_another_kind(cli):
    for form in [hourly(), None, blob()]:
        become(cli, form)
    cli("stop", "x")
    kill(cli, at("DELETE", "/triggers/x$"), after=True)
    become(cli, blob())
    assert cli.world.running() == {"other": True, "x": False}


def test_a_window_that_was_mended_with_new_parameters_lets_its_generation_go(cli):
    cli.deploy(x=hourly(**BREAKER))
    cli.fail()
    cli.advance(HOUR + 600)
    cli.deploy(x=tumbling(v="2", start=START, keys=BREAKER))
    cli("resume", "x")
    cli.deploy(x=tumbling("2 hours", v="2", start=START, keys=BREAKER))
    cli.advance(2 * HOUR)
    cli.deploy()
    assert cli.world.running() == {"x--2": True}


def test_returns_that_were_killed_leave_no_windows_of_their_own(cli):
    become(cli, tumbling("30 minutes"), HOUR + 300)
    cli("pause", "x")
    kill(cli, at("PUT", "/triggers/y$"), y=tumbling("30 minutes", keys={"renamedFrom": "x"}))
    for _ in range(2):
        become(cli, None)
        kill(cli, at("PUT", "/triggers/x"), x=tumbling("2 hours"))
    become(cli, None)
    become(cli, tumbling("2 hours"))
    cli("resume", "x")
    assert covered(cli) == "00:00-01:30"
