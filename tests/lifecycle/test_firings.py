"""No firing is lost or doubled: schedules are made up, and events are held and replayed."""

import asyncio

import pytest

from adf_triggers.model.findings import UserError
from tests.lifecycle.forms import blob, clock, event, retimed, schedule
from tests.lifecycle.targets import everywhere
from tests.lifecycle.virtual_time import in_world
from tests.lifecycle.world import Crash, at


async def edit_with_a_gap(world, seconds, **keys):
    world.triggers = {"s": schedule(**keys)}
    await world.up()
    world.triggers = {"s": retimed(**keys)}
    await world.fault("PUT", "/triggers/s$", advance=seconds)


@pytest.mark.parametrize(("mode", "made"), [("all", ["00:01", "00:02", "00:03"]), ("latest", ["00:03"]), ("none", [])])
@everywhere
@in_world
async def test_the_gap_is_made_up_with_the_new_parameters(world, mode, made):
    await edit_with_a_gap(world, 180, catchUp=mode)
    await world.up()
    assert clock(world.given("a")) == made
    assert world.given("v") == ["2"] * len(made)
    assert not world.ledger().records["s"].outages


@everywhere
@in_world
async def test_a_firing_at_either_edge_of_the_gap_is_made_once(world):
    await world.control("options", {"queryLag": 20})
    await edit_with_a_gap(world, 60)
    await world.fault("POST", "/stop$", advance=40)
    await world.up()
    await asyncio.sleep(60)
    assert clock(world.given("a")) == ["00:01", "00:02"]


@pytest.mark.parametrize("fault", [{"drop": True}, {"status": 500}, {"status": 504, "after": True}, {"status": 429}])
@everywhere
@in_world
async def test_a_fault_in_create_run_neither_loses_nor_doubles(world, fault):
    await world.control("options", {"queryLag": 10})
    await edit_with_a_gap(world, 180)
    await world.fault("POST", "/createRun$", times=2, **fault)
    await world.up()
    await asyncio.sleep(60)
    assert clock(world.given("a")) == ["00:01", "00:02", "00:03"]


@everywhere
@in_world
async def test_a_run_that_cannot_be_seen_is_reported_and_not_sent_again(world):
    await world.control("options", {"queryLag": 300})
    await edit_with_a_gap(world, 60)
    await world.fault("POST", "/createRun$", drop=True)
    await world.up()
    assert [notice.level for notice in world.notices] == ["uncertain"]
    await asyncio.sleep(300)
    await world.up()
    assert clock(world.given("a")) == ["00:01"]
    assert not world.ledger().records["s"].outages


@everywhere
@in_world
async def test_a_run_that_was_recorded_and_never_sent_is_sent_once_that_is_sure(world):
    world.triggers = {"s": schedule("1 hour")}
    await world.up()
    world.triggers = {"s": retimed("1 hour")}
    await world.fault("PUT", "/triggers/s$", advance=3600)
    with pytest.raises(Crash):
        await world.up(crash=at("POST", "/createRun$"))
    await world.up()
    assert world.given("a") == []
    await world.advance(900)
    await world.up()
    assert clock(world.given("a")) == ["01:00"]


def running(*pipelines, v="2"):
    return {"run": {name: {"a": "@trigger().scheduledTime", "v": v} for name in pipelines}}


async def edit_while_stopped(world, keys):
    """So that what an earlier deploy left is first looked at under the new definition."""
    await world.command("pause", "s")
    await world.control("faults", method="DELETE")
    world.triggers = {"s": retimed("1 hour") | keys}
    await world.up()
    await world.advance(900)
    await world.command("resume", "s")


@pytest.mark.parametrize("edit", [running("p", v="3"), running("q")])
@everywhere
@in_world
async def test_a_run_whose_reply_was_lost_is_known_again_after_an_edit(world, edit):
    await edit_with_a_gap(world, 3600, every="1 hour")
    with pytest.raises(Crash):
        await world.up(crash=at("POST", "/createRun$"), after=True)
    await edit_while_stopped(world, edit)
    assert [(run["pipelineName"], run["parameters"]["v"]) for run in world.runs()] == [("p", "2")]


@pytest.mark.parametrize("pipelines", ["q", "qp", "pq"])
@in_world
async def test_a_firing_that_was_half_made_up_gets_the_rest_whatever_their_order_by_then(world, pipelines):
    await edit_with_a_gap(world, 3600, every="1 hour")
    world.triggers["s"] |= running("p", "q")
    await world.fault("POST", "/q/createRun$", status=400, times=9)
    await world.up()
    assert (clock(world.given("a")), world.given("a", pipeline="q")) == (["01:00"], [])
    await edit_while_stopped(world, running(*pipelines))
    assert clock(world.given("a")) == clock(world.given("a", pipeline="q")) == ["01:00"]


@in_world
async def test_an_event_that_was_half_replayed_gets_the_rest_when_its_first_pipeline_is_gone(world):
    given = {"a": "@triggerBody().fileName"}
    world.triggers = {"b": blob() | {"run": {"p": given, "q": given}}}
    await world.up()
    await world.command("pause", "b")
    world.upload("one.csv")
    await world.fault("POST", "/q/createRun$", status=400, times=9)
    assert await world.command("resume", "b")
    await world.command("pause", "b")
    await world.control("faults", method="DELETE")
    assert (world.given("a"), world.given("a", pipeline="q")) == (["one.csv"], [])
    world.triggers = {"b": blob() | {"run": {"q": given}}}
    await world.up()
    await world.command("resume", "b")
    assert world.given("a") == world.given("a", pipeline="q") == ["one.csv"]


@everywhere
@in_world
async def test_many_missed_firings_stay_recorded_and_every_deploy_says_so(world):
    await edit_with_a_gap(world, 26 * 60)
    await world.up()
    assert (world.given("a"), world.running()) == ([], {"s": True})
    world.writes()
    for _ in range(2):
        (finding,) = (await world.up()).findings
        assert "26 missed firings" in finding.message
        assert "adf-triggers backfill" in finding.message
    assert world.writes() == []


def uploading(world, names):
    """Upload a blob before every call that the deploy makes."""

    async def meddle(send, method, url):
        if len(names) < 200:
            names.append(f"{len(names):03}.csv")
            world.upload(names[-1])
        return await send()

    return meddle


@in_world
async def test_blobs_that_arrive_throughout_an_update_each_run_once(world):
    await world.control("options", {"provisioning": 3, "eventLag": 2, "eventJitter": 4, "eventRepeat": 0.3})
    await world.control("options", {"queryLag": 15, "eventEncoding": "mixed"})
    world.triggers = {"b": blob()}
    await world.up()
    world.triggers, names = {"b": blob(v="2")}, []
    await world.up(meddle=uploading(world, names))
    await asyncio.sleep(60)
    assert world.given("a") == names
    assert world.journals() == ["recent"]


@in_world
async def test_deletions_and_the_new_filter_are_held(world):
    world.upload("old/gone.csv")
    world.triggers = {"b": blob(prefix="old/")}
    await world.up()
    world.triggers = {"b": blob(events=["created", "deleted"], suffix=".csv")}
    with pytest.raises(Crash):
        await world.up(crash=at("PUT", "/triggers/b$"))
    world.delete_blob("old/gone.csv")
    world.upload("new/made.csv")
    world.upload("old/skipped.txt")
    await world.up()
    assert world.given("a") == ["gone.csv", "made.csv"]


@pytest.mark.parametrize("payloads", [True, False])
@in_world
async def test_custom_events_are_told_apart_even_where_runs_do_not_name_them(world, payloads):
    await world.control("options", {"customEventPayload": payloads})
    world.triggers = {"e": event()}
    await world.up()
    world.triggers, sent = {"e": event() | {"description": "new"}}, []

    async def publishing(send, method, url):
        if url.partition("?")[0].endswith(("/stop", "/start", "/triggers/e")):
            sent.append(f"order-{len(sent)}")
            world.publish(sent[-1])
        return await send()

    await world.up(meddle=publishing)
    assert world.given("a") == sent


@in_world
async def test_a_long_backlog_of_events_waits_for_consent(world):
    world.triggers = {"b": blob()}
    await world.up()
    world.triggers = {"b": blob(v="2")}
    with pytest.raises(Crash):
        await world.up(crash=at("PUT", "/triggers/b$"))
    for number in range(26):
        world.upload(f"{number}.csv")
    await world.advance(86400)
    await world.up()
    assert (world.given("a"), world.running()) == ([], {"b": True})
    assert [finding.rule for finding in (await world.preview()).findings] == ["unfilled-gap"]


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize("how", ["rename", "replace", "recase"])
@everywhere
@in_world
async def test_a_rename_or_replacement_keeps_the_run_state_and_fires_once(world, how, running):
    world.triggers = {"s": schedule(), "b": blob() | {"run": {"q": {"a": "@triggerBody().fileName"}}}}
    world.triggers = first = world.native(world.triggers)
    await world.up()
    for name in [] if running else world.triggers:
        world.call("POST", f"triggers/{name}/stop")
    if how == "rename":
        world.triggers = {f"{name}2": form | {"renamedFrom": name} for name, form in world.triggers.items()}
    elif how == "recase":
        world.triggers = {name.upper(): form for name, form in world.triggers.items()}
    await world.fault("PUT", "/triggers/s2?$", advance=120)
    names = []
    await world.up(
        replace=("s", "b") if how == "replace" else (), meddle=uploading(world, names) if "b" in first else None
    )
    await world.advance(180 if how == "recase" else 60)
    assert world.running() == dict.fromkeys(world.triggers if how == "rename" else first, running)
    assert clock(world.given("a")) == ["00:01", "00:02", "00:03"] * running
    assert world.given("a", pipeline="q") == names * running
    world.writes()
    await world.up()
    assert world.writes() == []


@everywhere
@in_world
async def test_a_new_name_without_renamed_from_is_refused(world):
    world.triggers = {"old": schedule()}
    await world.up()
    world.triggers = {"new": schedule()}
    with pytest.raises(UserError, match="renamedFrom: old"):
        await world.up()


@in_world
async def test_a_change_of_type_keeps_running_and_a_refused_one_is_put_back(world):
    world.triggers = {"x": schedule()}
    await world.up()
    world.triggers = {"x": blob()}
    await world.fault("PUT", "/triggers/x$", status=400)
    with pytest.raises(UserError):
        await world.up()
    assert (world.live()["x"]["type"], world.running()) == ("ScheduleTrigger", {"x": True})
    await world.up()
    assert (world.live()["x"]["type"], world.running()) == ("BlobEventsTrigger", {"x": True})


@pytest.mark.parametrize("lag", [0, 20])
@in_world
async def test_a_breaker_that_trips_in_the_gap_cancels_the_debt(world, lag):
    await world.control("options", {"queryLag": lag})
    world.triggers = {"s": schedule("1 hour", stopOnFailure=True)}
    await world.up()
    await world.control("durations", {"pipeline": "p", "seconds": 600})
    await world.control("faults", {"pipeline": "p"})
    await world.advance(3600)
    world.triggers["s"]["description"] = "edited"
    await world.fault("PUT", "/triggers/s$", advance=700)
    await world.up()
    assert world.running() == {"s": False}
    assert set(world.ledger().records["s"].halts) == {"tripped"}


@in_world
async def test_what_a_breaker_held_is_replayed_after_a_start_in_the_portal(world):
    world.triggers = {"b": blob(keys={"stopOnFailure": True})}
    await world.up()
    await world.control("faults", {"pipeline": "p"})
    world.upload("fails.csv")
    await world.advance(60)
    assert world.running() == {"b": False}
    world.upload("held.csv")
    await world.up()
    assert world.running() == {"b": False}
    world.call("POST", "triggers/b/start")
    await world.up()
    assert (world.given("a"), world.journals()) == (["fails.csv", "held.csv"], ["recent"])


@pytest.mark.parametrize("change", ["unguarded", "renamed", "removed"])
@in_world
async def test_what_a_breaker_holds_outlives_the_breaker_but_not_the_trigger(world, change):
    world.triggers = {"b": blob(keys={"stopOnFailure": True})}
    await world.up()
    await world.control("faults", {"pipeline": "p"})
    world.upload("fails.csv")
    await world.advance(60)
    world.upload("held.csv")
    world.triggers = {"unguarded": {"b": blob()}, "renamed": {"c": blob(keys={"renamedFrom": "b"})}, "removed": {}}[
        change
    ]
    await world.up()
    for name in world.triggers:
        assert world.running() == {name: False}
        world.upload("later.csv")
        world.call("POST", f"triggers/{name}/start")
        await world.up()
        assert world.given("a") == ["fails.csv", "held.csv", "later.csv"]
    assert len(world.subscriptions()) == 2 * len(world.triggers)
