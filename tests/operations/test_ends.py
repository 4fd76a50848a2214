"""A tumbling trigger with an `end` loses no window to a change, and none to a later move of that end."""

import pytest

from adf_triggers.model.findings import UserError
from tests.lifecycle.forms import daily, tumbling, windows
from tests.operations.test_identity import HOUR
from tests.operations.test_returns import OTHER, START, covered


@pytest.fixture
def cli(factory_cli):
    return factory_cli


def until(hour, every="1 hour", **keys):
    return tumbling(every, keys=keys, start=START, **{"end": f"2027-01-04T0{hour}:00:00Z"} if hour else {})


def changed(how, hour):
    return {"y": until(hour, renamedFrom="x")} if how == "rename" else {"x": until(hour, "30 minutes")}


@pytest.mark.parametrize("how", ["rename", "resize"])
@pytest.mark.parametrize("hours", [2, 5])
def test_a_cut_over_with_no_window_left_for_the_successor_is_refused(cli, how, hours):
    cli.deploy(x=until(3))
    cli.advance(hours * HOUR + 600)
    with pytest.raises(UserError, match=rf"would apply from 2027-01-04T0{hours + 1}:00:00Z, past its `end`"):
        cli.deploy_only(**changed(how, 3))
    cli.advance(HOUR)
    assert covered(cli) == "00:00-03:00"


@pytest.mark.parametrize("how", ["rename", "resize"])
@pytest.mark.parametrize("hours", [2, 5])
def test_an_end_that_goes_with_a_cut_over_leaves_no_gap(cli, how, hours):
    cli.deploy(x=until(3))
    cli.advance(hours * HOUR + 600)
    cli.deploy_only(**changed(how, None))
    cli.advance((8 - hours) * HOUR)
    cli.deploy()
    assert (covered(cli), len(cli.world.running())) == ("00:00-08:00", 1)


def test_due_windows_before_an_end_outlast_a_change_of_type(cli):
    cli.deploy(x=until(3))
    cli.advance(HOUR + 600)
    cli("pause", "x")
    cli.advance(3 * HOUR)
    cli.deploy(x=daily("22:00", run="q"))
    cli("resume", "x")
    cli.advance(600)
    assert covered(cli) == "00:00-03:00"


def test_no_window_runs_between_an_end_and_a_later_start(cli):
    cli.deploy(x=until(2))
    cli.advance(3 * HOUR + 600)
    cli.deploy(x=tumbling("30 minutes", start="2027-01-04T06:00:00Z", end="2027-01-04T07:00:00Z"))
    cli.advance(5 * HOUR)
    assert windows(cli.world) == ["00:00-01:00", "01:00-02:00", "06:00-06:30", "06:30-07:00"]


def test_a_return_with_a_bridge_that_its_end_would_cut_short_is_refused(cli):
    cli.deploy(x=until(1), **OTHER)
    cli.advance(2 * HOUR + 600)
    cli.deploy_only(**OTHER)
    with pytest.raises(UserError, match="would apply from 2027-01-04T02:00:00Z, past its `end`"):
        cli.deploy(x=until(1, "2 hours"))
    cli.deploy(x=until(None, "2 hours"))
    cli.advance(2 * HOUR)
    assert covered(cli) == "00:00-04:00"


def test_a_dependent_that_is_over_holds_up_no_cut_over(cli):
    def dependent(**end):
        return tumbling(keys={"run": "q"}, start=START, dependsOn=["x"], **end)

    cli.deploy(x=until(None), d=dependent(end="2027-01-04T02:00:00Z"))
    cli.advance(3 * HOUR + 600)
    cli.deploy(x=until(None, "30 minutes"))
    cli.advance(2 * HOUR)
    cli.deploy()
    assert (covered(cli), cli.world.running()) == ("00:00-05:00", {"x--2": True, "d": True})
    with pytest.raises(UserError, match="would wait in vain"):
        cli.deploy(d=dependent())
