"""What the product takes for granted about Data Factory and ARM, and no document promises."""

import base64
import random
import time
from datetime import timedelta

import pytest

from adf_triggers.azure import resources
from adf_triggers.catchup.likeness import has_parameters
from adf_triggers.catchup.schedules import PRECISION
from adf_triggers.kinds.body import link
from adf_triggers.ledger.format import MAX_BYTES, pack
from adf_triggers.ledger.record import Ledger
from adf_triggers.model.times import format_time, parse_time
from adf_triggers.runtimes.factory import QUERY_LAG, run_time
from tests.azure_suite.site import STACK, WAIT, pipeline

LEDGER = pack(Ledger(), STACK)
WINDOW = timedelta(minutes=5)


@pytest.fixture(scope="module", autouse=True)
def own_pipeline(site, azure):
    """Not one of the stack's, which a trigger of ours would keep `destroy` from deleting."""
    azure.do(site.factory.put("pipelines", "made", pipeline(WAIT)))


@pytest.fixture
def put(site, azure):
    """Writes a trigger that is not the stack's."""
    return lambda name, properties: azure.do(site.factory.put("triggers", name, properties))


def test_a_ledger_of_the_largest_size_comes_back_whole(site, put):
    text = base64.b64encode(random.Random(0).randbytes(MAX_BYTES * 3 // 4)).decode()
    annotations = [text[at : at + 4000] for at in range(0, len(text), 4000)]
    put("large-ledger", LEDGER | {"annotations": annotations})
    listed = {found["name"]: found for found in site.azure.do(site.factory.all("triggers"))}
    assert listed["large-ledger"]["properties"]["annotations"] == annotations


def test_a_write_under_an_old_etag_gets_412_and_changes_nothing(site, azure, put):
    first = put("contested", LEDGER)
    second = azure.do(site.factory.shelf("", "contested").write(LEDGER | {"description": "2"}, first["etag"]))
    refusal = azure.refusal(site.factory.shelf("", "contested").write(LEDGER, first["etag"]))
    assert refusal
    assert refusal.status == 412
    assert site.live("contested")["etag"] == second["etag"]


def test_a_ledger_cannot_be_started(site, azure, put):
    put("idle", LEDGER)
    assert azure.refusal(site.factory.start("idle"))
    assert site.state("idle") == "Stopped"


def test_a_repeated_start_or_stop_passes(site, azure, put):
    put("twice", LEDGER | {"pipelines": [link("made", {})]})
    for switch, state in ((site.factory.start, "Started"), (site.factory.stop, "Stopped")):
        for _ in range(2):
            azure.do(switch("twice"))
            assert site.state("twice") == state


def test_a_made_run_shows_in_time_as_manual_and_with_its_parameters(site, azure):
    for key in "abc":
        run_id, began = azure.do(site.factory.create_run("made", {"key": key})), time.monotonic()
        (run,) = azure.until("the run", lambda: [run for run in site.runs("made") if run["runId"] == run_id])  # noqa: B023
        assert time.monotonic() - began < QUERY_LAG
        assert run["invokedBy"]["invokedByType"] == "Manual"
        assert has_parameters(run, {"key": key})
        assert not has_parameters(run, {"key": "another"})


def test_a_query_may_span_all_the_time_that_runs_are_kept(site, azure):
    azure.until("a first firing", lambda: site.trigger_runs("minute"))
    assert azure.do(site.factory.trigger_runs(None, TriggerName=["minute", "another"]))
    assert azure.do(site.factory.pipeline_runs(None, Status=["Succeeded", "InProgress"]))


def test_schedule_time_names_the_firing_which_comes_on_time(site, azure):
    for run in azure.until("a first firing", lambda: site.trigger_runs("minute")):
        scheduled = run_time(run, "ScheduleTime")
        assert scheduled
        assert scheduled.second == 0
        assert abs(parse_time(run["triggerRunTimestamp"]) - scheduled) <= PRECISION


def test_the_last_window_ends_at_end_time_and_a_later_end_goes_on_from_there(site, azure, put):
    """A cut-over ends the old trigger on a boundary, by changing its `endTime`."""
    start = site.began.replace(second=0) - 6 * WINDOW

    def ends():
        runs = azure.do(site.factory.trigger_runs(start, TriggerName=["ending"]))
        return sorted(run_time(run, "windowEndTime") for run in runs)

    for count in (2, 4):
        times = {"startTime": format_time(start), "endTime": format_time(start + count * WINDOW)}
        settings = {"frequency": "Minute", "interval": 5, "maxConcurrency": 4, **times}
        put("ending", {"type": "TumblingWindowTrigger", "pipeline": link("made", {}), "typeProperties": settings})
        azure.do(site.factory.start("ending"))
        azure.until(f"{count} windows", lambda: len(ends()) >= count)  # noqa: B023
        azure.do(site.factory.stop("ending"))
        assert ends() == [start + number * WINDOW for number in range(1, count + 1)]


def test_arm_tells_what_the_caller_may_do_on_a_source(site, azure):
    for source in (site.lake, site.topic):
        assert azure.do(resources.may(azure.client, source, resources.SUBSCRIBE_ACTION))
