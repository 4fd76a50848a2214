"""Repeating failed runs after their trigger has changed."""

from collections import Counter

import pytest

from adf_triggers.ledger import transitions
from tests.lifecycle.forms import blob, daily, event, schedule, timed, tumbling, windows
from tests.lifecycle.test_records import APP
from tests.operations.test_breaker import BREAKER
from tests.operations.test_identity import DAY, HOUR, states, todo


def outcomes(cli, pipeline="p", key="a"):
    return sorted(
        (run["parameters"][key], run["status"]) for run in cli.world.runs() if run["pipelineName"] == pipeline
    )


def drop_unbound_wrappers(cli):
    """As the engine does at the end of a deploy. Its model leaves them."""
    for one in cli.world.call("GET", "pipelines")["value"]:
        if one["name"].startswith("adf-triggers") and one["name"] not in str(cli.world.live()):
            cli.world.call("DELETE", f"pipelines/{one['name']}")


def two(v, **keys):
    given = {"a": "@trigger().scheduledTime", "v": v}
    return schedule(run={"p": given, "q": given}, **BREAKER) | keys


def test_resume_gets_past_more_failed_runs_than_the_record_keeps(factory_cli, monkeypatch):
    cli = factory_cli
    monkeypatch.setattr(transitions, "_MOST_TRIPS", 3)
    cli.deploy_only(b=event(**BREAKER))
    cli.control("durations", pipeline="p", seconds=30)
    cli.fail(times=5)
    for number in range(5):
        cli.world.publish(f"{number:03}")
    cli.advance(60)
    cli.do(cli.world.control("durations", method="DELETE"))
    cli.deploy_only(d=event(renamedFrom="b", **BREAKER))
    assert "5 failed runs" in cli("resume", "d", "--parallel", "2").err
    assert (states(cli), len(outcomes(cli))) == ([True], 10)


def test_the_one_failed_pipeline_of_two_gets_its_mended_parameters(factory_cli):
    cli = factory_cli
    cli.deploy_only(s=two("wrong"))
    cli.fail("q")
    cli.advance(60)
    cli.deploy_only(s=two("right"))
    cli("resume", "s")
    assert (outcomes(cli, "q", "v"), len(outcomes(cli))) == ([("right", "Succeeded"), ("wrong", "Failed")], 1)


def test_a_failed_pipeline_that_the_trigger_has_dropped_does_not_block_resume(factory_cli):
    cli = factory_cli
    cli.deploy_only(s=two("1"))
    cli.fail("q", times=9)
    cli.advance(60)
    cli.deploy_only(s=schedule(**BREAKER))
    cli("resume", "s")
    assert (states(cli), len(outcomes(cli)), len(outcomes(cli, "q"))) == ([True], 1, 1)


@pytest.mark.parametrize("then", [two("1", stopOnFailure=False), blob(), APP], ids=["no breaker", "blob", "app"])
def test_resume_repeats_a_run_whose_wrapper_is_gone(factory_cli, then):
    cli = factory_cli
    cli.deploy_only(s=two("1"))
    cli.fail("p")
    cli.fail("q")
    cli.advance(60)
    cli.deploy_only(s=then)
    drop_unbound_wrappers(cli)
    cli("resume", "s")
    assert [status for _, status in outcomes(cli)] == ["Failed", "Succeeded"]


def test_after_fires_once_the_failed_one_of_two_pipelines_is_mended(factory_cli):
    cli = factory_cli
    cli.deploy_only(s=daily(run=["p", "q"]), then={"after": ["s"], "run": {"p": {"v": "then"}}})
    cli.fail("q")
    cli.advance(3 * HOUR)
    cli("backfill", "s", "--from", "2027-01-04", "--failed")
    cli.advance(600)
    assert [status for _, status in outcomes(cli, "q")] == ["Failed", "Succeeded"]
    assert "then" in cli.world.given("v")


def test_a_run_that_fails_after_a_rename_trips_the_breaker(factory_cli):
    cli = factory_cli
    cli.deploy_only(x=blob(keys=BREAKER))
    cli.control("durations", pipeline="p", seconds=900)
    cli.fail()
    cli.world.upload("1")
    cli.deploy_only(y=blob(keys=BREAKER | {"renamedFrom": "x"}))
    cli.advance(1000)
    cli.deploy_only(y=blob(keys=BREAKER))
    assert states(cli) == [False]


def test_an_old_generations_window_trips_its_renamed_successor(factory_cli):
    cli = factory_cli
    cli.deploy_only(t=tumbling(keys=BREAKER))
    cli.deploy_only(u=tumbling(keys=BREAKER | {"renamedFrom": "t"}))
    cli.fail()
    cli.advance(3 * HOUR)
    assert windows(cli.world) == ["00:00-01:00"]


def test_an_old_generation_goes_once_resume_has_mended_its_window(factory_cli):
    cli = factory_cli
    cli.deploy_only(t=tumbling(keys=BREAKER))
    cli.fail()
    cli.advance(HOUR + 600)
    cli.deploy_only(t=tumbling("30 minutes", keys=BREAKER))
    cli("resume", "t")
    cli.advance(3 * HOUR)
    cli.deploy_only(t=tumbling("30 minutes", keys=BREAKER))
    assert list(cli.world.running()) == ["t--2"]


def test_resume_counts_a_mended_firing_once_and_only_when_it_has_succeeded(factory_cli):
    cli = factory_cli
    then = {"after": ["s"], "run": {"p": {"v": "then"}}}
    cli.deploy(s=two("wrong"), then=then)
    cli.fail("q", times=2)
    cli.advance(60)
    failed = cli.json("runs", "s")[0]["id"]
    cli("resume", "s", code=1)
    assert "then" not in cli.world.given("v")
    cli("resume", "s")
    assert cli.world.given("v").count("then") == 1
    cli("rerun", failed)
    assert cli.world.given("v").count("then") == 1


def test_backfill_leaves_a_failed_pipeline_that_the_trigger_has_dropped(factory_cli):
    cli = factory_cli
    cli.deploy(s=daily(run=["p", "q"]))
    cli.fail("q")
    cli.advance(3 * HOUR)
    assert len(todo(cli, "s", "--failed")) == 1
    cli.deploy(s=daily(run="p"))
    assert todo(cli, "s", "--failed") == []


@pytest.mark.parametrize("way", ["resume", "start", "portal"])
def test_a_trip_that_missed_the_new_name_is_got_past_like_any_other(factory_cli, way):
    cli = factory_cli
    cli.deploy(x=blob(keys=BREAKER))
    cli.control("durations", pipeline="p", seconds=900)
    cli.fail()
    cli.world.upload("1")
    cli.do(cli.world.control("durations", method="DELETE"))
    cli.deploy_only(y=blob(keys=BREAKER | {"renamedFrom": "x"}))
    cli.advance(3 * HOUR)
    cli.world.upload("2")
    cli.deploy()
    assert states(cli) == [False]
    cli.world.call("POST", "triggers/y/start") if way == "portal" else cli(way, "y")
    for _ in range(2):
        cli.advance(600)
        cli.deploy(y=blob(str(_), BREAKER))
    assert (states(cli), cli.world.given("a")) == ([True], ["1"] * (1 + (way == "resume")) + ["2"])


@pytest.mark.parametrize("flags", [[], ["--from-failure"]])
def test_an_old_generation_stays_until_its_window_is_mended_by_hand(factory_cli, flags):
    cli = factory_cli
    cli.deploy(t=tumbling(keys=BREAKER))
    cli.fail()
    cli.advance(HOUR + 600)
    failed = cli.json("runs", "t")[0]["id"]
    cli.deploy(t=tumbling("30 minutes", keys=BREAKER))
    cli("start", "t")
    cli.advance(3 * HOUR)
    cli.deploy()
    assert list(cli.world.running()) == ["t", "t--2"]
    cli("rerun", failed, *flags)
    cli.deploy()
    assert list(cli.world.running()) == ["t--2"]


def test_resume_gives_a_moved_firing_its_nominal_time(cli):
    def moved(v):
        given = {"a": "@trigger().nominalTime", "v": v}
        form = timed(every="1 week", weekDays="Tue", at="02:00", calendar={"closed": "2027-01-05"}, onClosed="next")
        return form | BREAKER | {"run": {"p": given, "q": given}}

    cli.deploy(s=moved("wrong"))
    cli.fail("q")
    cli.advance(3 * DAY)
    cli.deploy(s=moved("right"))
    cli("resume", "s")
    assert [(a[:10], v) for a, v in cli.world.given("a", "v", pipeline="q")] == [
        ("2027-01-05", "right"),
        ("2027-01-05", "wrong"),
    ]


def test_a_mended_catch_up_is_no_success_of_the_trigger_that_it_stopped(factory_cli):
    cli = factory_cli
    cli.deploy(
        s=daily(run=["p", "q"], stopOnFailure=["o"]),
        o=daily("23:00", run="q"),
        after_s={"after": ["s"], "run": {"p": {"v": "after s"}}},
        after_o={"after": ["o"], "run": {"p": {"v": "after o"}}},
    )
    cli("pause", "s")
    cli.advance(3 * HOUR)
    cli.fail("q")
    cli("resume", "s", "--catch-up")
    cli("resume", "o")
    cli.advance(600)
    assert cli.world.given("v") == ["", "after s"]


@pytest.mark.parametrize(("name", "every"), [("t", "1 hour"), ("t", "30 minutes"), ("u", "1 hour")])
def test_a_backfilled_window_keeps_its_bounds_and_gets_its_mended_parameters(factory_cli, name, every):
    cli = factory_cli
    cli.deploy(t=tumbling(v="wrong", keys=BREAKER))
    cli.fail()
    cli("backfill", "t", "--from", "2027-01-03T20:00Z", "--to", "2027-01-03T21:00Z", code=1)
    cli.deploy_only(**{name: tumbling(every, v="right", keys=BREAKER | ({"renamedFrom": "t"} if name == "u" else {}))})
    cli("resume", name)
    assert (windows(cli.world), cli.world.given("v")) == (["20:00-21:00"] * 2, ["right", "wrong"])


def test_once_holds_after_one_of_two_pipelines_is_mended(cli):
    cli.deploy(b=blob(keys=BREAKER | {"once": True, "run": ["p", "q"]}))
    cli.fail("q")
    cli.world.upload("1")
    cli.advance(60)
    failed = cli.json("runs", "b")[0]["id"]
    cli("resume", "b")
    cli.world.upload("1")
    cli.advance(60)
    assert (len(outcomes(cli)), len(outcomes(cli, "q"))) == (1, 2)
    cli("rerun", failed)
    assert len(outcomes(cli)) == 2


def test_resume_repeats_a_run_that_missed_the_new_name_before_a_deploy_has_seen_it(factory_cli):
    cli = factory_cli
    cli.deploy(x=blob(keys=BREAKER))
    cli.control("durations", pipeline="p", seconds=900)
    cli.fail()
    cli.world.upload("1")
    cli.do(cli.world.control("durations", method="DELETE"))
    cli.deploy_only(y=blob(keys=BREAKER | {"renamedFrom": "x"}))
    cli.advance(HOUR)
    cli("resume", "y")
    cli.deploy()
    assert (states(cli), outcomes(cli)) == ([True], [("1", "Failed"), ("1", "Succeeded")])
    cli.become({"role": "Reader"})
    assert cli.listed()["y"]["state"] == "Started"


def regions(v="1", **keys):
    return daily(run=[{"p": {"a": region, "v": v}} for region in ("emea", "apac")], **keys)


@pytest.mark.parametrize("keys", [{}, {"overlap": "skip"}], ids=["plain", "wrapped"])
def test_backfill_mends_one_of_two_calls_of_a_pipeline(cli, keys):
    cli.deploy(s=regions(**keys))
    cli.fail()
    cli.advance(3 * HOUR)
    assert cli.listed()["s"]["lastRun"]["status"] == "Failed"
    cli("backfill", "s", "--from", "2027-01-04", "--failed")
    assert outcomes(cli) == [("apac", "Succeeded"), ("emea", "Failed"), ("emea", "Succeeded")]
    assert todo(cli, "s", "--failed") == []


def test_one_of_two_calls_of_a_pipeline_gets_its_mended_parameters(factory_cli):
    cli = factory_cli
    cli.deploy(s=regions("wrong", **BREAKER))
    cli.fail()
    cli.advance(3 * HOUR)
    cli.deploy(s=regions("right", **BREAKER))
    cli("resume", "s")
    assert cli.world.given("a", "v") == [("apac", "wrong"), ("emea", "right"), ("emea", "wrong")]
    assert todo(cli, "s", "--failed") == []


@pytest.mark.parametrize("keys", [{}, BREAKER], ids=["plain", "wrapped"])
def test_from_failure_takes_up_each_call_of_a_pipeline(factory_cli, keys):
    cli = factory_cli
    cli.deploy(s=regions(**keys))
    cli.fail(times=2)
    cli.advance(3 * HOUR)
    cli("rerun", "s", "--last", "--from-failure")
    assert cli.world.given("a") == ["apac", "apac", "emea", "emea"]


@pytest.mark.parametrize("old", [["p", "q"], ["q"]], ids=["dropped", "replaced"])
@pytest.mark.parametrize("keys", [{}, BREAKER], ids=["plain", "wrapped"])
@pytest.mark.parametrize("command", ["rerun s --last", "backfill s --from 2027-01-04 --failed"])
def test_a_failed_firing_runs_the_present_pipeline_once_and_no_other(factory_cli, old, keys, command):
    cli = factory_cli
    cli.deploy(s=daily(run=old))
    for name in old:
        cli.fail(name)
    cli.advance(3 * HOUR)
    cli.deploy(s=daily(**keys))
    cli(*command.split())
    cli.advance(60)
    assert (len(outcomes(cli)), len(outcomes(cli, "q"))) == (len(old), 1)
    assert todo(cli, "s", "--failed") == []


def only(region, **keys):
    return daily(run={"p": {"a": region, "v": "1"}}, **keys)


@pytest.mark.parametrize("keys", [{}, {"overlap": "skip"}], ids=["plain", "wrapped"])
@pytest.mark.parametrize(
    ("failures", "kept", "runs"), [(1, "apac", 1), (1, "emea", 2), (2, "apac", 2), (2, "emea", 2), (1, "amer", 1)]
)
def test_backfill_judges_a_firing_by_the_call_that_the_trigger_has_kept(factory_cli, keys, failures, kept, runs):
    cli = factory_cli
    cli.deploy(s=regions(**keys))
    cli.fail(times=failures)
    cli.advance(3 * HOUR)
    cli.deploy(s=only(kept, **keys))
    cli("backfill", "s", "--from", "2027-01-04", "--failed")
    assert Counter(cli.world.given("a")) == {"emea": 1, "apac": 1} | {kept: runs}
    assert todo(cli, "s", "--failed") == []


@pytest.mark.parametrize(("kept", "runs"), [("apac", 1), ("emea", 2), ("amer", 1)])
def test_resume_does_not_take_a_dropped_call_for_another_of_its_pipeline(factory_cli, kept, runs):
    cli = factory_cli
    cli.deploy(s=regions(**BREAKER))
    cli.fail()
    cli.advance(3 * HOUR)
    cli.deploy(s=only(kept, **BREAKER))
    cli("resume", "s")
    assert (states(cli), Counter(cli.world.given("a"))) == ([True], {"emea": 1, "apac": 1} | {kept: runs})


@pytest.mark.parametrize("keys", [{}, {"overlap": "skip"}], ids=["plain", "wrapped"])
@pytest.mark.parametrize("kept", ["apac", "emea"])
def test_rerun_repeats_only_the_call_that_the_trigger_has_kept(factory_cli, keys, kept):
    cli = factory_cli
    cli.deploy(s=regions(**keys))
    cli.advance(3 * HOUR)
    cli.deploy(s=only(kept, **keys))
    cli("rerun", "s", "--last")
    cli.advance(60)
    assert Counter(cli.world.given("a")) == {"emea": 1, "apac": 1} | {kept: 2}
