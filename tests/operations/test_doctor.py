"""`doctor` finds each fault, and its fix mends it."""

import shlex

import pytest
from prometheus_client.parser import text_string_to_metric_families

from adf_triggers.cli.options import open_project
from adf_triggers.deploy import listeners
from adf_triggers.reporting.doctor import Problem
from adf_triggers.reporting.doctor.aim import aimed
from tests.lifecycle.forms import blob, event, schedule, tumbling
from tests.lifecycle.world import NOW, STACK, Crash, at
from tests.operations.advice import edit, follow, lose_subscription, mend
from tests.operations.test_returns import kill


def test_a_sound_stack_passes_and_is_not_changed(cli):
    cli.deploy(s=schedule(stopOnFailure=True), t=tumbling(), b=blob(), e=event(once=True), off=schedule(enabled=False))
    cli.world.writes()
    assert cli("doctor").out == "All is well.\n"
    assert cli.world.writes() == []


def test_a_trigger_that_was_stopped_in_the_portal(cli):
    cli.deploy(**{"it's late": schedule()})
    cli.world.call("POST", "triggers/it's late/stop")
    mend(cli, cli.problems()["off", "it's late"])


def test_a_trigger_that_a_killed_deploy_left_off(cli):
    cli.deploy(s=schedule())
    cli.world.triggers["s"] = schedule(v="2")
    with pytest.raises(Crash):
        cli.do(cli.world.up(crash=at("PUT", "/triggers/s$")))
    mend(cli, cli.problems()["off", "s"])


def test_a_lost_subscription(cli):
    cli.deploy(b=blob())
    lose_subscription(cli, "/b")
    mend(cli, cli.problems()["lost-subscription", "b"])


def test_a_deleted_trigger_or_ledger(cli):
    cli.deploy(s=schedule(enabled=False))
    cli.world.call("DELETE", "triggers/s")
    mend(cli, cli.problems()["missing", "s"])
    cli.world.call("DELETE", f"triggers/{STACK.ledger}")
    mend(cli, cli.problems()["no-ledger", None])


def test_a_failed_window_counts_only_where_it_blocks(cli):
    cli.deploy(first=tumbling(), second=tumbling(keys={"run": "q"}, dependsOn=[{"trigger": "first"}]))
    cli.fail("q")
    cli.advance(3600)
    assert cli.problems().keys() == {("failing", "second")}
    mend(cli, cli.problems()["failing", "second"])
    cli.fail("p")
    cli.advance(3600)
    problem = cli.problems()["blocked-window", "first"]
    assert "blocks second" in problem["message"]
    mend(cli, problem)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"end": "2027-01-04T01:00:00Z"}, {}, "from 2027-01-04T01:00:00Z, which is past that trigger's end"),
        ({"start": "2027-01-04T02:00:00Z"}, {"start": "2027-01-04"}, "from 2027-01-04T00:00:00Z, which is before"),
    ],
)
def test_windows_that_wait_for_one_that_will_never_run(cli, first, second, words):
    cli.deploy(first=tumbling(**first), second=tumbling(v="2", dependsOn=["first"], **second))
    cli.advance(3 * 3600)
    message = cli.problems()["waits-in-vain", "second"]["message"]
    assert f"first's window {words}" in message
    assert "the first of 2 such windows" in message
    cli.deploy(second=tumbling(v="2", **second))
    cli.advance(60)
    assert not cli.problems(code=0)
    assert [v for _, v in cli.world.given("a", "v")].count("2") == 3


def test_those_that_a_cut_over_leaves_waiting_are_no_problem(cli):
    cli.deploy(first=tumbling(), second=tumbling(dependsOn=["first"]))
    cli.advance(3600)
    cli.deploy(first=tumbling("30 minutes"), second=tumbling("30 minutes", dependsOn=["first"]))
    cli.advance(3 * 3600)
    assert ("waits-in-vain", "second") not in cli.problems(code=0)


def test_those_that_an_interrupted_cut_over_leaves_waiting_need_a_deploy(cli):
    cli.deploy(first=tumbling(), second=tumbling(dependsOn=["first"]))
    cli.advance(3600)
    halves = {"first": tumbling("30 minutes"), "second": tumbling("30 minutes", dependsOn=["first"])}
    kill(cli, at("POST", "/triggers/first/start"), after=True, **halves)
    cli.advance(3 * 3600)
    assert cli.problems()["waits-in-vain", "second"]["fix"] == "adf-triggers up"
    cli.deploy()
    cli.advance(60)
    assert not cli.problems(code=0)


def test_a_cut_over_that_was_finished_is_not_blamed_for_them(cli):
    second = tumbling(dependsOn=["first"], start="2027-01-04")
    cli.deploy(first=tumbling(start="2027-01-04T01:00:00Z"), second=second)
    cli.advance(2 * 3600)
    cli.deploy(first=tumbling("30 minutes", start="2027-01-04T01:00:00Z"))
    problem = cli.problems()["waits-in-vain", "second"]
    assert (problem["fix"], "keeps that link" in problem["message"]) == (None, True)


def test_an_unregistered_provider(cli):
    cli.deploy(b=blob())
    subscription = cli.world.group.partition("/resourceGroups")[0]
    cli.world.request("POST", f"{subscription}/providers/Microsoft.EventGrid/unregister?api-version=2022-09-01")
    assert "az provider register --namespace Microsoft.EventGrid" in cli.problems()["provider", None]["fix"]


def test_a_missing_grant(factory_cli):
    cli = factory_cli
    cli.deploy(s=schedule(stopOnFailure=True))
    for grant in cli.grants:
        cli.world.request("DELETE", grant)
    assert "triggers/stop/action" in cli.problems()["missing-grant", "s"]["message"]


def test_a_lost_role_is_found_by_one_who_may_look_only_into_the_group(factory_cli):
    cli = factory_cli
    cli.deploy(b=blob(keys={"stopOnFailure": True}))
    for grant in cli.grants:
        cli.world.request("DELETE", grant)
    cli.become({"role": "Contributor", "scope": cli.world.group})
    assert ("missing-grant", "b") in cli.problems()


def test_a_git_link_and_a_readers_own_limits_only_warn(factory_cli):
    cli = factory_cli
    repository = {"type": "FactoryGitHubConfiguration", "accountName": "a", "repositoryName": "r"}
    cli.world.arm("PUT", cli.world.id, {"location": "westeurope", "properties": {"repoConfiguration": repository}})
    cli.deploy(b=blob())
    cli.become({"role": "Reader"})
    assert {rule for rule, _ in cli.problems(code=0)} == {"git-linked", "missing-grant", "unchecked"}


def test_a_lock_is_named_with_the_command_that_lifts_it(factory_cli):
    cli = factory_cli
    cli.deploy(b=blob())
    for scope, level in ((cli.world.lake, "CanNotDelete"), (cli.world.id, "ReadOnly")):
        lock = f"{scope}/providers/Microsoft.Authorization/locks/keep"
        cli.world.request("PUT", f"{lock}?api-version=2020-05-01", {"properties": {"level": level}})
        *command, named = shlex.split(cli.problems(code=0)["locked", None]["fix"])
        assert command == ["az", "lock", "delete", "--ids"]
        cli.world.request("DELETE", f"{named}?api-version=2020-05-01")
        assert cli.problems(code=0) == {}


def test_a_freeze_is_one_finding_until_it_is_lifted(cli):
    cli.deploy(s=schedule("1 hour"), b=blob())
    cli("pause", "--all", "--reason", "year end")
    cli.advance(5 * 3600)
    [(key, problem)] = cli.problems().items()
    assert key == ("frozen", None)
    assert f"by {cli.principal.object_id} (year end). That holds 2 triggers" in problem["message"]
    cli("resume", "s", "b")
    cli.advance(3600)
    mend(cli, cli.problems()["frozen", None])


@pytest.mark.parametrize("files", [{}, {"s": schedule("1 day", v="older")}], ids=["in code", "stale"])
def test_a_live_edit_is_told_from_what_was_deployed_and_not_from_the_files(cli, files):
    cli.deploy(s=schedule("1 hour", stopOnFailure=True), t=tumbling())
    cli.write_files(files)
    assert cli.problems(code=0) == {}
    edit(cli, "s", lambda body: body["typeProperties"]["recurrence"].update(interval=5))
    cli.advance(600)
    [(key, problem)] = cli.problems().items()
    assert (key, problem["message"].split(" in ")[0]) == (("drift", "s"), "its schedule")
    mend(cli, problem)


def test_a_live_edit_that_is_put_in_the_files_is_no_longer_drift(factory_cli):
    cli = factory_cli
    cli.deploy(s=schedule("1 hour"))
    edit(cli, "s", lambda body: body.update(description="better"))
    assert ("drift", "s") in cli.problems()
    cli.world.triggers["s"] = schedule("1 hour", description="better")
    cli.world.states[STACK]["s"] = "s", cli.do(cli.world.preview()).steps["s"].spec.body  # As a refresh leaves it.
    cli.deploy()
    assert cli.problems(code=0) == {}


def test_advice_names_the_stack_where_another_could_be_meant(factory_cli):
    cli = factory_cli
    cli.deploy(s=schedule())
    cli("stop", "s")
    assert cli("doctor", code=1).out.endswith("[off]\n  adf-triggers start s\n")
    (cli.folder / "stacks/Pulumi.prod.yaml").write_text("config: {}")
    assert cli.problems()["off", "s"]["fix"] == "adf-triggers start s --stack dev"


def test_prometheus_reads_it(factory_cli):
    cli, name = factory_cli, 'a "b"'
    cli.deploy(**{name: schedule(), "t": tumbling()})

    def samples(code):
        families = text_string_to_metric_families(cli("doctor", "--format", "prometheus", code=code).out)
        found = [sample for family in families if family.type == "gauge" for sample in family.samples]
        assert {(one.labels["stack"], one.labels["factory"]) for one in found} == {("dev", "adf-test")}
        return {(one.name.removeprefix("adf_triggers_"), *list(one.labels.values())[3:]): one.value for one in found}

    well = {("findings", "error"): 0, ("findings", "warning"): 0, ("doctor_timestamp_seconds",): NOW.timestamp()}
    well |= {("trigger_running", name): 1, ("trigger_running", "t"): 1}
    assert samples(0) == well
    cli("stop", name)
    ill = {("findings", "error"): 1, ("finding", "off", "error", name): 1, ("trigger_running", name): 0}
    assert samples(1) == well | ill


def test_calls_do_not_grow_with_triggers(factory_cli, monkeypatch):
    cli, calls = factory_cli, factory_cli.world.sandbox.cloud.calls
    monkeypatch.setattr(listeners, "ASKED_ONE_BY_ONE", 0)

    def cost(count):
        forms = {"s": schedule("1 day", stopOnFailure=True), "t": tumbling("1 day"), "b": blob(), "e": event()}
        cli.deploy(**{f"{name}{number}": form for name, form in forms.items() for number in range(count)})
        calls.clear()
        assert cli.problems(code=0) == {}
        to_arm = sum(call["path"].startswith("/subscriptions/") for call in calls)
        return to_arm, len(calls) - to_arm

    (to_arm, others), (then_to_arm, then_others) = cost(1), cost(3)
    assert (then_to_arm, then_others - others) == (to_arm, 3 * 4)  # Storage tells of one queue or container a call.
    lose_subscription(cli, "b1")
    mend(cli, cli.problems()["lost-subscription", "b1"])


def test_held_events_are_counted(factory_cli):
    cli = factory_cli
    cli.deploy(b=blob(keys={"stopOnFailure": True}), e=event())
    cli.fail()
    for name in "xyz":
        cli.world.upload(name)
        cli.advance(60)
    cli("pause", "--all")
    cli.world.publish("1")
    cli.advance(60)
    assert cli.problems()["off", "b"]["message"].endswith("failed). 2 events are held for `resume`.")
    assert cli.problems()["frozen", None]["message"].endswith(" 1 event is held for `resume`.")


def test_each_command_of_the_advice_names_the_factory_that_was_asked_for(factory_cli):
    cli = factory_cli
    cli.deploy(s=schedule("1 day"), t=schedule("1 day", v="t"))
    cli.world.call("POST", "triggers/s/stop")
    edit(cli, "t", lambda body: body.update(description="by hand"))
    off, drift = cli.json("doctor", "--factory", "adf-test", code=1)["findings"]
    assert (off["fix"], drift["fix"]) == ("adf-triggers start s --factory adf-test", "adf-triggers up")
    assert "`adf-triggers history s --factory adf-test` says" in off["message"]
    cli("report", "--factory", "adf-test")
    assert off["fix"] in (cli.folder / "report.html").read_text()
    follow(cli, off)
    assert cli.world.running()["s"]
    two = Problem("rule", "s", "", "adf-triggers pause s && adf-triggers resume s")
    (cli.folder / "stacks/Pulumi.prod.yaml").write_text("config: {}")
    [both] = aimed([two], open_project("dev"))
    assert both.fix == "adf-triggers pause s --stack dev && adf-triggers resume s --stack dev"


@pytest.mark.parametrize(
    ("selected", "asked", "option"),
    [
        ("organization/ex/dev", None, ""),
        ("organization/ex/dev", "dev", ""),
        ("organization/ex/prod", "dev", " --stack dev"),
        ("acme/ex/dev", "other/ex/dev", " --stack other/dev"),
    ],
)
def test_advice_names_a_stack_only_if_another_is_selected(factory_cli, monkeypatch, selected, asked, option):
    factory_cli.write_files({})
    monkeypatch.setenv("PULUMI_STACK", selected)
    [problem] = aimed([Problem("rule", "s", "", "adf-triggers start s")], open_project(asked))
    assert problem.fix == f"adf-triggers start s{option}"
