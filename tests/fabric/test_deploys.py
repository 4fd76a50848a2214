"""What a deploy to Fabric must see to beyond the lifecycle's own tests."""

import json
import re
from functools import partial

import pytest

from adf_triggers.model.fabric_items import NO_WORKSPACE
from adf_triggers.model.findings import UserError
from adf_triggers.operations import switching
from tests.lifecycle.forms import clock, retimed, schedule
from tests.lifecycle.world import Crash, at
from tests.operations.terminal import write
from tests.sandbox import fabric
from tests.sandbox.local import activity

HOUR = 3600


def test_an_edit_in_place_reads_the_schedules_once(cli):
    cli.deploy(s=schedule("1 hour"))
    calls = cli.world.sandbox.cloud.calls
    calls.clear()
    cli.deploy(s=schedule("1 hour", v="2"))
    # The model of the engine reads once more after its write, as a provider does.
    assert [call["method"] for call in calls if "/schedules" in call["path"]] == ["GET", "GET"]


@pytest.mark.parametrize("way", ["portal", "stop"])
@pytest.mark.parametrize("call", [("PUT", "-ledger-"), ("PUT", "/triggers/s$")])
def test_a_stop_that_crosses_an_edit_in_place_stands(cli, call, way):
    world = cli.world
    cli.deploy(s=schedule("1 hour"))

    async def stop():
        world.switch("s", on=False) if way == "portal" else await world.command("stop", "s")

    world.triggers = {"s": schedule("1 hour", v="2")}
    cli.do(world.up(meddle=world.before(at(*call), stop)))
    cli.deploy(s=retimed("1 hour", v="3"))
    cli.advance(HOUR)
    assert (world.running(), world.runs()) == ({"s": False}, [])


def test_a_stop_that_a_rename_overtakes_reaches_the_new_name(cli):
    world = cli.world
    cli.deploy(s=schedule("1 hour"))

    async def rename():
        world.triggers = {"t": schedule("1 hour", renamedFrom="s")}
        await world.up()

    async def stop(stack, live):
        return await switching.halt(stack, list(stack.store.ledger.records.values()), live, "stopped")

    assert not cli.do(world.process(stop, meddle=world.before(at("PUT", "-ledger-"), rename)))
    assert world.running() == {"t": False}


def test_a_resume_that_a_change_of_times_overtakes_leaves_the_new_times(cli):
    world = cli.world
    cli.deploy(s=schedule("20 minutes"))
    cli.do(world.command("pause", "s"))
    world.triggers = {"s": schedule("1 hour")}

    async def resume(stack, live):
        await stack.service.start("s")

    cli.do(world.process(resume, meddle=world.before(at("POST", "/start$"), world.up)))
    assert [len(one["configuration"]["times"]) for one in world.schedules("s")] == [24]


@pytest.mark.parametrize("is_sent", [True, False])
@pytest.mark.parametrize("change", [{"s": schedule("1 hour", v="2")}, {"s": retimed("1 hour")}, {"t": schedule()}])
def test_a_revert_outlasts_the_write_of_a_killed_deploy(cli, change, is_sent):
    world, files = cli.world, {"s": schedule("1 hour")}
    cli.deploy(**files)
    cli.control("options", provisioning=40)
    world.triggers = files | change
    with pytest.raises(Crash):
        cli.do(world.up(crash=at("PUT", "/triggers/[st]$"), after=is_sent))
    world.triggers = files
    cli.deploy()
    cli.wait(60)
    cli.advance(HOUR)
    assert (world.given("v"), world.running()) == (["1"], {"s": True})
    world.writes()
    cli.deploy()
    assert world.writes() == []


def test_a_revert_sees_the_pipeline_that_a_killed_deploy_was_publishing(cli):
    async def publish(stack, _, seconds):
        await stack.service.all("pipelines")
        await stack.publish("slow", {"activities": [fabric.wait(seconds)]})

    cli.do(cli.world.process(partial(publish, seconds=1)))
    cli.control("options", provisioning=40)
    with pytest.raises(Crash):
        cli.do(cli.world.process(partial(publish, seconds=2), crash=at("POST", "/updateDefinition$"), after=True))
    cli.control("options", provisioning=0)
    write(
        cli.folder / "workspace/slow.DataPipeline/pipeline-content.json",
        {"properties": {"activities": [fabric.wait(1)]}},
    )
    cli.config |= {"pipelines": {"folder": "workspace", "publish": True}}
    cli.write_files({})
    assert "slow" in cli("plan").out


@pytest.mark.parametrize("refusals", [1, 2])
def test_a_stop_that_is_refused_half_way_loses_no_firing(cli, refusals):
    cli.deploy(s=schedule("5 minutes"))
    cli.do(cli.world.fault("POST", "/stop$", status=400, skip=1, times=refusals))
    with pytest.raises(UserError, match="400"):
        cli.deploy(s=retimed("5 minutes"))
    assert all(one["enabled"] for one in cli.world.schedules("s")) == (refusals == 1)
    cli.advance(660)
    cli.deploy()
    assert clock(cli.world.given("a")) == ["00:05", "00:10"]


@pytest.mark.parametrize("is_empty", [True, False])
@pytest.mark.parametrize(
    ("in_azure", "in_fabric", "is_refused"),
    [("Owner", "Viewer", True), ("Owner", "Contributor", False), ("Reader", "Viewer", False)],
)
def test_a_deployer_who_is_no_contributor_is_refused_in_preview(cli, in_azure, in_fabric, is_refused, is_empty):
    world = cli.world
    for name in "pq" * is_empty:
        world.fabric("DELETE", f"dataPipelines/{world.item(name).id}")
    write(cli.folder / "workspace/new.DataPipeline/pipeline-content.json", {"properties": {"activities": []}})
    cli.config |= {"pipelines": {"folder": "workspace", "publish": True}}
    cli.write_files({"s": {"schedule": {"every": "1 hour"}, "run": "new"}})
    cli.become({"role": in_azure})
    member = {"principal": {"id": cli.principal.object_id, "type": "ServicePrincipal"}, "role": in_fabric}
    world.fabric("POST", "roleAssignments", member)
    assert ("Ask for the role Contributor" in cli("plan", code=int(is_refused)).out) == is_refused


@pytest.mark.parametrize("known", ["nowhere", "in files", "in both"])
def test_a_pipeline_whose_notebook_or_child_is_missing_is_refused_in_preview(cli, known):
    ids = {
        "book.Notebook": "99b570c5-0000-4000-8000-000000000001",
        "child.DataPipeline": "99b570c5-0000-4000-8000-000000000002",
    }
    book = activity("book", "TridentNotebook", notebookId=ids["book.Notebook"], workspaceId=NO_WORKSPACE)
    content = {"properties": {"activities": [book, fabric.execute(ids["child.DataPipeline"])]}}
    write(cli.folder / "workspace/parent.DataPipeline/pipeline-content.json", content)
    if known != "nowhere":
        write(cli.folder / "workspace/child.DataPipeline/pipeline-content.json", {"properties": {"activities": []}})
        for folder, key in ids.items():
            (cli.folder / "workspace" / folder).mkdir(exist_ok=True)
            (cli.folder / "workspace" / folder / ".platform").write_text(json.dumps({"config": {"logicalId": key}}))
    if known == "in both":
        cli.world.fabric("POST", "items", {"displayName": "Book", "type": "Notebook"})
    cli.config |= {"pipelines": {"folder": "workspace", "publish": True}}
    cli.write_files({})
    lacking = {"nowhere": [*ids.values()], "in files": ["book"], "in both": []}[known]
    told = cli("plan", code=int(bool(lacking))).out
    assert re.findall(r"pipeline-content.json:1: error: .*'(.*)', which the workspace lacks", told) == lacking
