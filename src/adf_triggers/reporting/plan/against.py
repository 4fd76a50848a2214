"""The forecast with no Azure: earlier files are deployed in memory, and the planner goes on from there."""

from datetime import datetime

from adf_triggers.azure.clouds import PUBLIC
from adf_triggers.deploy import removals
from adf_triggers.deploy.breakers import with_links
from adf_triggers.deploy.observe import if_up_to_date
from adf_triggers.files.factories import for_rules
from adf_triggers.ledger import events as e
from adf_triggers.ledger import secret_uses
from adf_triggers.ledger.format import StackName
from adf_triggers.ledger.record import Generation, Ledger
from adf_triggers.ledger.transitions import apply
from adf_triggers.lifecycle.decisions import Seen
from adf_triggers.model.declared import UNKNOWN_SUBSCRIPTION, Project
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import is_check
from adf_triggers.planning.logic_apps import Scene
from adf_triggers.planning.plan import leaving, plan
from adf_triggers.planning.publishing import harm_to_callers
from adf_triggers.planning.steps import Observed, Step
from adf_triggers.planning.wanted import target, wanted
from adf_triggers.planning.whole import Whole, complete
from adf_triggers.reporting.plan.blind_spots import blind_spots, if_in_code, without_undecrypted
from adf_triggers.reporting.plan.forecast import Forecast, forecast
from adf_triggers.rules.run import check_project
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.logic_apps.definition import access_control, connection
from adf_triggers.runtimes.logic_apps.starters import Starter
from adf_triggers.runtimes.wrapper.pipeline import Addresses


def compare(before: Project | None, project: Project, given: list[str], now: datetime) -> Forecast:
    """`before` is None where there was no such stack. `given` are the globs of `--remove`."""
    checked = check_project(for_rules(project), now=now)
    if any(finding.severity == "error" for finding in checked):
        return Forecast(findings=checked, notes=if_in_code(project))
    service = _service_id(project)
    if before and ResourceId(was := _service_id(before)) != ResourceId(service):
        message = f"The stack named {was}, and now names {service}. A deploy refuses that, since it would delete all."
        return Forecast(
            findings=[Finding("factory-changed", "error", message, None, project.locate_setting("factory"))]
        )
    project, observed = without_undecrypted(project), Observed(now)
    if before:
        before = without_undecrypted(before)
        observed = _deployed(_planned(before, observed))
        project.unreadable |= before.unreadable & project.triggers.keys()
    whole = _planned(project, observed)
    serving = [one for one in observed.records.values() if not is_check(one.title)]
    going = [one.title for one in leaving(whole.plan, observed) if not is_check(one.title)]
    spent = {pattern: list[str]() for pattern in (before.settings.remove if before else ())}
    consent = removals.Consent(project.settings.remove, given, spent)
    whole.findings[:0] = checked
    whole.findings.extend(removals.judge(going, len(serving), {}, consent) if going else [])
    whole.findings.extend(harm_to_callers(whole.publishing, whole.plan, observed, {}))
    return blind_spots(forecast(whole, service, _generated(whole)), project)


def _service_id(project: Project) -> str:
    return project.resource_id(target(project.settings))


def _planned(project: Project, observed: Observed) -> Whole:
    name = StackName("", project.name, project.stack or "")
    definitions = wanted(project, UNKNOWN_SUBSCRIPTION, observed.now)
    used = {found for one in definitions if (found := connection(one.trigger))}
    connections = {key: {"id": key, "name": "", "properties": {"api": {"id": ""}}} for key in used}
    service = _service_id(project)
    scene = Scene("", PUBLIC, name, service, frozenset(), {}, connections, "", None, Starter(service))
    made = plan(definitions, observed, project.settings, name.stack, {})
    return complete(project, definitions, observed, made, scene, observed.ledger.pipelines if observed.ledger else ())


def _generated(whole: Whole) -> ByName[Json]:
    return ByName(
        (wrapper.name, wrapper.properties(with_links(Addresses(), step, whole.plan)))
        for step in whole.plan.steps.values()
        if (wrapper := step.wanted.wrapper)
    )


def _deployed(whole: Whole) -> Observed:
    """What would be found once a first deploy has been made, and every window that is due has run."""
    project, now = whole.project, whole.observed.now
    ledger = Ledger(secrets=secret_uses.after_deploy(None, project, (), now))
    ledger.pipelines = {key: one.digest for key, one in whole.publishing.pipelines.items()}
    observed = Observed(now, ledger=ledger, managed=whole.plan.steps.keys(), records=ledger.records)
    bodies = _generated(whole) | {name: one.properties for name, one in (project.pipelines or {}).items()}
    observed.pipelines = ByName((name, {"name": name, "properties": body}) for name, body in bodies.items())
    for step in whole.plan.steps.values():
        on, made = step.wanted.trigger.enabled, Generation(name=step.name, runtime=step.runtime, windows=step.windows)
        events = [e.Claimed(now, made), *whole.plan.written(step, now, None), e.Switched(now, step.name, on, now, 0)]
        ledger.records[step.record.id] = apply(step.record, *events).model_copy(update={"outages": []})
        observed.live[step.key] = live = Live(step.name, step.spec, on, _app(whole, step))
        observed.seen[step.record.id] = Seen(now, ByName({step.key: live}), can_journal=False)
        observed.histories[made.runner] = if_up_to_date(live, now)
    return observed


def _app(whole: Whole, step: Step) -> Json:
    """A Logic App as ARM would give it."""
    if not (whole.apps and (app := whole.apps.by_name.get(step.name))):
        return {}
    request = step.wanted.trigger.request
    access = request and access_control(request.callers or [""], "", PUBLIC.audience)
    properties = {"definition": step.spec.body, "parameters": app.parameters, "accessControl": access}
    return {"tags": app.tags, "identity": {"principalId": step.name}, "properties": properties}
