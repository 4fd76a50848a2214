"""On the real engine: only what is the stack's own is changed, and nothing is deleted unasked."""

import pytest

from tests.lifecycle.forms import blob, event, schedule
from tests.support.project import has_traceback
from tests.support.site import PIPELINE
from tests.support.steps import step

LOCK = "/providers/Microsoft.Authorization/locks/keep?api-version=2020-05-01"
STORAGE = {"lake": {"name": "lake", "containers": ["raw"]}}


@pytest.fixture(scope="module", autouse=True)
def deployed(site):
    site.project.configure(
        resourceGroup={"name": "rg"},
        factory={"name": "adf-test"},
        storage=STORAGE | {"old": {"name": "old", "containers": ["raw"]}},
        topics={"orders": {"name": "orders"}, "spare": {"name": "spare"}},
    )
    site.declare({f"s{number}": schedule("1 day") for number in range(4)} | {"b": blob(), "e": event(once=True)})
    # The provider cannot read back what it writes, and stores ARM's own bodies.
    for path in ("/storageAccounts/adft[^/]*$", "/roleAssignments/[^/]+$"):
        site.sandbox.fault(method="GET", path=path, status=400, skip=2 if "adft" in path else 1)
    site.project.up("--parallel", 1)  # The faults count calls.
    site.sandbox.control("DELETE", "faults")


def refused(site, *command):
    site.sandbox.clear_calls()
    output = site.project.run(*(command or ("pulumi", "up", "--yes", "--skip-preview")), ok=False).output
    assert site.sandbox.writes() == []
    assert not has_traceback(output), output
    return output


@step
def test_raw_bodies_in_the_state_do_no_harm(site):
    site.project.pulumi("preview", "--expect-no-changes")
    assert any("principalId" in found.get("outputs", {}).get("properties", {}) for found in site.project.state())
    site.project.up("--expect-no-changes")


@step
def test_a_refresh_keeps_what_others_have_set_and_a_lost_container_is_made_again(site):
    theirs = {
        site.factory: {"globalParameters": {"env": {"type": "String", "value": "dev"}}},
        site.lake: {"networkAcls": {"defaultAction": "Allow", "bypass": "None"}},
        site.topic: {"publicNetworkAccess": "Disabled"},
        site.group: {},
    }
    for place, settings in theirs.items():
        body = site.sandbox.arm("GET", place)
        body["properties"] |= settings
        site.sandbox.arm("PUT", place, body | {"tags": body["tags"] | {"costCentre": "42"}})
    before = {place: site.sandbox.arm("GET", place) for place in theirs}
    site.sandbox.arm("DELETE", container := f"{site.lake}/blobServices/default/containers/raw")
    site.project.up()
    assert site.sandbox.request("GET", container).ok
    site.project.up("--refresh")
    assert {place: site.sandbox.arm("GET", place) for place in theirs} == before


@step
def test_a_pipeline_of_someone_elses_is_taken_only_when_named(site):
    site.sandbox.arm("PUT", f"{site.factory}/pipelines/Theirs", {"properties": {"description": "theirs"}})
    site.project.write("stacks/pipelines/theirs.json", {"name": "theirs", "properties": PIPELINE})
    site.project.configure(adopt=["*"])
    assert '"pipeline/theirs"' in refused(site)
    site.project.configure(adopt=["pipeline/th*"])
    site.project.up()
    site.project.configure(adopt=None)
    assert site.sandbox.arm("GET", f"{site.factory}/pipelines/theirs")["properties"]["activities"]


@step
def test_a_pipeline_that_others_run_keeps_its_file_and_its_parameters(site):
    link = {"pipelineReference": {"type": "PipelineReference", "referenceName": "theirs"}, "parameters": {"a": "1"}}
    body = site.sandbox.triggers(site.factory)["s0"] | {"pipelines": [link]}
    site.sandbox.arm("PUT", f"{site.factory}/triggers/by-hand", {"properties": body})
    site.project.write("stacks/pipelines/theirs.json", {"name": "theirs", "properties": {"activities": []}})
    assert "the trigger by-hand passes a to 'theirs'" in refused(site)
    (site.project.folder / "stacks/pipelines/theirs.json").unlink()
    assert "the trigger by-hand still runs it" in refused(site)
    site.project.write("stacks/pipelines/theirs.json", {"name": "theirs", "properties": PIPELINE})


@step
def test_a_lock_is_named_before_anything_is_stopped(site):
    site.sandbox.arm("PUT", site.lake + LOCK, {"properties": {"level": "CanNotDelete"}})
    site.declare({"b": blob(v="2")})
    assert "lock 'keep' on lake bars this deploy from stopping b" in refused(site)
    assert "lock 'keep'" in refused(site, "adf-triggers", "pause", "b")
    assert "lock 'keep'" in refused(site, "adf-triggers", "destroy", "--yes", "--skip-preview", "--remove", "*")
    assert '"locked"' in site.project.cli("doctor", "--json", ok=None).stdout
    site.sandbox.arm("DELETE", site.lake + LOCK)


@step
def test_a_hand_edit_of_a_subscription_is_not_lost_unasked(site):
    listed = site.sandbox.list(f"{site.lake}/providers/Microsoft.EventGrid/eventSubscriptions")
    (found,) = (one for one in listed if not one["name"].startswith("adf-triggers-journal-"))
    edited = found["properties"]["filter"]
    edited["advancedFilters"][0]["values"].append("SftpCommit")
    site.sandbox.arm("PATCH", found["id"], {"filter": edited})
    assert "SftpCommit" in refused(site)
    assert "SftpCommit" in refused(site, "adf-triggers", "pause", "b")
    site.declare({"b": blob()})


@step
def test_one_consent_serves_one_deletion(site):
    kept = dict(site.triggers)
    site.declare(dict.fromkeys(["s0", "s1", "s2", "s3"]))
    assert "4 of the 6 triggers" in refused(site)
    site.project.configure(remove=["s*"])
    site.project.up()
    assert set(site.states()) == {"b", "e", "by-hand"}
    assert "consents to nothing more" in site.project.up("--expect-no-changes").output
    site.declare(kept)
    site.project.up()
    site.declare(dict.fromkeys(["s0", "s1", "s2", "s3"]))
    assert "4 of the 6 triggers" in refused(site)
    site.project.cli("up", "--yes", "--skip-preview", "--remove", "s?")
    site.project.configure(remove=None)


@step
def test_an_account_that_leaves_stays_and_a_topic_with_listeners_needs_consent(site):
    spare, old = site.topic.replace("orders", "spare"), site.lake.replace("/lake", "/old")
    site.sandbox.upload(old, "raw/precious.csv")
    site.sandbox.arm("PUT", f"{old}/queueServices/default/queues/theirs", {})
    queue = {"endpointType": "StorageQueue", "properties": {"resourceId": old, "queueName": "theirs"}}
    listener = f"{spare}/providers/Microsoft.EventGrid/eventSubscriptions/theirs"
    site.sandbox.arm("PUT", listener, {"properties": {"destination": queue}})
    site.project.configure(storage=STORAGE, topics={"orders": {"name": "orders"}})
    assert "Others subscribe to the topic spare" in refused(site)
    assert "old has left the stack" in site.project.cli("up", "--yes", "--skip-preview", "--remove", "spare").output
    assert "has left the stack" not in site.project.up("--expect-no-changes").output
    assert site.sandbox.request("GET", f"{old}/blobServices/default/containers/raw").ok
    assert not site.sandbox.request("GET", spare).ok


@step
def test_nothing_that_holds_data_can_be_replaced(site):
    for end in (
        "ResourceGroup::group",
        "datafactory:Factory::factory",
        "StorageAccount::lake",
        "BlobContainer::lake/raw",
        "Topic::orders",
        "SystemTopic::lake-events",
    ):
        for command in (("preview",), ("up", "--yes", "--skip-preview")):
            assert "cannot be replaced" in refused(site, "pulumi", *command, "--replace", f"**:{end}"), end
        assert not [found["urn"] for found in site.project.state() if found.get("pendingReplacement")]


@step
def test_what_is_gone_can_be_replaced(site):
    site.project.up("--expect-no-changes")
    site.sandbox.arm("DELETE", container := f"{site.lake}/blobServices/default/containers/raw")
    site.project.up("--replace", "**BlobContainer::lake/raw")
    assert site.sandbox.request("GET", container).ok


@step
def test_destroy_refuses_before_it_deletes_anything_until_all_is_named(site):
    site.sandbox.arm("PUT", f"{site.factory}/linkedservices/sql", {"properties": {"type": "AzureSqlDatabase"}})
    before = site.project.state()
    for command in (("pulumi", "destroy", "--run-program"), ("adf-triggers", "destroy")):
        output = refused(site, *command, "--yes", "--skip-preview")
        assert "by-hand, linked-service/sql, storageaccounts/old." in output
    assert {found["urn"] for found in site.project.state()} == {found["urn"] for found in before}
    named = ["--remove=by-hand", "--remove=linked-service/*", "--remove=old"]
    preview = site.project.cli("destroy", "--preview-only", *named).output
    assert not [line for line in preview.splitlines() if "StorageAccount" in line and "retain" in line]
    site.project.cli("destroy", "--yes", "--skip-preview", *named)
    assert site.sandbox.request("GET", site.group).status_code == 404


def test_a_group_that_leaves_the_settings_stays_with_its_accounts(sandbox, project):
    factory = sandbox.factory(group="home")
    project.configure(factory={"id": factory}, resourceGroup={"name": "rg"}, storage=STORAGE)
    project.up()
    lake = project.outputs()["sources"]["storage"]["lake"]["id"]
    for change in ({"resourceGroup": {"name": "new"}}, {"resourceGroup": None}):
        project.configure(**change)
        assert "The stack made lake in rg" in project.up(ok=False).output
    project.configure(resourceGroup={"name": "new"}, storage=None, **{"azure-native:location": "uksouth"})
    project.up()
    project.pulumi("destroy", "--yes", "--skip-preview", "--run-program")
    assert sandbox.request("GET", f"{lake}/blobServices/default/containers/raw").ok
    assert not sandbox.request("GET", f"{sandbox.subscription}/resourceGroups/new").ok
