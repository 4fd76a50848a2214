"""Each event that an outage of ours costs its run is replayed once, and no other is."""

import pytest

from adf_triggers.catchup.pacing import MOST_QUEUED
from adf_triggers.ledger.transitions import UNDER_WAY
from adf_triggers.model.findings import UserError
from tests.lifecycle.forms import blob, event
from tests.lifecycle.virtual_time import in_world
from tests.lifecycle.world import STACK, Crash, at

pytestmark = pytest.mark.parametrize("make_world", ["factory"], indirect=True)

DAY = 86400


async def deployed(world, **triggers):
    world.triggers = triggers
    await world.up()
    await world.advance(60)


async def upload(world, *names):
    """Apart in time from what comes before and after."""
    await world.advance(10)
    for name in names:
        world.upload(name)
    await world.advance(10)


def warnings(plan):
    return " ".join(finding.message for finding in plan.findings)


@pytest.mark.parametrize("outage", ["edit", "pause"])
@pytest.mark.parametrize(
    ("late", "repeats", "size"),
    [({"lag": 600}, 0, 1), ({"to": "queue", "lag": 600}, 0, 1),
     ({"to": "queue", "status": 503, "times": 6}, 0, 1), (None, 1, 1), (None, 0, 1_000_000)],
    ids=["late", "late for us", "retried", "repeated", "1 MB"],
)  # fmt: skip
@in_world
async def test_troubled_events_each_run_once(world, outage, late, repeats, size):
    await deployed(world, e=event())
    await world.control("options", {"eventRepeat": repeats})
    if late:
        await world.control("deliveries", late)
    sent = []

    def publish():
        sent.append(f"order-{len(sent)}")
        world.publish(sent[-1], filler="x" * size)

    async def publishing(send, method, url):
        if url.partition("?")[0].endswith(("/stop", "/start")):
            publish()
        return await send()

    publish()
    await world.advance(30)
    if outage == "edit":
        world.triggers = {"e": event(v="2")}
        await world.up(meddle=publishing)
    else:
        await world.command("pause", "e")
        publish()
        await world.advance(30)
        assert await world.command("resume", "e") == {}
    publish()
    for seconds in (60, 3600, 2 * DAY):
        await world.advance(seconds)
        await world.up()
    assert (world.given("a"), world.journals()) == (sent, ["recent"])


@pytest.mark.parametrize("then", ["discard", "revert"])
@in_world
async def test_events_that_an_edit_stops_matching_are_kept_until_they_are_discarded(world, then):
    await deployed(world, b=blob())
    await world.command("pause", "b")
    await upload(world, "a.csv", "b.txt")
    await deployed(world, b=blob(suffix=".csv"))
    assert await world.command("resume", "b") == {}
    await world.advance(10 * DAY)
    assert ("--discard" in warnings(await world.up()), world.given("a")) == (True, ["a.csv"])
    if then == "discard":
        assert await world.command("resume", "b", discard=True) == {}
    await deployed(world, b=blob())
    await world.up()
    assert world.given("a") == ["a.csv", *["b.txt"] * (then == "revert")]
    assert not warnings(await world.up())


@pytest.mark.parametrize("size", [1, 1_000_000])
@in_world
async def test_what_is_discarded_stays_so_through_the_next_edit(world, size):
    await deployed(world, e=event())
    await world.command("pause", "e")
    await world.advance(10)
    world.publish("unwanted", filler="x" * size)
    await world.advance(10)
    assert await world.command("resume", "e", discard=True) == {}
    await world.advance(600)
    await deployed(world, e=event(v="2"))
    assert (world.given("a"), world.running()) == ([], {"e": True})


@pytest.mark.parametrize("when", ["paused", "resumed"])
@in_world
async def test_a_lost_ledger_loses_and_doubles_no_event(world, when):
    await deployed(world, b=blob())
    await upload(world, "1.csv")
    await world.command("pause", "b")
    await upload(world, "2.csv")
    if when == "resumed":
        await world.command("resume", "b")
    world.call("DELETE", f"triggers/{STACK.ledger}")
    await upload(world, "3.csv")
    await deployed(world, b=blob(v="2"))
    assert world.running() == {"b": when == "resumed"}
    assert await world.command("resume", "b") == {}
    assert (world.given("a"), world.journals()) == (["1.csv", "2.csv", "3.csv"], ["recent"])


@pytest.mark.parametrize("how", ["command", "portal", "disabled", "removed"])
@in_world
async def test_events_in_a_stop_are_not_replayed(world, how):
    async def turn(verb):
        if how == "command":
            await world.command(verb, "b")
        elif how == "portal":
            world.call("POST", f"triggers/b/{verb}")
        else:
            world.triggers = {} if (how, verb) == ("removed", "stop") else {"b": blob(keys={"enabled": verb != "stop"})}
            await world.up()

    await deployed(world, b=blob())
    await turn("stop")
    await upload(world, "dropped.csv")
    if how == "portal":  # We cannot see such a stop, so only time tells its events from those that ours cut off.
        await world.advance(UNDER_WAY.total_seconds())
    await turn("start")
    await upload(world, "kept.csv")
    await deployed(world, b=blob(v="2"))
    assert world.given("a") == ["kept.csv"]


@in_world
async def test_a_stop_in_a_pause_keeps_what_was_held_and_drops_the_rest(world):
    await deployed(world, b=blob())
    await world.command("pause", "b")
    await upload(world, "held.csv")
    await world.command("stop", "b")
    await upload(world, "dropped.csv")
    await world.command("start", "b")
    assert world.given("a") == ["held.csv"]


@in_world
async def test_an_edit_holds_events_after_a_start_that_crashed(world):
    await deployed(world, b=blob())
    await world.command("stop", "b")
    await world.advance(60)
    with pytest.raises(Crash):
        await world.command("start", "b", crash=at("POST", "/start$"), after=True)
    await world.advance(60)
    world.triggers = {"b": blob(v="2")}
    with pytest.raises(Crash):
        await world.up(crash=at("PUT", "/triggers/b$"))
    await upload(world, "held.csv")
    await world.up()
    assert world.given("a") == ["held.csv"]


@in_world
async def test_a_replay_never_overflows_the_queue_of_a_pipeline_with_concurrency(world):
    world.call(
        "PUT", "pipelines/p", {"properties": world.call("GET", "pipelines/p")["properties"] | {"concurrency": 8}}
    )
    await deployed(world, b=blob())
    await world.control("durations", {"pipeline": "p", "seconds": 5})
    world.sandbox.cloud.clock.let_run()
    await world.command("pause", "b")
    await upload(world, *(names := [f"{number:03}.csv" for number in range(2 * MOST_QUEUED + 15)]))
    assert await world.command("resume", "b", at_once=500) == {}
    assert world.given("a") == names


@in_world
async def test_events_that_share_an_id_each_run(world):
    world.triggers = {"e": event()}
    await world.up()
    world.publish("same", id="before")
    await world.command("pause")
    for name in ("first", "second"):
        world.publish("same", id=name)
    assert await world.command("resume") == {}
    assert world.given("a") == ["before", "first", "second"]


@in_world
async def test_held_events_are_found_after_a_rename_and_a_lost_ledger(world):
    world.triggers = {"e": event()}
    await world.up()
    await world.command("pause")
    world.publish("held")
    world.triggers = {"f": event(renamedFrom="e")}
    await world.up()
    world.call("DELETE", f"triggers/{STACK.ledger}")
    await world.up()
    assert await world.command("resume") == {}
    assert world.given("a") == ["held"]


@pytest.mark.parametrize("titles", [["f"], ["f", "g"]])
@in_world
async def test_a_renamed_trigger_knows_its_markers_and_runs_after_a_lost_ledger(world, titles):
    world.triggers = {"e": event(once=True)}
    await world.up()
    for old, new in zip(["e", *titles], titles, strict=False):
        await world.advance(60)
        world.publish(old, subject=f"orders/{old}")
        await world.advance(60)
        world.triggers = {new: event(once=True, renamedFrom=old)}
        await world.up()
    world.triggers = {new: event(once=True), "e": event("reused", once=True)}
    await world.up()
    before = {key: (one.title, one.former_names.keys()) for key, one in world.ledger().records.items()}
    ran = world.given("a", "v")
    world.call("DELETE", f"triggers/{STACK.ledger}")
    await world.up()
    assert {key: (one.title, one.former_names.keys()) for key, one in world.ledger().records.items()} == before
    world.publish("again", subject="orders/e")
    world.triggers[new] = event("edited", once=True)
    await world.up()
    assert world.given("a", "v") == sorted([*ran, ("again", "reused")])


@in_world
async def test_the_advised_discard_spares_an_event_that_is_owed(world):
    world.triggers = {"e": event()}
    await world.up()
    await world.command("pause")
    await world.advance(5)
    world.publish("unmatched", subject="old/1")
    world.publish("large", subject="new/1", padding="x" * 100_000)
    world.triggers["e"]["event"]["subjectPrefix"] = "new/"
    await world.advance(5)
    await world.up()
    await world.command("resume")
    await world.advance(600)
    await world.command("resume", discard=True)
    plan = await world.up()
    assert (world.given("a"), plan.findings) == (["large"], [])


@in_world
async def test_an_empty_blob_that_was_ignored_stays_so_when_the_trigger_comes_to_take_them(world):
    world.triggers = {"b": blob()}
    await world.up()
    await world.advance(60)
    world._json("PUT", "/blob/lake/raw/empty", b"", {"x-ms-blob-type": "BlockBlob", "x-ms-version": "2023-11-03"})
    await world.advance(60)
    world.triggers = {"b": blob(ignoreEmpty=False)}
    await world.up()
    assert (world.given("a"), world.running()) == ([], {"b": True})


@pytest.mark.parametrize("how", ["refused", "killed"])
@in_world
async def test_a_late_event_for_the_subscription_that_a_failed_start_left_runs_once(world, how):
    await deployed(world, e=event())
    await world.advance(DAY)
    world.triggers = {"e": event(v="2")}
    if how == "refused":
        await world.control("faults", {"method": "POST", "path": "/e/start$", "status": 400, "times": 1})
    with pytest.raises((UserError, Crash)):
        await world.up(crash=at("POST", "/e/start$") if how == "killed" else None)
    await world.control("deliveries", {"to": "trigger", "lag": 120})
    await world.advance(10)
    world.publish("late")
    for seconds in (10, 3600):
        await world.advance(seconds)
        await world.up()
    assert world.given("a") == ["late"]
