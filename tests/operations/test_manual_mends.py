"""`resume` after a manual run that may have done the failed run's work."""

import re

import pytest

from tests.lifecycle.forms import daily, schedule, tumbling
from tests.operations.test_breaker import BREAKER
from tests.operations.test_identity import HOUR
from tests.operations.test_recovery import outcomes


def run_by_hand(cli, pipeline="p"):
    return cli("run", pipeline, "-p", "a=2027-01-04T02:00:00Z", "-p", "v=1").out.split()[-1]


def trip(cli, times=1):
    cli.deploy(s=daily(**BREAKER))
    cli.fail(times=times)
    cli.advance(3 * HOUR)


def successes(cli):
    return sum(status == "Succeeded" for _, status in outcomes(cli))


def follow_advice(cli, name):
    return cli(*re.search("`adf-triggers (.*?)`", cli("resume", name, code=1).err)[1].split())


@pytest.mark.parametrize(("answer", "runs"), [("start s", 1), ("resume s --yes", 2)])
def test_it_asks_and_changes_nothing_until_the_person_has_chosen(cli, answer, runs):
    trip(cli)
    run = run_by_hand(cli)
    question = cli("resume", "s", code=1).err
    assert run in question
    assert "adf-triggers resume s --done" in question
    assert (successes(cli), cli.world.running()) == (1, {"s": False})
    cli(*answer.split())
    assert (successes(cli), cli.world.running()) == (runs, {"s": True})


def test_it_asks_about_a_manual_run_that_succeeded_on_its_rerun(cli):
    trip(cli, times=2)
    again = cli("rerun", run_by_hand(cli)).out.split()[-1]
    assert again in cli("resume", "s", code=1).err
    assert successes(cli) == 1


def test_it_does_not_ask_about_one_that_failed_came_earlier_or_was_of_another_pipeline(cli):
    cli.deploy(s=daily(**BREAKER))
    run_by_hand(cli)
    trip(cli, times=2)
    run_by_hand(cli)
    run_by_hand(cli, "q")
    cli("resume", "s")
    assert successes(cli) == 2


def test_it_does_not_ask_about_the_runs_that_we_make_for_another_trigger(cli):
    trip(cli)
    cli.deploy(other=daily("01:00"))
    cli("backfill", "other", "--from", "2027-01-04T00:00Z")
    cli("resume", "s")
    assert successes(cli) == 2


def test_its_advice_runs_each_missed_firing_once(cli):
    trip(cli)
    cli.advance(48 * HOUR)
    run_by_hand(cli)
    follow_advice(cli, "s")
    days = [due[:10] for due, status in outcomes(cli) if status == "Succeeded"]
    assert days == ["2027-01-04", "2027-01-05", "2027-01-06"]


def test_only_the_run_that_is_said_to_be_done_is_left_out(cli):
    cli.deploy(s=schedule("1 hour", **BREAKER))
    cli.control("durations", pipeline="p", seconds=90 * 60)
    cli.fail(times=2)
    cli.advance(5 * HOUR)
    cli.do(cli.world.control("durations", method="DELETE"))
    run_by_hand(cli)
    follow_advice(cli, "s")
    hours = sorted(due[11:13] for due, status in outcomes(cli) if status == "Succeeded")
    assert hours == ["01", "02", "03", "04", "05"]


def failed_run(cli):
    return cli.json("runs", "s")[0]["pipelineRuns"][0]["id"]


def test_done_takes_only_a_failed_run_and_one_that_has_not_failed(cli):
    trip(cli, times=2)
    failed, bad, good = failed_run(cli), run_by_hand(cli), run_by_hand(cli)
    assert "FAILED=RUN" in cli("resume", "s", "--done", failed, code=2).err
    assert "is not a failed run" in cli("resume", "s", "--done", f"{good}={failed}", code=1).err
    assert "that has succeeded" in cli("resume", "s", "--done", f"{failed}={bad}", code=1).err
    assert cli.world.running() == {"s": False}
    cli("resume", "s", "--done", f"{failed}={good}".upper())
    assert successes(cli) == 1


def test_a_pipeline_that_nobody_has_run_is_still_repeated(cli):
    cli.deploy(s=daily(run={"p": {}, "q": {}}, **BREAKER))
    cli.fail("p")
    cli.fail("q")
    cli.advance(3 * HOUR)
    run_by_hand(cli)
    follow_advice(cli, "s")
    assert (len(cli.world.given("a")), len(cli.world.given("a", pipeline="q"))) == (2, 2)
    assert successes(cli) == 1


def test_done_covers_a_firing_that_was_tried_again_with_other_parameters(cli):
    trip(cli, times=2)
    cli.deploy(s=daily(run=schedule(v="2")["run"], **BREAKER))
    cli("resume", "s", code=1)
    cli.advance(100)
    run_by_hand(cli)
    follow_advice(cli, "s")
    assert successes(cli) == 1


def test_done_holds_for_later_commands(cli):
    cli.deploy(s=daily(stopOnFailure=["s", "other"]), other=daily("05:00", run="q"))
    cli.fail()
    cli.advance(3 * HOUR)
    run_by_hand(cli)
    follow_advice(cli, "s")
    cli("resume", "other")
    cli("backfill", "s", "--from", "2027-01-04", "--failed")
    assert "rerun" not in cli("doctor").out
    assert successes(cli) == 1


def test_a_run_that_is_done_counts_for_after(cli):
    cli.deploy(merge={"after": ["s"], "run": "q"}, s=daily(**BREAKER))
    trip(cli)
    run_by_hand(cli)
    follow_advice(cli, "s")
    cli.advance(HOUR)
    assert (len(cli.world.given("a")), len(cli.world.given("a", pipeline="q"))) == (2, 1)


def test_a_window_that_others_wait_for_cannot_be_done(cli):
    cli.deploy(s=tumbling(keys=BREAKER, dependsOn=[{"trigger": "self", "offset": "-1 hour"}]))
    cli.fail()
    cli.advance(3 * HOUR)
    run_by_hand(cli)
    question = cli("resume", "s", code=1).err
    assert ("only running that again frees them" in question, "--done" in question) == (True, False)
    manual, failed = re.findall("[0-9a-f-]{36}", question)
    assert "cannot be taken as done" in cli("resume", "s", "--done", f"{failed}={manual}", "--dry-run", code=1).err
    assert (successes(cli), cli.world.running()) == (1, {"s": False})


def test_it_asks_about_the_pipeline_that_failed_whichever_trigger_was_stopped(cli):
    cli.deploy(s=daily(stopOnFailure=["other"]), other=daily("05:00", run="q"))
    cli.fail()
    cli.advance(3 * HOUR)
    run = run_by_hand(cli)
    assert run in cli("resume", "other", code=1).err


def test_it_asks_about_a_pipeline_that_the_trigger_has_since_dropped(cli):
    trip(cli)
    run = run_by_hand(cli)
    cli.deploy(s=daily(run="q", **BREAKER))
    assert run in cli("resume", "s", code=1).err


def test_it_asks_about_a_run_from_before_the_trip_while_another_pipeline_kept_that_waiting(cli):
    cli.deploy(s=daily(run={"p": {}, "q": {}}, **BREAKER))
    cli.control("durations", pipeline="q", seconds=2 * HOUR)
    cli.fail()
    cli.advance(2.5 * HOUR)
    run = run_by_hand(cli)
    cli.advance(3 * HOUR)
    assert run in cli("resume", "s", code=1).err


def test_it_does_not_ask_when_nothing_is_left_to_repeat(cli):
    trip(cli)
    run_by_hand(cli)
    cli("rerun", "s", "--last")
    cli("resume", "s")
    assert successes(cli) == 2


def test_the_question_shows_in_a_dry_run_and_holds_up_no_other_trigger(cli):
    cli.deploy(other=daily("23:00", run="q"))
    trip(cli)
    cli("pause", "--all")
    run = run_by_hand(cli)
    assert run in cli("resume", "--all", "--dry-run").err
    cli("resume", "--all", code=1)
    assert cli.world.running() == {"other": True, "s": False}


def test_a_run_from_before_the_failure_cannot_have_done_its_work(cli):
    cli.deploy(s=daily(**BREAKER))
    earlier = run_by_hand(cli)
    trip(cli)
    failed = next(run["runId"] for run in cli.world.runs() if (run["pipelineName"], run["status"]) == ("p", "Failed"))
    assert "began before" in cli("resume", "s", "--done", f"{failed}={earlier}", code=1).err
    said = cli("resume", "s", "--done", f"{failed}={run_by_hand(cli, 'q')}").err
    assert "of q stands for p" in said
    assert not re.search("running again|no longer runs", said)


def test_a_question_about_one_triggers_many_firings_keeps_no_other_off(cli):
    cli.deploy(s=schedule("1 hour", **BREAKER), t=daily("23:00", run="q"))
    cli.fail()
    cli("pause", "t")
    cli.advance(30 * HOUR)
    assert "s would run 29 missed firings" in cli("resume", "--all", code=1).err
    assert cli.world.running() == {"s": False, "t": True}
