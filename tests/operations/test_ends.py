"""A tumbling trigger with an `end` loses no window to a change, and none to a later move of that end."""

import pytest

from adf_triggers.model.findings import UserError
from tests.lifecycle.forms import daily, tumbling
from tests.operations.test_identity import HOUR
from tests.operations.test_returns import START, covered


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
