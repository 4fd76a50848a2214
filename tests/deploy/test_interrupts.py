"""On the real engine: however a deploy ends, it leaves nothing off and prints no traceback."""

import sys

import pytest

from tests.lifecycle.forms import schedule
from tests.support.project import has_traceback
from tests.support.sandbox import wait_for
from tests.support.steps import step

SLOW = 6  # Seconds. The language host kills the program after five.


@pytest.fixture(scope="module", autouse=True)
def deployed(site):
    site.project.configure(factory={"id": site.sandbox.factory()}, pipelines={"publish": True})
    site.declare({name: schedule("1 day") for name in ("stopping", "writing", "starting", "failing")})
    site.project.up()


def edit(site, version, **more):
    site.declare({name: schedule("1 day", v=version) for name in site.triggers} | more)


def hold_up(site):
    """One trigger is to be in each phase when the deploy ends."""
    for method, path in (("POST", "stopping/stop"), ("PUT", "writing"), ("POST", "starting/start"), ("PUT", "new")):
        site.sandbox.fault(method=method, path=f"/triggers/{path}$", delay=SLOW + 2 * (method == "POST"))


def assert_all_run(site, output, may_lack=()):
    assert dict.fromkeys(may_lack, "Started") | site.states() == dict.fromkeys(site.triggers, "Started")
    assert not has_traceback(output), output
    site.sandbox.control("DELETE", "faults")


@step
def test_an_interrupt_in_every_phase(site):
    edit(site, "2", new=schedule("1 week"))
    hold_up(site)
    running = site.project.start_up()
    wait_for(lambda: "POST failing/start" in site.trigger_writes())
    running.interrupt()
    output = running.wait().output
    assert "Bringing back" in output
    assert_all_run(site, output, may_lack=["new"])  # The engine begins no step after an interrupt.


@step
def test_a_killed_engine_and_a_deploy_straight_after_it(site):
    edit(site, "3")
    hold_up(site)
    running = site.project.start_up()
    wait_for(lambda: "POST failing/start" in site.trigger_writes())
    running.kill(all_it_started=False)
    site.project.pulumi("cancel", "--yes")
    assert_all_run(site, site.project.up().output)


@step
def test_a_failed_step_is_told_once(site):
    edit(site, "4")
    site.sandbox.fault(method="PUT", path="/triggers/failing$", status=400)
    site.sandbox.fault(method="PUT", path="/triggers/writing$", delay=1)
    output = site.project.up(ok=False).output
    assert output.partition("Diagnostics:")[2].count("told to refuse") == 1
    assert_all_run(site, output)


@step
def test_a_start_that_fails_after_the_last_hook_fails_the_deploy(site):
    edit(site, "5")
    site.sandbox.fault(method="POST", path="/triggers/failing/start$", status=400, delay=1)
    output = site.project.up("--exclude", "**::writing", ok=False).output
    assert "failing should be running and is OFF" in output
    assert_all_run(site, output)  # The finisher has tried again.


@step
def test_a_wrong_secret_is_one_line(site):
    output = site.project.up(ok=False, env={"ARM_CLIENT_SECRET": "wrong"}).output
    assert "could not sign in" in output
    assert_all_run(site, output)


@step
def test_an_inline_program_deploys_and_brings_back_what_a_late_error_left_off(site):
    settings = {"factory": {"id": site.factory}, "pipelines": {"publish": False}}
    site.project.write(
        "inline/run.py",
        f"""
        import asyncio
        import pulumi
        from pulumi import automation
        from adf_triggers.components import TriggerStack

        async def fail():
            await asyncio.sleep(3)
            raise pulumi.RunError("a mistake of the user's")

        def program():
            trigger = {{"schedule": {{"every": "1 day"}}, "description": version, "run": "p"}}
            TriggerStack("inline", settings={settings}, triggers={{"inline": trigger}})
            if version == "2":
                pulumi.export("late", pulumi.Output.from_input(fail()))

        version = "1"
        stack = automation.create_stack("dev", "inline", program)
        stack.up()
        version = "2"
        try:
            stack.up()
        except automation.CommandError as error:
            print("a mistake of the user's" in str(error))
        """,
    )
    site.sandbox.fault(method="PUT", path="/triggers/inline$", delay=4, skip=1)
    folder, site.project.folder = site.project.folder, site.project.folder / "inline"
    try:
        output = site.project.run(sys.executable, "run.py").output
    finally:
        site.project.folder = folder
    assert "True" in output
    assert site.states()["inline"] == "Started"
