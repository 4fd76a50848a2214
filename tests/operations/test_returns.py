"""A trigger's past counts after it has been another kind or been away, and is never another trigger's."""

import re
from collections import Counter

import pytest

from adf_triggers.model.findings import UserError
from tests.lifecycle.forms import blob, daily, schedule, tumbling, windows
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
        cli.deploy_only(**OTHER, **({"x": form} if form else {}))
        cli.advance(600)
    cli.advance(4 * HOUR)
    starts, ends = zip(*(one.split("-") for one in windows(cli.world)), strict=True)
    assert starts[1:] == ends[:-1]
    assert (starts[0], ends[-1]) == ("00:00", "06:00")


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


def test_a_dependent_that_would_wait_for_an_old_generation_is_refused_with_advice_that_works(cli):
    def dependent(start):
        form = tumbling(start=start, dependsOn=[{"trigger": "y"}])
        return form | {"run": {"q": form["run"]["p"]}}

    cli.deploy(x=hourly())
    cli.advance(2 * HOUR + 600)
    cli.deploy_only(y=hourly(renamedFrom="x"))
    cli.advance(2 * HOUR)
    with pytest.raises(UserError, match="wait in vain") as refusal:
        cli.deploy(d=dependent(START))
    cli.deploy(d=dependent(re.search("`start: (.*?)`", str(refusal.value))[1]))
    cli("backfill", "d", "--from", START)
    cli.advance(HOUR)
    assert succeeded(cli, "q") == ["00:00", "01:00", "02:00", "03:00", "04:00"]
