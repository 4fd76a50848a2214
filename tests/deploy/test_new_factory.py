"""On the real engine: a stack that makes its own factory, from first deploy to destroy."""

import pytest

from tests.lifecycle.forms import blob, event, schedule, tumbling
from tests.support.project import has_traceback
from tests.support.steps import step

COPY = {
    "name": "copy",
    "type": "Copy",
    "description": "[not an expression]",
    "typeProperties": {"source": {"type": "BinarySource", "unheardOf": ["[x]", "[y"]}, "sink": {"type": "BinarySink"}},
}


@pytest.fixture(scope="module", autouse=True)
def deployed(site):
    site.project.configure(
        resourceGroup={"name": "rg"},
        factory={"name": "adf-test"},
        identity={"name": "id-console"},
        storage={"lake": {"name": "lake", "containers": ["raw"]}},
        topics={"orders": {"name": "orders"}},
    )
    site.project.write("stacks/pipelines/copy.json", {"name": "copy", "properties": {"activities": [COPY]}})
    site.declare({f"s{number}": schedule("1 day") for number in range(20)})
    site.declare({"down": tumbling(dependsOn=["up"]), "up": tumbling(), "b": blob(), "e": event()})
    site.project.pulumi("up", "--yes")


@step
def test_all_four_types_run_when_the_deploy_ends(site):
    assert site.states() == dict.fromkeys(site.triggers, "Started")
    site.sandbox.upload(site.lake, "raw/first.csv")
    assert site.given("a") == ["first.csv"]


@step
def test_a_studio_pipeline_arrives_whole(site):
    assert site.sandbox.arm("GET", f"{site.factory}/pipelines/copy")["properties"]["activities"] == [COPY]


@step
def test_the_console_gets_its_variables_and_roles(site):
    outputs = site.project.outputs()
    identity = site.sandbox.arm(
        "GET", f"{site.group}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/id-console"
    )
    assert outputs["factoryId"] == site.factory
    assert outputs["console"]["LOOM_ADF_NAME"] == "adf-test"
    assert outputs["console"]["LOOM_UAMI_CLIENT_ID"] == identity["properties"]["clientId"]
    assert outputs["triggers"]["b"] == {"type": "blob", "pipelines": ["p"], "enabled": True, "folder": "all"}
    assert outputs["sources"]["storage"]["lake"]["containers"] == ["raw"]
    assignments = site.sandbox.list(f"{site.sandbox.subscription}/providers/Microsoft.Authorization/roleAssignments")
    granted = [found["properties"] for found in assignments]
    assert sorted(
        (found["scope"], found["roleDefinitionId"][-36:-28], found["principalType"])
        for found in granted
        if found["principalId"] == identity["properties"]["principalId"]
    ) == [
        (site.factory, "673868aa", "ServicePrincipal"),
        (site.topic, "428e0ff0", "ServicePrincipal"),
        (site.lake, "428e0ff0", "ServicePrincipal"),
    ]
    topics = site.sandbox.list(f"{site.group}/providers/Microsoft.EventGrid/systemTopics")
    assert [topic["name"] for topic in topics] == ["lake-events"]


@step
def test_a_second_deploy_and_a_refresh_write_nothing(site):
    site.sandbox.advance(7200)
    site.sandbox.clear_calls()
    site.project.pulumi("refresh", "--yes", "--skip-preview", "--run-program")
    site.project.up("--expect-no-changes")
    assert site.sandbox.writes() == []


@step
def test_a_preview_changes_nothing_and_a_deploy_only_what_was_edited(site):
    site.sandbox.arm("POST", f"{site.factory}/triggers/s2/stop")
    site.declare({"s1": schedule("1 day", v="2"), "s2": schedule("1 day", v="2")})
    site.declare({"s3": schedule("1 day", enabled=False)})
    previewed = site.project.pulumi("preview").output
    planned = site.project.cli("plan").output.partition("\n\n")[0].splitlines()
    assert planned == [
        "s1  update  p.v: 1 -> 2; stops for seconds",
        "s2  update  p.v: 1 -> 2; stays off",
        "s3  stop    enabled: false",
    ]
    assert all(line in previewed for line in planned)
    assert site.sandbox.writes() == []
    output = site.project.up().output
    assert sorted(site.trigger_writes()) == ["POST s1/start", "POST s1/stop", "POST s3/stop", "PUT s1", "PUT s2"]
    assert "s2: it was stopped and stays Stopped" in output
    assert [name for name, state in site.states().items() if state == "Stopped"] == ["s2", "s3"]


@step
def test_a_refused_write_fails_the_deploy_and_leaves_every_trigger_running(site):
    before = site.states()
    site.declare({f"s{number}": schedule("1 day", v="2") for number in (4, *range(10, 20))})
    site.sandbox.fault(method="PUT", path="/triggers/s4$", status=400)
    site.sandbox.fault(method="PUT", path=r"/triggers/s1\d$", delay=0.5, times=10)
    site.project.up("--parallel", 6, ok=False)
    assert [write for write in site.trigger_writes() if "s4" in write] == ["POST s4/stop", "PUT s4", "POST s4/start"]
    assert site.states() == before
    assert site.project.outputs()["factoryId"] == site.factory
    site.sandbox.control("DELETE", "faults")


@step
def test_a_deployer_without_event_grid_rights_is_told_before_anything_stops(site):
    site.declare({"b": blob(v="2")})
    narrow = site.sandbox.principal({"role": "Reader"}, {"role": "Data Factory Contributor"})
    assert "EventGrid EventSubscription Contributor" in site.project.up(ok=False, env=narrow).output
    assert site.sandbox.writes() == []
    site.declare({"b": blob()})


@step
def test_bad_input_gives_every_error_and_touches_nothing(site):
    site.project.write(
        "stacks/triggers/bad.yaml", "x:\n  schedul: {every: 1 day}\ny:\n  tumbling: {every: 1m}\n  run: nope\n"
    )
    output = site.project.up(ok=False).output
    (site.project.folder / "stacks/triggers/bad.yaml").unlink()
    assert all(f"stacks/triggers/bad.yaml:{line}" in output for line in (2, 4, 5))
    assert not has_traceback(output), output
    assert site.sandbox.writes() == []


@step
def test_a_setting_that_would_delete_what_is_in_use_is_refused(site):
    file = site.project.folder / "stacks/Pulumi.dev.yaml"
    before = file.read_text()
    for key, value, advice in (
        ("factory", {"name": "adf-other"}, "Put the setting back"),
        ("azure-native:location", "uksouth", "Put the setting back"),
        ("resourceGroup", {"id": site.group}, "Give its `name` again"),
        ("storage", {"lake": {"id": site.lake}}, "Give its `name` again"),
    ):
        site.project.configure(**{key: value})
        output = site.project.up(ok=False).output
        file.write_text(before)
        assert advice in output, key


@step
def test_renaming_the_stack_is_refused(site):
    site.project.pulumi("stack", "rename", "other")
    output = site.project.up(ok=False).output
    site.project.pulumi("stack", "rename", "dev")
    assert "Rename it back" in output


@step
def test_removal_drift_recasing_and_a_change_of_type_in_one_deploy(site):
    for name in ("s6", "s7"):
        site.sandbox.arm("POST", f"{site.factory}/triggers/{name}/stop")
    before = site.sandbox.triggers(site.factory)
    site.sandbox.arm("DELETE", f"{site.factory}/triggers/s6")
    site.sandbox.arm("PUT", f"{site.factory}/triggers/s7", {"properties": before["s7"] | {"pipelines": []}})
    site.sandbox.arm("PUT", f"{site.factory}/pipelines/q", {"properties": {"activities": []}})
    (site.project.folder / "stacks/pipelines/copy.json").unlink()
    (forgotten,) = [found["urn"] for found in site.project.state() if found["urn"].endswith("::pipeline/q")]
    site.project.pulumi("state", "delete", "--yes", forgotten)  # As after an interrupted create.
    site.declare(
        {"s3": schedule("1 day"), "s5": None, "e": None, "s8": tumbling(), "s9": None, "S9": schedule("1 day")}
    )
    site.project.up()
    after = site.sandbox.triggers(site.factory)
    assert set(before) - set(after) == {"s5", "e"}
    assert (after["s6"], after["s7"]) == (before["s6"] | {"runtimeState": "Started"}, before["s7"])
    assert (after["s8"]["type"], after["s8"]["runtimeState"]) == ("TumblingWindowTrigger", "Started")
    assert after["s3"]["runtimeState"] == "Started"
    assert not [write for write in site.trigger_writes() if "s9" in write.lower()]
    assert sorted(found["name"] for found in site.sandbox.list(f"{site.factory}/pipelines")) == ["p", "q"]
    assert site.sandbox.arm("GET", f"{site.factory}/pipelines/q")["properties"]["activities"]
    site.project.up("--expect-no-changes")


@step
def test_a_replacement_keeps_the_run_state_and_repeats_no_window(site):
    site.sandbox.advance(3600)
    ran = len(site.sandbox.runs(site.factory))
    urns = [found["urn"] for found in site.project.state() if found["type"].endswith("datafactory:Trigger")]
    chosen = [urn for urn in urns if urn.endswith(("::s1", "::s2", "::s8"))]
    site.sandbox.clear_calls()
    site.project.up(*(flag for urn in chosen for flag in ("--replace", urn)))
    assert {"DELETE s1", "DELETE s2", "DELETE s8"} <= set(site.trigger_writes())
    assert [site.states()[name] for name in ("s1", "s2", "s8")] == ["Started", "Stopped", "Started"]
    assert len(site.sandbox.runs(site.factory)) == ran
    site.project.up("--expect-no-changes")


@step
def test_a_factory_and_an_account_that_were_deleted_outside_are_made_again(site):
    site.declare({name: None for name in site.triggers if name not in ("s1", "b")})
    site.project.cli("up", "--yes", "--skip-preview", "--remove", "*")
    for gone in (site.factory, site.lake):
        site.sandbox.arm("DELETE", gone)
    site.project.up()
    site.sandbox.upload(site.lake, "raw/again.csv")
    assert (site.states(), site.given("a")) == ({"s1": "Started", "b": "Started"}, ["again.csv"])
    site.project.up("--expect-no-changes")


@step
def test_a_renamed_account_keeps_its_blobs(site):
    site.declare({"b": None})
    site.project.configure(storage={"lake": {"name": "lake2"}})
    assert "stays in Azure" in site.project.up().output
    assert site.sandbox.request("GET", f"{site.lake}/blobServices/default/containers/raw").ok


@step
def test_destroy_works_on_started_triggers(site):
    site.project.configure(remove=["lake"])
    site.project.pulumi("destroy", "--yes", "--skip-preview", "--run-program")
    assert site.sandbox.request("GET", site.group).status_code == 404
    assert site.project.state() == []
