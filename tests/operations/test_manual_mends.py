"""`resume` after someone has made a failed call again as a new run."""

import pytest

from tests.lifecycle.forms import blob, daily
from tests.operations.test_breaker import BREAKER
from tests.operations.test_identity import HOUR
from tests.operations.test_recovery import outcomes, regions

DUE = "2027-01-04T02:00:00Z"


def nightly(v="1"):
    return daily(run={"p": {"a": "@trigger().scheduledTime", "v": v}}, **BREAKER)


def run_by_hand(cli, a=DUE, v="1"):
    cli("run", "p", "-p", f"a={a}", "-p", f"v={v}")


def trip(cli, form, times=1):
    cli.deploy(s=form)
    cli.fail(times=times)
    cli.advance(3 * HOUR)


@pytest.mark.parametrize(("given", "runs"), [("old", ["old"]), ("new", ["new"]), ("other", ["new", "other"])])
def test_a_manual_run_counts_with_the_old_or_the_present_parameters(cli, given, runs):
    trip(cli, nightly("old"))
    cli.deploy(s=nightly("new"))
    run_by_hand(cli, v=given)
    cli("resume", "s")
    assert [v for v, status in outcomes(cli, key="v") if status == "Succeeded"] == runs
    assert cli.world.running() == {"s": True}


def test_one_that_failed_does_not_count(cli):
    trip(cli, nightly(), times=2)
    run_by_hand(cli)
    cli("resume", "s")
    assert [status for _, status in outcomes(cli)] == ["Failed", "Failed", "Succeeded"]


def test_one_from_before_the_failure_does_not_count(cli):
    cli.deploy(s=nightly())
    run_by_hand(cli)
    trip(cli, nightly())
    cli("resume", "s")
    assert [status for _, status in outcomes(cli)] == ["Failed", "Succeeded", "Succeeded"]


def test_one_with_a_parameter_that_the_trigger_leaves_alone_does_not_count(cli):
    trip(cli, daily(run={"p": {"v": "1"}}, **BREAKER))
    run_by_hand(cli, a="another day")
    cli("resume", "s")
    assert [status for _, status in outcomes(cli, key="v")] == ["Failed", "Succeeded", "Succeeded"]


def test_a_random_parameter_may_have_any_value(cli):
    trip(cli, nightly("@guid()"))
    run_by_hand(cli, v="any")
    cli("resume", "s")
    assert [status for _, status in outcomes(cli)] == ["Failed", "Succeeded"]


def test_it_mends_only_its_own_call_of_a_pipeline(cli):
    trip(cli, regions(**BREAKER), times=2)
    run_by_hand(cli, a="emea")
    cli("resume", "s")
    assert outcomes(cli) == [(region, status) for region in ("apac", "emea") for status in ("Failed", "Succeeded")]


def test_it_mends_only_one_of_two_firings_that_made_the_same_call(cli):
    cli.deploy(b=blob(keys=BREAKER | {"run": {"p": {"a": "same", "v": "1"}}}))
    cli.control("durations", pipeline="p", seconds=60)
    cli.fail(times=2)
    for name in "12":
        cli.world.upload(name)
    cli.advance(HOUR)
    cli.do(cli.world.control("durations", method="DELETE"))
    run_by_hand(cli, a="same")
    cli("resume", "b")
    assert [status for _, status in outcomes(cli)] == ["Failed", "Failed", "Succeeded", "Succeeded"]


def test_its_entity_counts_as_run_for_once(cli):
    cli.deploy(b=blob(keys=BREAKER | {"once": True}))
    cli.fail()
    cli.world.upload("1")
    cli.advance(60)
    run_by_hand(cli, a="1")
    cli("resume", "b")
    cli.world.upload("1")
    cli.advance(60)
    assert outcomes(cli) == [("1", "Failed"), ("1", "Succeeded")]
