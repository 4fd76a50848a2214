"""The ledger's stored form, and writing it from several processes."""

import asyncio
import base64
import json
import secrets
import zlib
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest

from adf_triggers.ledger.events import FoundHolding
from adf_triggers.ledger.format import StackName, digest, format_of, owner, pack, prune, unpack
from adf_triggers.ledger.record import Act, Generation, Ledger, Record, Sent
from adf_triggers.model.findings import UserError
from adf_triggers.runtimes.stack import account_id
from tests.lifecycle.forms import blob, clock, schedule, tumbling, windows
from tests.lifecycle.virtual_time import in_world
from tests.lifecycle.world import NOW, STACK, Crash, at

HOUR = 3600
in_factory = pytest.mark.parametrize("make_world", ["factory"], indirect=True)


def ledger_of(names, **fields):
    def record(name):
        generation = Generation(name=name, on=True, made=NOW, started=NOW)
        return Record(id=name, title=name, enabled=True, generations=[generation], modified=NOW, **fields)

    return Ledger(records={name: record(name) for name in names})


def stored(ledger):
    return {"name": STACK.ledger, "properties": pack(ledger, STACK)}


def test_the_name_is_fixed_by_organisation_project_and_stack():
    assert STACK.ledger == "adf-triggers-ledger-e0737093d11082cc"
    assert StackName("other", "test", "dev").ledger != STACK.ledger
    assert owner(stored(Ledger())) == STACK


def test_format_1_opens_whole():
    """This file is what users have stored. It must open in every later release, and is never regenerated."""
    sample = json.loads(Path(__file__).with_name("ledger_format_1.json").read_text())
    ledger, old = unpack(sample["trigger"], NOW), sample["content"]["entries"]["hourly--2"]
    hourly, poll = (record.model_dump(mode="json") for record in ledger.records.values())
    assert (hourly["id"], hourly["title"], hourly["former_titles"]) == (old["origin"], old["title"], old["former"])
    assert (hourly["enabled"], hourly["modified"], hourly["filled"]) == (True, old["modified"], old["filled"])
    sent = {key: value for key, value in old["sent"][0].items() if key != "doubted"}
    assert hourly["sent"] == [sent | {"window_start": None, "rest": [], "pipeline": "", "given": {}}]
    (generation,), (app,) = hourly["generations"], poll["generations"]
    assert generation["windows"] == {key: old[key] for key in ("start", "until", "declared_start", "pinned")}
    assert [generation[key] for key in ("name", "replaces", "verbatim")] == [old["name"], old["reborn"], True]
    assert hourly["journal"]["holds"] == {old["holds"][0]["name"]: ""}
    assert [hourly["outages"][0][key] for key in ("start", "end", "looked")] == list(old["gaps"][0].values())
    trip = {"since": old["halt"]["since"], "by": None, "reason": "why", "run": "run-1"}
    assert hourly["halts"] == poll["halts"] == {"tripped": trip}
    assert (poll["title"], app["name"], app["runtime"]) == ("poll", "adf-poll", "logic")
    assert ledger.freeze.model_dump(mode="json")["since"] == sample["content"]["pause"]["since"]
    assert unpack(stored(ledger), NOW) == ledger


def test_a_factory_s_worth_of_triggers_fits():
    ledger = ledger_of(f"load_{number}_daily" for number in range(5000))
    assert unpack(stored(ledger), NOW) == ledger


@pytest.mark.parametrize("reason", [lambda: "freeze", lambda: secrets.token_hex(100)], ids=["alike", "all different"])
def test_histories_give_way_so_that_a_thousand_triggers_fit(reason):
    ledger = ledger_of(f"load_{number}" for number in range(1000))
    for record in list(ledger.records.values())[1:]:
        record.history = tuple(Act("stop", NOW + timedelta(hours=hour), "ann", reason()) for hour in range(8))
    newest = ledger.records["load_1"].history[-1]
    prune(ledger, NOW)
    assert [len(ledger.records["load_1"].history), ledger.records["load_1"].history[-1]] == [5, newest]
    assert unpack(stored(ledger), NOW) == ledger
    assert len(ledger.records["load_1"].history) == (5 if newest.reason == "freeze" else 0)


def test_one_past_the_cap_is_refused():
    with pytest.raises(UserError, match="two stacks"):
        pack(ledger_of(secrets.token_hex(100) for _ in range(3000)), STACK)


@pytest.mark.parametrize("annotations", [None, [], ["format 1", "not base64!"], ["format 2", 7], ["finance"]])
def test_a_wiped_or_damaged_one_counts_as_lost(annotations):
    assert unpack({"properties": {"annotations": annotations}}, NOW) is None


def test_one_from_a_later_release_is_not_overwritten():
    with pytest.raises(UserError, match="Upgrade"):
        unpack({"properties": {"annotations": ["format 3", ""]}}, NOW)


def test_pruning_keeps_the_newest_runs_and_every_open_claim():
    sent = [Sent(key=str(number), at=NOW, run="r") for number in range(1500)]
    ledger = ledger_of("a", sent=[Sent(key="open", at=NOW - timedelta(days=90)), *sent])
    prune(ledger, NOW)
    assert [found.key for found in ledger.records["a"].sent] == ["open", *map(str, range(500, 1500))]


@in_world
async def test_changes_from_two_processes_are_batched_and_none_is_lost(world):
    def add(name):
        return lambda ledger: ledger.records.update(ledger_of([name]).records)

    async with world.connect() as (first, _):
        await first.store.change(add("start"))
        async with world.connect() as (second, _):
            world.writes()
            stores = [first.store, second.store] * 20
            await asyncio.gather(*(store.change(add(f"t{number}")) for number, store in enumerate(stores)))
    assert len(world.ledger().records) == 41
    assert len(world.writes()) == 3


@in_world
async def test_a_change_whose_reply_is_lost_is_applied_once(world):
    async with world.connect() as (stack, _):
        await stack.store.change(lambda ledger: ledger.records.update(ledger_of("a").records))
        await world.fault("PUT", "-ledger-", drop=True)
        await stack.store.commit("a", FoundHolding(NOW))
    assert len(world.ledger().records["a"].backlog) == 1


# A stack that the release with format 1 left in the middle of something.


def entry(name, **fields):
    return {"name": name, "title": name.partition("--")[0], "enabled": True, "started": NOW} | fields


def write_format_1(world, *entries):
    """Put that ledger in place of ours, and take away the journals, which that release did not have."""
    content = json.dumps({"entries": {one["name"]: one for one in entries}}, default=lambda time: time.isoformat())
    annotations = ["format 1", base64.b64encode(zlib.compress(content.encode())).decode()]
    world.call("PUT", f"triggers/{STACK.ledger}", {"properties": pack(Ledger(), STACK) | {"annotations": annotations}})
    for name in world.subscriptions():
        if "journal" in name:
            world.arm("DELETE", f"{world.lake}/providers/Microsoft.EventGrid/eventSubscriptions/{name}")


def open_hold(world, name="adf-triggers-hold-0"):
    account = account_id(world.id, STACK)
    world.arm("PUT", f"{account}/queueServices/default/queues/{name}", {"properties": {}})
    queue = {"resourceId": account, "queueName": name, "queueMessageTimeToLiveInSeconds": -1}
    properties = {"destination": {"endpointType": "StorageQueue", "properties": queue}, "filter": {}}
    world.arm(
        "PUT", f"{world.lake}/providers/Microsoft.EventGrid/eventSubscriptions/{name}", {"properties": properties}
    )
    return {"name": name, "scope": world.lake.lower(), "since": world.now}


async def assert_settled(world, running):
    await world.advance(60)
    await world.up()
    assert (world.running(), format_of(world.listed()[STACK.ledger])) == (running, "2")
    assert not [name for name in world.subscriptions() if "-hold-" in name or "-breaker-" in name]
    world.writes()
    await world.up()
    assert world.writes() == []


@in_factory
@pytest.mark.parametrize("deploys_first", [True, False])
@pytest.mark.parametrize("pending", [True, False])
@in_world
async def test_format_1_in_a_pause(world, pending, deploys_first):
    world.triggers = {"b": blob()}
    await world.up()
    await world.advance(60)
    halt = {"kind": "paused", "since": world.now, "pending": pending}
    write_format_1(world, entry("b", halt=halt, holds=[open_hold(world)]))
    if not pending:
        world.call("POST", "triggers/b/stop")
    await world.advance(60)
    world.upload("1.csv")
    await world.advance(60)
    if deploys_first:
        await world.up()
        assert world.running() == {"b": False}
    world.upload("2.csv")
    await world.advance(60)
    assert await world.command("resume", "b") == {}
    await assert_settled(world, {"b": True})
    assert world.given("a") == ["1.csv", "2.csv"]


@in_factory
@pytest.mark.parametrize("recorded", [True, False])
@in_world
async def test_format_1_in_a_trip(world, recorded):
    world.triggers = {"b": blob(keys={"stopOnFailure": True})}
    await world.up()
    await world.control("faults", {"pipeline": "p"})
    await world.advance(60)
    world.upload("fails.csv")
    tripped = world.now
    await world.advance(60)
    (run,) = (run["runId"] for run in world.runs() if run["pipelineName"] != "p")
    hold = open_hold(world, f"adf-triggers-breaker-{digest(str(STACK), world.id.lower(), 'b')}")
    known = {"halt": {"kind": "tripped", "since": tripped, "run": run}, "holds": [hold], "known_trips": [run]}
    write_format_1(world, entry("b", **known if recorded else {}))
    world.upload("held.csv")
    await world.up()
    assert world.running() == {"b": False}
    assert await world.command("resume", "b") == {}
    await assert_settled(world, {"b": True})
    assert world.given("a") == ["fails.csv", "fails.csv", "held.csv"]


@in_factory
@pytest.mark.parametrize("stage", ["edit", "rename begun", "rename taken over"])
@in_world
async def test_format_1_after_a_crash_with_a_start_owed(world, stage):
    world.triggers = {"x": schedule()}
    await world.up()
    debt = {"since": world.now}
    world.triggers = {"x": schedule(v="2")} if stage == "edit" else {"y": schedule(renamedFrom="x")}
    with pytest.raises(Crash):
        await world.up(crash=at("PUT", "/triggers/[xy]$"), after=True)
    world.call("POST", "triggers/x/stop")
    entries = {
        "edit": [entry("x", debt=debt)],
        "rename begun": [entry("x", debt=debt), entry("y", follows="x", started=None)],
        "rename taken over": [entry("x", retired=True), entry("y", debt=debt, former=["x"], origin="x")],
    }
    write_format_1(world, *entries[stage])
    await world.advance(120)
    await world.up()
    await assert_settled(world, dict.fromkeys(world.triggers, True))
    assert (clock(world.given("a")), list(world.ledger().records)) == (["00:01", "00:02", "00:03"], ["x"])


@in_factory
@pytest.mark.parametrize("finished", [True, False])
@in_world
async def test_format_1_in_a_cut_over(world, finished):
    world.triggers = {"t": tumbling()}
    await world.up()
    world.triggers = {"t": tumbling("30 minutes")}
    with suppress(Crash):
        await world.up(crash=None if finished else at("PUT", "/triggers/t--2$"), after=True)
    start, until = (NOW.replace(hour=hour, second=0) for hour in (0, 1))
    successor = {"former": ["t"], "origin": "t"} if finished else {"follows": "t", "started": None}
    write_format_1(world, entry("t", start=start, until=until), entry("t--2", start=until, **successor))
    await world.up()
    await world.advance(2 * HOUR)
    await assert_settled(world, {"t--2": True})
    assert windows(world) == ["00:00-01:00", "01:00-01:30", "01:30-02:00"]
