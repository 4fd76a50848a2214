"""What a deploy must do about the stack's Logic Apps. It calls nothing."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from adf_triggers.azure.clouds import Cloud
from adf_triggers.kinds.specs import HttpSpec, Spec
from adf_triggers.ledger.format import StackName, digest
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding
from adf_triggers.model.names import same_name
from adf_triggers.model.secrecy import MASK
from adf_triggers.planning.callers import Calls, workflow_calls
from adf_triggers.planning.fingerprints import bare
from adf_triggers.planning.placeholders import filled_in
from adf_triggers.planning.plan import leaving
from adf_triggers.planning.refusals import NOT_OURS
from adf_triggers.planning.steps import Observed, Plan, Step
from adf_triggers.planning.wanted import Wanted
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.logic_apps import definition as workflow
from adf_triggers.runtimes.logic_apps.runtime import TITLE_TAG, principal_of, tags_of, workflow_name
from adf_triggers.runtimes.logic_apps.starters import Starter
from adf_triggers.runtimes.logic_apps.values import SECRETS

DEFINITION_TAG = "adf-triggers-definition"
WRITE_TAG = "adf-triggers-write"
"""New with each write. So the engine makes one that we want, even where its state says that nothing has changed."""
_WIDEST = 50


@dataclass(frozen=True)
class Scene:
    """Azure and Pulumi's state, as the program found them."""

    mark: str
    """New in each deploy."""
    cloud: Cloud
    stack: StackName
    service_id: str
    strangers: frozenset[str]
    """The names of others' Logic Apps."""
    written: Mapping[str, str]
    """For each of ours, a digest of the secrets that it was last given. Azure does not show them."""
    connections: Mapping[str, Json | None]
    issuer: str
    console: str | None
    """The object id of the stack's identity, once it exists."""
    starter: Starter
    ungrantable: str | None = None
    """Why a new one could not be given its role."""


@dataclass(frozen=True)
class App:
    """The inputs of a step's write."""

    step: Step
    live: Live | None
    built: workflow.Built
    parameters: Json
    """All but the secure one."""
    tags: dict[str, str]


@dataclass
class Apps:
    scene: Scene
    by_name: dict[str, App] = field(default_factory=dict)

    def changing_calls(self) -> dict[str, tuple[Calls, Calls]]:
        """What each running Logic App that is written calls, before and after."""
        service = self.scene.service_id
        return {
            app.step.wanted.title: (
                workflow_calls(app.live.spec.body, service),
                workflow_calls(app.step.spec.body, service),
            )
            for app in self.by_name.values()
            if app.step.writes and app.live and app.live.running
        }


def plan_apps(project: Project, definitions: list[Wanted], plan: Plan, observed: Observed, scene: Scene) -> Apps:
    """It adds their steps to the plan. A renamed one keeps its name in Azure, and so its address and history."""
    apps, taken = Apps(scene), {*observed.owners(), *observed.managed}
    for wanted in definitions:
        if isinstance(wanted.spec, HttpSpec) and (record := plan.records.get(wanted.key)):
            own = next((one.name for one in reversed(record.generations) if one.runtime == "logic"), None)
            taken.add(name := own or workflow_name(scene.stack, scene.service_id, wanted.title, taken))
            after = record.head.name if record.head and record.head.name != name else None
            step = Step(name, wanted, record, wanted.spec, after=after, runtime="logic")
            apps.by_name[name] = app = _app(project, step, observed.live.get(name), plan, scene)
            plan.add([app.step])
            if scene.ungrantable and not principal_of(app.live):
                plan.findings.append(wanted.finding("missing-grant", scene.ungrantable))
            if name in scene.strangers:
                plan.findings.append(wanted.finding("not-adopted", NOT_OURS))
    plan.findings += _unannounced_renames(apps, plan, observed)
    return apps


def secrets_digest(built: workflow.Built, tags: Json) -> str:
    """It names the write too, since a deploy may crash between the write and this record of it."""
    return digest(json.dumps(built.secrets), tags.get(WRITE_TAG, "")) if built.secrets else ""


def _app(project: Project, step: Step, live: Live | None, plan: Plan, scene: Scene) -> App:
    wanted, trigger, found_tags = step.wanted, step.wanted.trigger, tags_of(live)
    was = live.spec if live and isinstance(live.spec, HttpSpec) else HttpSpec({})
    built = workflow.build(trigger, scene.starter, project.secrets, source_of(wanted.spec))
    fires = built.definition["triggers"][trigger.kind]
    if was.form == trigger.kind and _is_limited(was.settings) and not _is_limited(fires):
        fires["runtimeConfiguration"] = fires.get("runtimeConfiguration", {}) | workflow.limit_runs(_WIDEST)
        message = (
            f"Azure cannot take maxConcurrency off a Logic App, so it is {_WIDEST}, and splitOn takes at most 100 "
            "elements. To be rid of it, deploy once without this trigger."
        )
        plan.findings.append(wanted.finding("workflow-concurrency-kept", message, severity="warning"))
    parameters = scene.starter.parameters(name for name, _ in trigger.runs)
    if connection := workflow.connection(trigger):
        if found := scene.connections[connection]:
            parameters[workflow.CONNECTIONS] = {"value": workflow.connections_value(found)}
        else:
            message = f"the connection {connection} does not exist. Correct the id, or make and authorize it first."
            plan.findings.append(wanted.finding("missing-resource", message, trigger.kind))
    tags = {
        TITLE_TAG: wanted.title,
        DEFINITION_TAG: digest(project.mask(json.dumps(built.definition, sort_keys=True))),
    }
    access = None
    if trigger.request:
        callers = trigger.request.callers or [scene.console or ""]
        access = workflow.access_control(callers, scene.issuer, scene.cloud.audience)
    wanted_body: Json = {"definition": built.definition, "parameters": parameters, "accessControl": access}
    if (is_blind := MASK in project.secrets) and live:  # Not decrypted, so taken to be what it was given.
        wanted_body = filled_in(wanted_body, live.resource["properties"])
        if wanted.declared.secrets.within("request", "callers"):
            wanted_body["accessControl"] = live.resource["properties"].get("accessControl")
        built = replace(built, definition=wanted_body["definition"])
    same = live and principal_of(live) and _is_as_wanted(live.resource, wanted_body, tags)
    generation = step.record.generation(step.name)
    writes = not (same and (is_blind or scene.written.get(step.name, "") == secrets_digest(built, found_tags)))
    writes |= bool(generation and generation.phase == "retiring")
    tags[WRITE_TAG] = scene.mark if writes else found_tags.get(WRITE_TAG, "")
    # A webhook that subscribes to something else is stopped first, or the old sender would go on calling.
    moves = was.form == "webhook" and _subscribe_call(was.settings) != _subscribe_call(fires)
    moves |= was.subscribes and not same_name(source_of(was), source_of(wanted.spec))
    turned_off = step.record.enabled and not trigger.enabled
    # A write always carries a state. One with no identity yet is started once the new identity has its grant.
    stays_on = bool(live and live.running and principal_of(live) and not moves and not turned_off)
    step = replace(step, spec=HttpSpec(built.definition), writes=writes, in_place=stays_on)
    return App(step, live, built, parameters, tags)


def source_of(spec: Spec) -> str:
    """The account or topic to which a Logic App listens, if any."""
    return spec.listens.source if isinstance(spec, HttpSpec) and spec.listens else ""


def _subscribe_call(fires: Json) -> object:
    """A connector's inputs are nothing but that call."""
    inputs = fires.get("inputs") or {}
    return bare(inputs.get("subscribe", inputs))


def _is_limited(fires: Json) -> bool:
    return "concurrency" in (fires.get("runtimeConfiguration") or {})


def _is_as_wanted(live: Json, wanted: Json, tags: dict[str, str]) -> bool:
    """The tag tells of any change in the files, so the comparison can forgive what the service adds or leaves out."""
    found = {key: live["properties"].get(key) for key in wanted}
    found["parameters"] = {key: value for key, value in (found["parameters"] or {}).items() if key != SECRETS}
    return tags.items() <= (live.get("tags") or {}).items() and bare(found) == bare(wanted)


def _unannounced_renames(apps: Apps, plan: Plan, observed: Observed) -> Iterator[Finding]:
    heads = ((one.head.key, one.title) for one in leaving(plan, observed) if one.head)
    former = {
        tags_of(observed.live.get(key)).get(DEFINITION_TAG): title for key, title in heads if key in observed.managed
    }
    for app in apps.by_name.values():
        if not app.step.record.head and (old := former.get(app.tags[DEFINITION_TAG])):
            message = f"this is {old} under a new name. Its address and run state would be lost. "
            yield app.step.wanted.finding("unannounced-rename", f"{message}Add `renamedFrom: {old}`.")
