"""All that a deploy learns and decides before it acts. `plan` does the same with no engine, so the two agree."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from adf_triggers.access import needs
from adf_triggers.deploy import alerts, beyond_arm, locked, moving, preflight
from adf_triggers.deploy.deletions import judge_deletions
from adf_triggers.deploy.observe import observe_and_plan
from adf_triggers.deploy.removals import Consent
from adf_triggers.deploy.rights import Access, shortfalls, survey_access
from adf_triggers.deploy.surroundings import Surroundings
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding, raise_errors
from adf_triggers.model.names import ByName
from adf_triggers.model.secrecy import MASK
from adf_triggers.planning.placeholders import with_deployed_secrets
from adf_triggers.planning.wanted import wanted
from adf_triggers.planning.whole import Whole, complete
from adf_triggers.rules.run import check_project
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack


@dataclass(frozen=True)
class Engine:
    """What Pulumi's state holds, and what this run is for. Names are in lower case."""

    triggers: Collection[str]
    apps: Mapping[str, str]
    """Its Logic Apps, each with a digest of the secrets that it was last given."""
    pipelines: Collection[str]
    lineages: Mapping[str, Json] = field(default_factory=dict)
    has_alerts: bool = False
    dropped_topics: Collection[str] = ()
    refusals: list[Finding] = field(default_factory=list)
    """Of settings that no longer fit the state."""
    deployer: str | None = None
    """The object id of whoever runs this. Default: the token's."""
    removals: Collection[str] = ()
    """The globs of `--remove`."""
    preview: bool = True
    destroying: bool = False


@dataclass(frozen=True)
class Assessment(Whole):
    subscription: str
    stack: Stack
    surroundings: Surroundings
    consent: Consent
    access: Access
    notes: Json
    """The parts of the ledger that belong to no trigger and must change, by field."""
    alerting: alerts.Alerting | None


async def assess(
    project: Project,
    stack: Stack,
    subscription: str,
    live: ByName[Live],
    pipelines: list[Json],
    surroundings: Surroundings,
    engine: Engine,
) -> Assessment:
    """It raises the errors that leave nothing to plan. The others are among the findings. It writes nothing."""
    settings, store = project.settings, stack.store
    stack.place(project)
    if await stack.service.await_late_writes("pipelines", forget=not engine.preview):
        pipelines = await stack.service.all("pipelines")
    checked = list(engine.refusals)
    if not (checked or engine.destroying):
        checked += preflight.missing(project, stack, surroundings, subscription)
    expected, awaited = preflight.expected_pipelines(project, pipelines) if engine.preview else (pipelines, [])
    checked += [*check_project(project, preflight.facts(stack, live, expected, surroundings), stack.now), *awaited]
    raise_errors(finding for finding in checked if finding.rule != preflight.GRANT_RULE)

    if MASK in project.secrets:
        definitions = with_deployed_secrets(project, subscription, stack.now, store.ledger, live)
    else:
        definitions = wanted(project, subscription, stack.now)
    scene = None
    has_apps = any(one.runtime == "logic" for record in store.ledger.records.values() for one in record.generations)
    if has_apps or engine.apps or any(settings.in_logic_app(one.trigger) for one in definitions):
        from adf_triggers.deploy.workflows_survey import survey_apps

        scene, own_apps = await survey_apps(project, stack, engine.apps, surroundings)
        live = live | own_apps
    deployer, losses = await needs.caller(stack.client, engine.deployer), None
    access = Access(deployer, settings.grants == "external")
    if not engine.destroying:
        losses = await moving.left_behind(project, stack, live)
        access = await survey_access(project, stack, subscription, deployer, surroundings, live, preview=engine.preview)
    managed = {*engine.triggers, *engine.apps}
    observed, plan = await observe_and_plan(
        stack, project, definitions, live, managed, preview=engine.preview, lineages=engine.lineages
    )
    observed.pipelines = ByName((pipeline["name"], pipeline) for pipeline in pipelines)
    whole = complete(project, definitions, observed, plan, scene, engine.pipelines)
    has_alerts = (settings.alerts or engine.has_alerts) and not engine.destroying
    found = Assessment(
        **vars(whole),
        alerting=await alerts.survey_alerts(whole, stack, subscription) if has_alerts else None,
        subscription=subscription,
        stack=stack,
        surroundings=surroundings,
        consent=Consent(settings.remove, engine.removals, store.ledger.consents),
        access=access,
        notes={} if stack.keeping == store.stored.keeping else {"keeping": stack.keeping},
    )
    findings = found.findings
    findings[:0] = preflight.relevant(checked, plan)
    findings += await preflight.removals(stack, plan, observed)
    findings += await beyond_arm.refusals(stack, whole, access, preview=engine.preview, destroying=engine.destroying)
    if not engine.destroying:
        findings += [*moving.refusals(project, losses, plan), *await shortfalls(stack, access, plan, observed)]
        findings += await judge_deletions(found, engine.dropped_topics)
        findings += await locked.barred(stack, plan, found.publishing, observed, surroundings.locks)
    if found.alerting:
        findings += await alerts.refusals(found.alerting, project, stack, preview=engine.preview)
    return found
