"""No window waits in vain or runs twice while triggers that depend on each other are changed."""

import re
from itertools import pairwise

import pytest

from adf_triggers.model.findings import UserError
from tests.lifecycle.forms import clock, daily, tumbling
from tests.lifecycle.world import at
from tests.operations.test_identity import HOUR
from tests.operations.test_returns import START, covered, hourly, kill, succeeded


@pytest.fixture
def cli(factory_cli):
    return factory_cli


def dependent(start=START, upstreams=("y",)):
    form = tumbling(start=start, dependsOn=list(upstreams))
    return form | {"run": {"q": form["run"]["p"]}}


def rename_upstream(cli):
    cli.advance(2 * HOUR + 600)
    cli.deploy_only(
        **{name: form for name, form in cli.world.triggers.items() if name != "x"}, y=hourly(renamedFrom="x")
    )
    cli.advance(2 * HOUR)


def every_two_hours(upstreams=("y",), **keys):
    form = dependent(upstreams=upstreams)
    return form | {"tumbling": form["tumbling"] | {"every": "2 hours"}} | keys


def test_a_start_cannot_be_moved_behind_an_upstreams_rename(cli):
    cli.deploy(x=hourly())
    rename_upstream(cli)
    cli.deploy(d=dependent("2027-01-05T00:00:00Z"))
    with pytest.raises(UserError, match="wait in vain"):
        cli.deploy(d=dependent())


def test_a_dependency_can_be_added_once_the_windows_before_the_upstreams_rename_have_run(cli):
    cli.deploy(x=hourly(), d=dependent(upstreams=()))
    cli("pause", "d")
    rename_upstream(cli)
    with pytest.raises(UserError, match="Let them run without this dependency"):
        cli.deploy(d=dependent())
    cli("resume", "d")
    cli.deploy(d=dependent())
    cli.advance(HOUR)
    assert succeeded(cli, "q") == ["00:00", "01:00", "02:00", "03:00", "04:00"]


def test_a_dependent_that_would_wait_for_an_old_generation_is_refused_with_advice_that_works(cli):
    cli.deploy(x=hourly())
    rename_upstream(cli)
    with pytest.raises(UserError, match="wait in vain") as refusal:
        cli.deploy(d=dependent(START))
    cli.deploy(d=dependent(re.search("`start: (.*?)`", str(refusal.value))[1]))
    cli("backfill", "d", "--from", START, "--failed")
    cli.advance(HOUR)
    assert succeeded(cli, "q") == ["00:00", "01:00", "02:00", "03:00", "04:00"]


@pytest.mark.parametrize("others", [{}, {"d": dependent(upstreams=())}, {"d": daily("23:40", run="q")}])
def test_an_upstream_can_change_its_type_as_its_dependent_lets_go(cli, others):
    cli.deploy(y=hourly(), d=dependent())
    cli.advance(2 * HOUR + 300)
    cli.deploy_only(y=daily("23:30", run="q"), **others)
    assert cli.world.running() == dict.fromkeys(["y--2", *others], True)


def test_an_upstream_keeps_its_type_while_old_windows_wait_for_it(cli):
    cli.deploy(y=hourly(), d=dependent())
    cli.advance(2 * HOUR + 300)
    longer = every_two_hours(upstreams=())
    with pytest.raises(UserError, match=r"still wait for y\. Leave that a tumbling trigger"):
        cli.deploy_only(y=daily("23:30", run="q"), d=longer)
    cli.deploy_only(y=hourly(), d=longer)
    cli.advance(2 * HOUR)
    cli.deploy_only(y=daily("23:30", run="q"), d=longer)
    assert succeeded(cli, "q") == ["00:00", "01:00", "02:00", "03:00"]


def test_an_upstreams_cut_over_waits_for_the_old_windows_of_a_dependent_that_has_let_go(cli):
    cli.deploy(y=hourly(), d=every_two_hours())
    cli.advance(2 * HOUR + 300)
    cli.deploy(d=dependent(upstreams=()))
    cli.deploy(y=tumbling("30 minutes", start=START))
    cli.advance(3 * HOUR)
    assert (covered(cli), succeeded(cli, "q")) == ("00:00-05:00", ["00:00", "02:00", "04:00"])


def test_both_at_once_are_refused_with_advice_that_works(cli):
    cli.deploy(y=hourly(), d=every_two_hours())
    cli.advance(2 * HOUR + 300)
    both = {"y": tumbling("30 minutes", start=START), "d": dependent(upstreams=())}
    with pytest.raises(UserError, match="First take only that out of `dependsOn`"):
        cli.deploy_only(**both)
    cli.deploy_only(y=hourly(), d=every_two_hours(upstreams=()))
    cli.deploy_only(**both)
    cli.advance(2 * HOUR)
    assert succeeded(cli, "q") == ["00:00", "02:00"]


def test_a_killed_rename_of_a_dependent_that_lets_go_repeats_no_window(cli):
    cli.deploy(y=hourly(), d=every_two_hours())
    cli.advance(HOUR + 300)
    kill(cli, at("POST", "/triggers/e/start"), e=every_two_hours((), renamedFrom="d"), y=hourly())
    cli.advance(HOUR)
    cli.deploy()
    cli.advance(HOUR)
    assert succeeded(cli, "q") == ["00:00", "02:00"]


def test_a_window_past_a_killed_cut_over_keeps_no_old_generation(cli):
    cli.deploy(y=hourly(), d=dependent())
    cli.advance(HOUR + 300)
    kill(cli, at("POST", "/triggers/d/stop"), y=tumbling("2 hours", start=START), d=every_two_hours())
    for _ in range(2):
        cli.advance(2 * HOUR)
        cli.deploy()
    assert cli.world.running() == {"other": True, "y--2": True, "d--2": True}


def test_a_revert_goes_through_after_a_kill_while_the_upstream_is_paused(cli):
    cli.deploy(y=hourly(), d=every_two_hours())
    cli.advance(1900)
    cli("pause", "y")
    kill(cli, at("PUT", "/triggers/y$"), z=hourly(renamedFrom="y"), d=daily("23:40", run="q"))
    cli.deploy_only(y=hourly(), d=every_two_hours())
    assert cli.world.running() == {"y": False, "d": True}


def looking_back(form, offset):
    return form | {"tumbling": form["tumbling"] | {"dependsOn": [{"trigger": "y", "offset": offset}]}}


def rename_under_a_dependent(cli):
    cli.deploy(x=hourly(), d=dependent(upstreams=["x"]))
    cli.advance(2 * HOUR + 300)
    cli.deploy_only(y=hourly(renamedFrom="x"), d=dependent())


def test_an_offset_cannot_reach_behind_an_upstreams_rename(cli):
    rename_under_a_dependent(cli)
    with pytest.raises(UserError, match="wait in vain"):
        cli.deploy(d=looking_back(dependent(), "-1 hour"))
    cli.advance(2 * HOUR)
    cli.deploy()
    cli.advance(HOUR)
    assert succeeded(cli, "q") == ["00:00", "01:00", "02:00", "03:00", "04:00"]


def test_a_cut_over_comes_late_enough_for_what_the_new_windows_wait_for(cli):
    rename_under_a_dependent(cli)
    cli.advance(HOUR)
    cli.deploy(d=looking_back(every_two_hours(), "-2 hours"))
    cli.advance(5 * HOUR)
    assert succeeded(cli, "q") == ["00:00", "01:00", "02:00", "03:00", "04:00", "05:00", "06:00"]


def test_a_window_that_ran_under_an_earlier_offset_is_not_run_again_by_a_cut_over(cli):
    cli.deploy(y=hourly(), d=dependent())
    cli.advance(3 * HOUR + 300)
    cli.deploy(d=looking_back(dependent(), "2 hours"))
    cli.deploy(y=tumbling("30 minutes", start=START))
    cli.advance(3 * HOUR)
    assert succeeded(cli, "q") == ["00:00", "01:00", "02:00", "03:00"]


def chained(hours, upstream, start, ahead=0):
    form = tumbling(f"{hours} hours", start=f"2027-01-04T{start}:00Z")
    form["tumbling"]["dependsOn"] = [{"trigger": upstream, "offset": f"{ahead} hours"} if ahead else upstream]
    return form | {"run": {"q": form["run"]["p"]}}


def test_an_upstream_is_not_replaced_under_windows_that_keep_it(cli):
    cli.deploy(x=hourly(), d=chained(1, "x", "04:00", ahead=1), e=chained(1, "d", "08:00"))
    cli.advance(3 * HOUR + 300)
    cli.deploy_only(y=hourly(renamedFrom="x"), d=chained(1, "y", "04:00", ahead=1), e=chained(1, "d", "08:00"))
    with pytest.raises(UserError, match="windows of y that would now never run"):
        cli.deploy(y=tumbling("2 hours", start=START), d=chained(2, "y", "04:00", ahead=2), e=chained(2, "d", "08:00"))


def test_a_killed_second_change_can_be_finished_once_the_windows_of_the_first_are_due(cli):
    cli.deploy(y=hourly(), d=dependent())
    cli.advance(2 * HOUR + 300)
    halves = dependent() | {"tumbling": dependent()["tumbling"] | {"every": "30 minutes"}}
    cli.deploy(y=tumbling("30 minutes", start=START), d=halves)
    kill(cli, at("POST", "/triggers/y--3/start"), after=True, y=hourly(), d=every_two_hours())
    cli.advance(2 * HOUR)
    cli.deploy()
    cli.advance(3 * HOUR)
    windows = cli.world.given("a", "b", pipeline="q")
    assert all(end == start for (_, end), (start, _) in pairwise(windows))
    assert windows[-1][1] == "2027-01-04T08:00:00Z"
    cli.deploy()
    assert cli.world.running() == {"other": True, "y--3": True, "d--4": True}


def test_a_stranded_dependent_that_becomes_a_bridge_runs_nothing_past_its_end(cli):
    def pair(upstream, own):
        links = [{"trigger": "y", "offset": "1 hour"}]
        waiting = tumbling(own, start=START, dependsOn=links)
        return {"y": tumbling(upstream, start=START), "d": waiting | {"run": {"q": waiting["run"]["p"]}}}

    cli.deploy(**pair("2 hours", "60 minutes"))
    cli.advance(2 * HOUR + 300)
    cli.deploy(**pair("1 hour", "60 minutes"))
    kill(cli, at("POST", "/triggers/y--3/start"), after=True, **pair("2 hours", "2 hours"))
    cli.advance(5 * HOUR)
    cli.deploy()
    cli.advance(3 * HOUR)
    windows = cli.world.given("a", "b", pipeline="q")
    assert all(end == start for (_, end), (start, _) in pairwise(windows))
    assert windows[-1][1] == "2027-01-04T08:00:00Z"


@pytest.mark.parametrize("how", ["replaced", "linked with a rename", "linked to a new one"])
def test_a_running_trigger_is_not_handed_to_one_that_cannot_start(cli, how):
    later = "2027-01-04T05:00:00Z"
    cli.deploy(y=hourly(), d=dependent(later) if how == "replaced" else dependent(upstreams=()))
    cli.advance(HOUR + 300)
    cli("stop", "y")
    changes = {
        "replaced": {"e": dependent(later) | {"renamedFrom": "d"}},
        "linked with a rename": {"e": dependent() | {"renamedFrom": "d"}},
        "linked to a new one": {"n": dependent(), "d": dependent(upstreams=["n"])},
    }
    with pytest.raises(UserError, match="stopped-upstream"):
        cli.deploy_only(y=hourly(), **changes[how])
    assert cli.world.running() == {"y": False, "d": True}


def test_nor_is_it_edited_as_its_upstream_is_disabled(cli):
    cli.deploy(y=hourly(), d=dependent())
    with pytest.raises(UserError, match=r"y, which it depends on, is to be stopped.* First stop d\."):
        cli.deploy(y=hourly(enabled=False), d=dependent() | {"description": "edited"})
    assert cli.world.running() == {"y": True, "d": True}


def test_an_upstream_is_not_stopped_for_a_replacement_that_the_service_would_refuse(cli):
    cli.deploy(y=hourly(), d=dependent())
    cli.advance(HOUR + 600)
    cli.world.writes()
    with pytest.raises(UserError, match="y cannot be replaced: d depends on it"):
        cli.do(cli.world.up(replace=["y"]))
    cli.deploy()
    assert cli.world.trigger_writes() == []


@pytest.mark.parametrize("how", ["change of type", "replacement", "deletion"])
def test_a_window_that_waits_while_later_ones_have_run_is_not_dropped(cli, how):
    cli.deploy(y=hourly(), d=dependent())
    cli.fail()
    cli.advance(2 * HOUR + 600)
    if how == "change of type":
        cli.deploy(d=daily("22:00", run="q"))
    elif how == "replacement":
        with pytest.raises(UserError, match="an earlier window still waits"):
            cli.do(cli.world.up(replace=["d"]))
    else:
        cli.world.call("POST", "triggers/d/stop")
        cli.world.call("DELETE", "triggers/d")
        cli.advance(120)
        assert [one.rule for one in cli.do(cli.world.up()).findings] == ["unfilled-gap"]
    cli("backfill", "y", "--from", START, "--failed")
    cli.advance(60)
    if how == "deletion":
        cli("backfill", "d", "--from", START, "--failed")
    assert clock(cli.world.given("a", pipeline="q")) == ["00:00", "01:00"]
