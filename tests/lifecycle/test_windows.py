"""Tumbling triggers change with no window missed or repeated, and never flood."""

import asyncio
import contextvars
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adf_triggers.kinds.grid import Grid
from adf_triggers.model.findings import UserError
from adf_triggers.operations import switching
from adf_triggers.planning.cutover import boundary, stretches
from tests.lifecycle.forms import schedule, tumbling, windows
from tests.lifecycle.virtual_time import in_world
from tests.lifecycle.world import Crash, at

HOUR = 3600


async def after_an_hour(world, **fields):
    world.triggers = {"t": tumbling(**fields)}
    await world.up()
    await world.advance(HOUR + 600)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"every": "30 minutes"}, ["01:00-02:00", "02:00-02:30", "02:30-03:00", "03:00-03:30", "03:30-04:00"]),
        ({"every": "2 hours"}, ["01:00-02:00", "02:00-04:00"]),
        ({"at": "00:05"}, ["01:00-02:00", "02:00-02:05", "02:05-03:05", "03:05-04:05"]),
        ({"start": "2027-01-04T03:10:00Z"}, ["01:00-02:00", "02:00-03:00", "03:00-03:10", "03:10-04:10"]),
    ],
)
@in_world
async def test_a_cut_over_joins_the_windows_and_removes_the_old_trigger_when_it_is_done(world, change, expected):
    await after_an_hour(world)
    world.triggers = {"t": tumbling(**change)}
    await world.up()
    world.writes()
    await world.up()
    assert world.writes() == []
    await world.advance(3 * HOUR)
    assert windows(world) == ["00:00-01:00", *expected]
    await world.up()
    assert list(world.running().values()) == [True]
    assert [record.title for record in world.ledger().records.values()] == ["t"]


@in_world
async def test_the_last_windows_of_an_old_trigger_outlast_its_deletion(world):
    await after_an_hour(world)
    world.triggers = {"t": tumbling(every="30 minutes")}
    await world.up()
    world.call("POST", "triggers/t/stop")
    world.call("DELETE", "triggers/t")
    await world.up()
    await world.advance(HOUR + 1800)
    await world.up()
    assert (windows(world), world.running()) == (["00:00-01:00", "01:00-02:00", "02:00-02:30"], {"t--2": True})


@pytest.mark.parametrize("is_finished", [False, True])
@in_world
async def test_one_whose_removal_took_the_new_generation_first_comes_back_where_it_was(world, is_finished):
    await after_an_hour(world)
    world.triggers = kept = {"t": tumbling(every="30 minutes")}
    await world.up()
    await world.advance(HOUR + 1800)
    world.triggers, world.settings = {}, {"remove": ["t"]}
    await world.control("faults", {"method": "POST", "path": "/t/stop$", "status": 400})
    with pytest.raises(UserError):
        await world.up()
    assert [*world.running()] == ["t"]
    if is_finished:
        await world.up()
    await world.advance(HOUR)
    world.triggers = kept
    await world.up()
    await world.advance(60)
    assert windows(world) == ["00:00-01:00", "01:00-02:00", "02:00-02:30", "02:30-03:00", "03:00-03:30"]


@in_world
async def test_a_dependent_that_comes_back_with_other_windows_runs_the_one_that_joins_them(world):
    def chain(every):
        return {"t": tumbling(every=every), "d": tumbling(every=every, dependsOn=["t"])}

    world.triggers = chain("1 hour")
    await world.up()
    await world.advance(HOUR + 600)
    world.triggers, world.settings = {}, {"remove": ["*"]}
    await world.up()
    world.triggers = chain("3 hours")
    await world.up()
    await world.advance(5 * HOUR)
    assert windows(world) == [one for one in ("00:00-01:00", "01:00-03:00", "03:00-06:00") for _ in "td"]


@pytest.mark.parametrize("calls", range(4, 20, 2))
@in_world
async def test_a_cut_over_and_its_revert_may_both_crash(world, calls):
    await after_an_hour(world)
    kept, world.triggers = world.triggers, {"t": tumbling(every="30 minutes")}
    with suppress(Crash):
        await world.up(crash=lambda method, url: method == "PUT" and "/t--2" in url)
    world.triggers, left = kept, iter(range(calls, -1000, -1))
    with suppress(Crash):
        await world.up(crash=lambda *_: next(left) == 0)
    await world.up()
    await world.advance(2 * HOUR)
    assert windows(world) == ["00:00-01:00", "01:00-02:00", "02:00-03:00"]


@in_world
async def test_a_successor_that_has_never_run_keeps_its_windows_through_a_rename(world):
    await after_an_hour(world)
    world.triggers = {"t": tumbling(every="30 minutes")}
    with suppress(Crash):
        await world.up(crash=lambda method, url: method == "PUT" and "/t--2" in url)
    await world.advance(HOUR)
    await world.command("stop", "t")
    await world.up()
    await world.up()
    await world.advance(HOUR)
    world.triggers = {"u": tumbling(every="30 minutes", keys={"renamedFrom": "t"})}
    await world.up()
    await world.command("start", "u")
    assert windows(world) == ["00:00-01:00", "01:00-02:00", "02:00-02:30", "02:30-03:00"]


@in_world
async def test_a_successor_skips_the_windows_of_one_that_could_not_be_stopped_in_time(world):
    await after_an_hour(world)
    world.triggers = {"u": tumbling(keys={"renamedFrom": "t"})}
    await world.up()
    world.triggers = {"v": tumbling(keys={"renamedFrom": "u"})}
    await world.control("faults", {"method": "POST", "path": "/u/stop$", "status": 400})
    with pytest.raises(UserError):
        await world.up()
    await world.advance(2 * HOUR)
    await world.up()
    await world.advance(HOUR)
    await world.up()
    assert windows(world) == ["00:00-01:00", "01:00-02:00", "02:00-03:00", "03:00-04:00"]
    assert world.running() == {"v": True}


@in_world
async def test_a_rename_is_a_cut_over(world):
    await after_an_hour(world)
    world.triggers = {"u": tumbling(keys={"renamedFrom": "t"})}
    await world.up()
    await world.advance(2 * HOUR)
    await world.up()
    assert (windows(world), world.running()) == (["00:00-01:00", "01:00-02:00", "02:00-03:00"], {"u": True})


@in_world
async def test_an_old_generation_stays_while_one_of_its_windows_has_failed(world):
    await after_an_hour(world)
    world.triggers = {"t": tumbling("30 minutes")}
    await world.up()
    await world.control("faults", {"pipeline": "p"})
    await world.advance(2 * HOUR)
    await world.up()
    assert set(world.live()) == {"t", "t--2"}


@in_world
async def test_a_cut_over_that_crashed_and_was_reverted_goes_on_as_before(world):
    await after_an_hour(world)
    world.triggers = {"t": tumbling("30 minutes")}
    with pytest.raises(Crash):
        await world.up(crash=at("PUT", "/triggers/t--2$"))
    await world.advance(2 * HOUR)
    world.triggers = {"t": tumbling()}
    await world.up()
    assert (windows(world), world.running()) == (["00:00-01:00", "01:00-02:00", "02:00-03:00"], {"t": True})


@in_world
async def test_a_second_rename_that_crashed_repeats_no_window(world):
    await after_an_hour(world)
    world.triggers = {"u": tumbling(keys={"renamedFrom": "t"})}
    await world.up()
    await world.advance(HOUR)
    world.triggers = {"v": tumbling(keys={"renamedFrom": "u"})}
    with pytest.raises(Crash):
        await world.up(crash=at("PUT", "/triggers/v$"))
    await world.up()
    await world.advance(2 * HOUR)
    assert windows(world) == ["00:00-01:00", "01:00-02:00", "02:00-03:00", "03:00-04:00"]


@in_world
async def test_a_stopped_trigger_is_cut_over_without_being_started(world):
    await after_an_hour(world)
    world.call("POST", "triggers/t/stop")
    world.triggers = {"t": tumbling("30 minutes")}
    await world.up()
    assert world.running() == {"t": False, "t--2": False}


@pytest.mark.parametrize("kind", ["stopped", "paused"])
@pytest.mark.parametrize("change", [{"t": tumbling("30 minutes")}, {"u": schedule(renamedFrom="t")}])
@in_world
async def test_a_halt_reaches_a_successor_that_was_made_while_the_command_ran(world, kind, change):
    await after_an_hour(world)
    async with world.connect() as (stack, live):
        world.triggers = change
        with suppress(Crash):
            await world.up(crash=at("DELETE", "/triggers/t$"))
        assert await switching.halt(stack, [*stack.store.ledger.records.values()], live, kind) == {}
    await world.up()
    assert not any(world.running().values())


@in_world
async def test_the_type_cannot_change_until_a_cut_over_is_done(world):
    await after_an_hour(world)
    world.triggers = {"t": tumbling("2 hours")}
    await world.up()
    world.triggers = {"t": schedule("1 day")}
    with pytest.raises(UserError, match="ends at 2027-01-04T02:00:00Z"):
        await world.up()
    await world.advance(HOUR)
    await world.up()
    assert [found["type"] for found in world.live().values()] == ["ScheduleTrigger"]


@in_world
async def test_one_that_never_ran_is_simply_replaced(world):
    for every in ("1 hour", "30 minutes"):
        world.triggers = {"t": tumbling(every, keys={"enabled": False})}
        await world.up()
    assert [found["typeProperties"]["interval"] for found in world.live().values()] == [30]


@in_world
async def test_a_cut_over_is_refused_while_a_strangers_trigger_depends_on_it(world):
    world.triggers = {"t": tumbling(), "down": tumbling(dependsOn=["t"])}
    await world.up()
    world.call("PUT", "triggers/theirs", {"properties": world.live()["down"]})
    world.triggers["t"] = tumbling("30 minutes")
    with pytest.raises(UserError, match="theirs, which is not this stack's, depends on it"):
        await world.up()


@pytest.mark.parametrize("how", ["deleted", "replaced"])
@in_world
async def test_one_that_is_made_again_repeats_no_window(world, how):
    await world.control("options", {"queryLag": 0 if how == "deleted" else 15})
    await after_an_hour(world)
    if how == "deleted":
        world.call("POST", "triggers/t/stop")
        world.call("DELETE", "triggers/t")
        await world.advance(HOUR)
    await world.up(replace=["t"] if how == "replaced" else [])
    await world.control("options", {"queryLag": 0})
    await world.advance(HOUR * (how == "replaced"))
    assert windows(world) == ["00:00-01:00", "01:00-02:00"]
    world.writes()
    await world.up()
    assert world.writes() == []


@in_world
async def test_many_past_windows_need_consent(world):
    world.triggers = {"t": tumbling(start="2027-01-02T00:00:00Z")}
    with pytest.raises(UserError, match="48"):
        await world.up()
    world.triggers["t"]["tumbling"]["backfill"] = ["dev"]
    await world.up()
    assert len(world.given("a")) == 48


@in_world
async def test_enabling_after_a_long_time_needs_consent(world):
    await after_an_hour(world)
    world.triggers["t"]["enabled"] = False
    await world.up()
    await world.advance(30 * HOUR)
    world.triggers["t"]["enabled"] = True
    with pytest.raises(UserError, match="30"):
        await world.up()
    world.triggers = {"t": tumbling("30 minutes")}
    with pytest.raises(UserError, match="30"):
        await world.up()
    world.triggers = {"t": tumbling(start="2027-01-05T06:00:00Z")}
    await world.up()
    assert windows(world) == ["00:00-01:00", "06:00-07:00"]


@in_world
async def test_a_default_start_leaves_out_windows_that_their_upstream_will_never_have(world):
    await world.advance(HOUR)
    world.triggers = {
        "up": tumbling() | {"run": "q"},
        "down": tumbling("2 hours", dependsOn=["up", {"trigger": "self", "offset": "-2h"}]),
    }
    await world.up()
    await world.advance(5 * HOUR)
    assert windows(world) == ["02:00-04:00", "04:00-06:00"]


EPOCH = datetime(2027, 1, 1, tzinfo=UTC)
MOMENTS = st.integers(0, 100_000).map(lambda minutes: EPOCH + timedelta(minutes=minutes))
GRIDS = st.builds(Grid, st.just("Minute"), st.integers(5, 3000), MOMENTS) | st.builds(
    Grid, st.just("Month"), st.integers(1, 3), MOMENTS.filter(lambda start: start.day <= 28)
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(GRIDS, GRIDS, MOMENTS)
def test_any_two_grids_are_joined_at_a_coming_boundary(old, new, now):
    end = boundary(old, new, now)
    assert end > now
    assert old.floor(end) == end
    pieces = stretches(new, end)
    assert pieces[0].grid.start == end
    for bridge, following in pairwise(pieces):
        assert bridge.grid.boundary(1) == bridge.until == following.grid.start
        assert bridge.grid.interval >= 5
    assert new.floor(pieces[-1].grid.start) == pieces[-1].grid.start


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"end": "2027-01-04T03:00:00Z"}, {}),
        ({"end": "2027-01-04T03:00:00Z"}, {"end": "2027-01-06T00:00:00Z"}),
        ({"delay": "3 days"}, {"delay": "1 hour"}),
    ],
)
@in_world
async def test_any_change_that_makes_many_past_windows_due_needs_consent(world, before, after):
    world.triggers = {"t": tumbling(**before)}
    await world.up()
    await world.advance(4 * 24 * HOUR)
    ran = len(windows(world))
    world.triggers = {"t": tumbling(**after)}
    with pytest.raises(UserError, match="past windows"):
        await world.up()
    assert len(windows(world)) == ran
    world.triggers = {"t": tumbling(backfill=["dev"], **after)}
    await world.up()
    await world.advance(HOUR)
    assert len(windows(world)) > ran + 25


def chain(minutes, name="t", old=None):
    def one(suffix, pipeline, **fields):
        form = tumbling(f"{minutes} minutes", keys={"renamedFrom": old + suffix} if old else None, **fields)
        return form | {"run": {pipeline: form["run"]["p"]}}

    return {name: one("", "p"), f"{name}d": one("d", "q", dependsOn=[name])}


def assert_no_window_is_lost_or_doubled(world, *pipelines):
    for pipeline in pipelines:
        ran = world.given("a", "b", pipeline=pipeline)
        assert ran[0][0][11:16] == "00:00"
        assert all(one[1] == other[0] for one, other in pairwise(ran)), ran
        assert datetime.fromisoformat(ran[-1][1]) > world.now - timedelta(minutes=35)


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize(("first", "second"), [(chain(10, "u", "t"), chain(15, "u")), (chain(5), chain(15))])
@in_world
async def test_linked_triggers_can_change_again_before_their_last_cut_over(world, first, second, stopped):
    world.triggers = chain(10)
    await world.up()
    await world.advance(1900)
    if stopped:
        await world.command("stop")
    for world.triggers in (first, second):
        await world.up()
        await world.advance(1000 * stopped)
    await world.command("start")
    await world.advance(2 * HOUR)
    await world.up()
    assert list(world.running().values()) == [True, True]
    assert_no_window_is_lost_or_doubled(world, "p", "q")


@pytest.mark.parametrize("change", [{"every": "30 minutes"}, {"at": "00:05"}])
@in_world
async def test_one_removed_during_a_cut_over_takes_up_its_old_windows(world, change):
    await after_an_hour(world)
    for world.triggers in ({"t": tumbling(**change)}, {}):
        await world.up()
    await world.advance(HOUR)
    world.triggers = {"t": tumbling(**change)}
    await world.up()
    await world.advance(2 * HOUR)
    assert_no_window_is_lost_or_doubled(world, "p")


@in_world
async def test_one_replaced_twice_repeats_no_window(world):
    await after_an_hour(world)
    for _ in range(2):
        await world.up(replace=["t"])
    await world.advance(HOUR)
    assert windows(world) == ["00:00-01:00", "01:00-02:00"]


@in_world
async def test_an_upstream_stays_while_old_windows_wait_for_it(world):
    world.triggers = {"up": tumbling(), "down": tumbling("2 hours", dependsOn=["up"])}
    await world.up()
    await world.advance(3 * HOUR)
    world.triggers = {"down": tumbling("30 minutes")}
    with pytest.raises(UserError, match="still wait for up"):
        await world.up()
    world.triggers["up"] = tumbling()
    await world.up()
    await world.advance(3 * HOUR)
    del world.triggers["up"]
    await world.up()
    assert world.running() == {"down--2": True}


@pytest.mark.parametrize("returns", [False, True], ids=["reverted", "removed and returned"])
@in_world
async def test_windows_that_an_interrupted_removal_left_unrun_are_run_when_it_stays(world, returns):
    world.triggers = {"t": tumbling()}
    await world.up()
    await world.advance(600)
    world.triggers = declared = {"t": tumbling("30 minutes")}
    await world.up()
    world.triggers = {}
    with pytest.raises(Crash):
        await world.up(crash=at("DELETE", "/triggers/t$"), after=True)
    await world.advance(2 * 3600)
    for world.triggers in [{}] * returns + [declared]:
        await world.up()
    await world.advance(60)
    assert sorted(windows(world)) == ["00:00-01:00", "01:00-01:30", "01:30-02:00"]


@in_world
async def test_one_that_returns_twice_while_it_is_off_still_owes_its_windows(world):
    world.triggers = declared = {"t": tumbling()}
    await world.up()
    await world.advance(3700)
    await world.command("stop", "t")
    for world.triggers in ({}, declared, {}, declared):
        await world.up()
        await world.advance(1800)
    await world.command("start", "t")
    assert windows(world) == ["00:00-01:00", "01:00-02:00", "02:00-03:00"]


@in_world
async def test_a_generation_that_is_replaced_before_it_begins_runs_nothing_whenever_the_deploy_dies(world):
    world.triggers = {"t": tumbling()}
    await world.up()
    world.triggers = {"u": tumbling(keys={"renamedFrom": "t"})}
    await world.up()
    world.triggers = {"v": tumbling(keys={"renamedFrom": "u"})}
    with pytest.raises(Crash):
        await world.up(crash=at("POST", "/u/stop$"))
    await world.advance(2 * 3600 + 60)
    await world.up()
    await world.advance(2 * 3600)
    assert windows(world) == ["00:00-01:00", "01:00-02:00", "02:00-03:00", "03:00-04:00"]


@in_world
async def test_one_that_came_back_stopped_keeps_its_due_windows_through_a_change_of_type(world):
    world.triggers = declared = {"t": tumbling()}
    await world.up()
    await world.advance(3700)
    await world.command("stop", "t")
    for world.triggers in ({}, declared):
        await world.up()
        await world.advance(3600)
    world.triggers = {"t": {"schedule": {"every": "1 day"}, "run": "q"}}
    await world.up()
    await world.command("start", "t")
    assert windows(world) == ["00:00-01:00", "01:00-02:00", "02:00-03:00"]


@pytest.mark.parametrize("call", [("PUT", "-ledger-"), ("PUT", "/triggers/u$")], ids=["before", "during"])
@in_world
async def test_a_resume_that_meets_the_replacement_of_an_unstarted_generation_doubles_no_window(world, call):
    world.triggers = {"t": tumbling()}
    await world.up()
    await world.command("pause", "t")
    for world.triggers in ({}, {"t": tumbling()}):
        await world.up()
    await world.advance(2 * 3600)
    world.triggers, picks, resumed = {"u": tumbling(keys={"renamedFrom": "t"})}, at(*call), []

    async def resuming():
        if not resumed:
            resumed.append(await world.command("resume"))

    with suppress(UserError):
        await world.up(meddle=world.before(picks, resuming))
    await world.advance(60)
    await world.up()
    await world.advance(2 * 3600)
    assert (resumed, windows(world)) == ([{}], ["00:00-01:00", "01:00-02:00", "02:00-03:00", "03:00-04:00"])


@in_world
async def test_one_that_comes_back_before_its_last_runs_show_repeats_no_window(world):
    world.triggers = declared = {"t": tumbling()}
    await world.up()
    await world.command("stop", "t")
    await world.advance(2 * HOUR + 60)
    await world.control("options", {"queryLag": 20})
    await world.command("start", "t")
    for world.triggers in ({}, declared):
        await world.up()
    await world.control("options", {"queryLag": 0})
    await asyncio.sleep(30)
    assert windows(world) == ["00:00-01:00", "01:00-02:00"]


@in_world
async def test_resume_leaves_to_the_deploy_a_dependent_whose_upstream_a_crash_left_half_replaced(world):
    def chain(every):
        return {"t": tumbling(every), "d": tumbling(every, "d", dependsOn=["t"])}

    for world.triggers in (chain("1 hour"), chain("30 minutes")):
        await world.up()
    await world.command("pause", "t", "d")
    world.triggers = chain("15 minutes")
    with pytest.raises(Crash):
        await world.up(crash=at("PUT", "/triggers/t--3$"), after=True)
    assert await world.command("resume") == {}
    await world.up()
    assert set(world.running().values()) == {True}


@in_world
async def test_a_change_of_type_whose_first_write_failed_takes_in_the_windows_since(world):
    await after_an_hour(world)
    await world.command("stop", "t")
    await world.advance(HOUR)
    world.triggers = {"t": {"schedule": {"every": "1 day"}, "run": "q"}}
    await world.control("faults", {"method": "PUT", "path": "/triggers/t$", "status": 400})
    with pytest.raises(UserError):
        await world.up()
    await world.advance(HOUR)
    await world.up()
    await world.command("start", "t")
    assert windows(world) == ["00:00-01:00", "01:00-02:00", "02:00-03:00"]


@pytest.mark.parametrize("verbs", [["start"], ["pause", "resume"]], ids=" ".join)
@in_world
async def test_a_command_that_moves_a_remade_triggers_start_first_leaves_the_deploy_nothing_to_move(world, verbs):
    await after_an_hour(world)
    failures = []

    async def commanding():
        failures.extend([await world.command(verb, "t") for verb in verbs])

    await world.up(replace=["t"], meddle=world.before(at("POST", "/queryTriggerRuns$"), commanding))
    await world.advance(HOUR)
    assert (failures, windows(world)) == ([{}] * len(verbs), ["00:00-01:00", "01:00-02:00"])


@pytest.mark.parametrize("verbs", [["start"], ["start", "stop"]], ids=" ".join)
@in_world
async def test_commands_wait_for_a_deploy_that_stalls_while_it_moves_a_remade_triggers_start(world, verbs):
    await after_an_hour(world)
    await world.command("stop", "t")
    await world.advance(2 * HOUR)
    tasks = []

    async def commanding():
        return [await world.command(verb, "t") for verb in verbs]

    async def stalling():
        tasks.append(contextvars.Context().run(asyncio.ensure_future, commanding()))
        await asyncio.wait(tasks, timeout=120)

    await world.up(replace=["t"], meddle=world.before(at("DELETE", "/triggers/t$", 2), stalling))
    assert await tasks[0] == [{}] * len(verbs)
    await world.command("start", "t")
    await world.advance(60)
    assert windows(world) == ["00:00-01:00", "01:00-02:00", "02:00-03:00"]
