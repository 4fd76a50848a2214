"""`resume` after a manual run that may have done the failed run's work."""

import re

import pytest

from tests.lifecycle.forms import daily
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


@pytest.mark.parametrize(("answer", "runs"), [("start s", 1), ("resume s --yes", 2)])
def test_it_asks_and_changes_nothing_until_the_person_has_chosen(cli, answer, runs):
    trip(cli)
    run = run_by_hand(cli)
    question = cli("resume", "s", code=1).err
    assert run in question
    assert "adf-triggers start s" in question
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
    for advice in re.findall("`adf-triggers (.*?)`", cli("resume", "s", code=1).err):
        cli(*advice.split())
    days = [due[:10] for due, status in outcomes(cli) if status == "Succeeded"]
    assert days == ["2027-01-04", "2027-01-05", "2027-01-06"]
