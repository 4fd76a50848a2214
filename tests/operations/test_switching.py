"""`start`, `stop`, `pause` and `resume`."""

import pytest

from tests.lifecycle.forms import blob, clock, event, schedule, tumbling
from tests.lifecycle.world import Crash, at


def test_stop_drops_the_gap_and_outlives_a_deploy(cli):
    cli.deploy(s=schedule(), b=blob())
    assert cli.json("stop", "--all", "--reason", "audit") == [
        {"name": name, "result": "stopped", "detail": "audit"} for name in "bs"
    ]
    cli.world.upload("lost.csv")
    cli.advance(120)
    cli.deploy(s=schedule(v="2"))
    assert {one["reason"] for one in cli.json("list")} == {"stopped: audit"}
    assert "not paused" in cli("resume", "--all").out
    cli("start", "s", "b")
    cli.world.upload("seen.csv")
    cli.advance(60)
    assert cli.world.given("a") == ["2027-01-04T00:03:00Z", "seen.csv"]


def test_triggers_are_chosen_by_name_glob_and_pipeline(factory_cli):
    cli = factory_cli
    cli.deploy(**{"a[1]": schedule(), "a1": schedule(v="2"), "a2": schedule(run="q"), "off": schedule(enabled=False)})

    def chosen(*arguments):
        return [one["name"] for one in cli.json(*arguments, "--dry-run") if one["result"].startswith("would")]

    cli.world.writes()
    assert chosen("stop", "a[1]") == ["a[1]"]
    assert chosen("stop", "A?") == ["a1", "a2"]
    assert chosen("stop", "--pipeline", "q") == ["a2"]
    assert "off" not in chosen("start", "--all")
    assert chosen("start", "off") == ["off"]
    assert cli.world.writes() == []
    assert "did you mean 'off'" in cli("stop", "a1", "of", code=1).err
    assert cli.world.running()["a1"]
    cli("stop", code=2)
    cli("stop", "a1", "--all", code=2)


def test_dependents_stop_first_and_start_last(cli):
    cli.deploy(a=tumbling(dependsOn=[{"trigger": "b"}]), b=tumbling(v="2"))
    cli.world.writes()
    cli("stop", "--all")
    cli("start", "--all")
    assert [write.removeprefix("POST triggers/") for write in cli.world.trigger_writes()] == [
        "a/stop",
        "b/stop",
        "b/start",
        "a/start",
    ]


@pytest.mark.parametrize(("flags", "given"), [((), ["1", "2"]), (("--discard",), [])])
def test_a_pause_keeps_events_for_resume(cli, flags, given):
    cli.deploy(e=event())
    cli("pause", "e")
    cli.world.publish("1")
    cli.world.publish("2")
    assert [cli.listed()["e"][key] for key in ("state", "reason", "pending")] == ["Stopped", "paused", 2]
    assert "2 held events" in cli("resume", "e", "--dry-run").out
    assert "2 held events" in cli("resume", "e", *flags).err
    assert cli.world.given("a") == given
    assert [cli.listed()["e"][key] for key in ("state", "subscription", "pending")] == ["Started", "Enabled", 0]
    assert (len(cli.world.subscriptions()), cli.world.journals()) == (2, ["recent"])


@pytest.mark.parametrize(("flags", "made"), [((), []), (("--catch-up",), ["00:01", "00:02"])])
def test_a_schedule_catches_up_on_a_pause_only_when_told(cli, flags, made):
    cli.deploy(s=schedule())
    cli("pause", "s")
    cli.advance(120)
    cli("resume", "s", *flags)
    assert clock(cli.world.given("a")) == made


def test_pause_and_resume_of_all_leave_what_was_off(cli):
    cli.deploy(on=schedule(), stopped=schedule(v="2"), by_hand=schedule(v="3"), never=schedule(enabled=False))
    cli("stop", "stopped")
    cli.world.call("POST", "triggers/by_hand/stop")
    cli("pause", "--all")
    cli("resume", "--all")
    assert [name for name, running in cli.world.running().items() if running] == ["on"]
    assert cli.world.ledger().freeze is None


def test_floods_need_consent(cli):
    cli.deploy(t=tumbling("5 minutes"), s=schedule("5 minutes", run="q"))
    cli("pause", "--all")
    cli.advance(26 * 300)
    for command in (("start", "t"), ("resume", "t"), ("resume", "s", "--catch-up")):
        refusal = cli(*command, code=1).err
        assert "would run 26" in refusal
        assert "--yes" in refusal
    assert cli.world.runs() == []
    cli("resume", "--all", "--catch-up", "--yes")
    assert len(cli.world.runs()) == 52


def test_a_resume_that_is_killed_is_finished_by_the_next(cli):
    cli.deploy(e=event())
    cli("pause", "e")
    for number in "123":
        cli.world.publish(number)
    with pytest.raises(Crash):
        cli("resume", "e", crash=at("POST", "/createRun$", 2))
    assert ("unfilled-gap", "e") in cli.problems()
    cli("resume", "e")
    assert cli.world.given("a") == ["1", "2", "3"]


def test_resume_runs_the_events_that_start_left_waiting(factory_cli):
    cli = factory_cli
    cli.deploy(e=event())
    cli("pause", "e")
    for number in range(26):
        cli.world.publish(str(number))
    cli.advance(7200)
    assert "too many to run unasked" in cli("start", "e").err
    cli("resume", "e")
    assert len(cli.world.runs()) == 26


def test_a_pause_that_cannot_hold_events_leaves_the_trigger_running(factory_cli):
    cli = factory_cli
    cli.deploy(e=event())
    cli.become({"role": "Contributor"})
    refusal = cli("pause", "e", code=1).err
    assert "still runs" in refusal
    assert "adf-triggers:operators" in refusal
    cli.deploy()
    assert cli.world.running() == {"e": True}


def test_a_broken_file_does_not_keep_a_trigger_from_being_stopped(factory_cli):
    factory_cli.deploy(s=schedule())
    factory_cli.write_files({"s": {"shedule": {}}})
    assert "adf-triggers check" in factory_cli("stop", "s").err
    assert factory_cli.world.running() == {"s": False}


def test_a_refused_start_leaves_no_debt_to_fail_later_deploys(cli):
    cli.deploy(a=tumbling(dependsOn=[{"trigger": "b"}]), b=tumbling(v="2"))
    cli("pause", "--all", "--reason", "audit")
    for verb in ("start", "resume"):
        assert "could not be started, and stays off" in cli(verb, "a", code=1).err
    cli.deploy()
    assert cli.listed()["a"]["reason"] == "paused: audit"


def test_a_pause_that_came_to_nothing_claims_no_hold_on_later_triggers(cli):
    cli.deploy(s=schedule())
    cli.control("faults", method="POST", path="/stop$", status=400, times=100)
    assert "wait too" not in cli("pause", "--all", code=1).out
