"""The role assignments that a stack's triggers need, and whether each is there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from adf_triggers.access import roles
from adf_triggers.access.roles import Role
from adf_triggers.access.topics import Topic, kept_sources
from adf_triggers.azure import resources
from adf_triggers.azure.client import Client
from adf_triggers.azure.errors import or_else
from adf_triggers.azure.snapshot import Reader
from adf_triggers.azure.together import each
from adf_triggers.azure.tokens import claims_of
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import StackSettings
from adf_triggers.planning.wanted import stopped_by
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack, container_id

_UNEDITABLE = "no event trigger can be edited or paused"


@dataclass(frozen=True)
class Principal:
    who: str
    id: str | None
    """None until a deploy has made it."""
    type: str = "ServicePrincipal"


@dataclass(frozen=True)
class Need:
    principal: Principal
    role: Role
    scope: str
    otherwise: str = field(compare=False)
    holds_for: tuple[str, ...] = field(default=(), compare=False)
    """The sources, in lower case, whose events this deployer cannot hold without it."""
    is_made: bool = field(default=True, compare=False)
    """Whether a stack that makes its grants makes this one."""
    is_vital: bool = field(default=False, compare=False)
    """Without it something fails while nobody watches."""
    trigger: str | None = field(default=None, compare=False)
    """One that needs it."""


@dataclass(frozen=True)
class Use:
    """What of a trigger bears on roles, whether files tell it or a deployed stack does."""

    title: str
    source: str
    keeps_events: bool
    gate: str | None
    container: str
    """Of a blob trigger."""
    expects: bool
    stops: Sequence[str]
    """The triggers, in lower case, that its breaker stops."""
    is_app: bool
    app: Live | None


@dataclass(frozen=True)
class Cast:
    """Those who need roles."""

    deployer: Principal
    service: str | None
    console: str | None
    topics: Mapping[str, Topic]
    """Those that are to deliver as themselves."""
    live: ByName[Live]


async def caller(client: Client, object_id: str | None = None) -> Principal:
    claims = claims_of(await client.token(client.cloud.audience))
    kind = "User" if claims.get("idtyp") == "user" or "scp" in claims else "ServicePrincipal"
    return Principal("the deployer", object_id or claims.get("oid"), kind)


async def console_of(project: Project, stack: Stack) -> str | None:
    """The principal of the stack's `identity`, if that is there."""
    if not project.settings.identity:
        return None
    where = project.resource_id(project.settings.identity, ResourceId(stack.service.id).subscription.name)
    found = await stack.client.find(stack.client.url(where, resources.IDENTITY_VERSION))
    return found["properties"]["principalId"] if found else None


def needs_of(project: Project, stack: Stack, subscription: str, cast: Cast) -> list[Need]:
    uses = _uses(project, stack, subscription, cast.live)
    found = [*_for_journals(project, stack, subscription, cast), *for_runs(uses, project.settings, stack, cast)]
    if alerts := project.settings.alerts:
        wanted = {roles.MONITORING_CONTRIBUTOR: project.home(subscription)}
        wanted |= {roles.MONITORING_READER: alerts.action_group.id} if alerts.action_group else {}
        otherwise = "the alert rules cannot follow a change of triggers"
        found += (Need(cast.deployer, role, scope, otherwise, is_made=False) for role, scope in wanted.items())
    return list(dict.fromkeys(found))


def _for_journals(project: Project, stack: Stack, subscription: str, cast: Cast) -> Iterator[Need]:
    kept, account, deployer = tuple(kept_sources(project, subscription)), stack.account_id, cast.deployer
    for source in _sources(project, subscription).values():
        otherwise = "its triggers cannot be started or stopped"
        yield Need(deployer, roles.SUBSCRIPTION_CONTRIBUTOR, source, otherwise, (source.lower(),), is_made=False)
    has_records = not stack.service.can.keeps_records
    if not (kept or has_records or any(one.trigger.gate for one in project.triggers.values())):
        return
    otherwise = "the stack's records cannot be kept" if has_records else _UNEDITABLE if kept else "`forget` fails"
    barred = "they cannot run any command" if has_records else "they cannot pause or resume event triggers"
    yield Need(deployer, roles.ACCOUNT_CONTRIBUTOR, account, otherwise, kept, is_made=False)
    operators = (Principal("an operator", one.id.lower(), one.type) for one in project.settings.operators)
    others = [one for one in operators if one.id != deployer.id]
    for role in roles.TO_READ_EVENTS:
        yield Need(deployer, role, account, otherwise, kept)
        yield from (Need(one, role, account, barred) for one in others)
    yield from for_topics(stack, cast)


def for_topics(stack: Stack, cast: Cast) -> Iterator[Need]:
    for source, topic in cast.topics.items():
        who = Principal(f"the topic of {ResourceId(source).name}", topic.principal)
        otherwise = "its events are not kept, and its triggers cannot be edited or paused"
        yield from (Need(who, role, stack.account_id, otherwise, (source,)) for role in roles.TO_DELIVER_EVENTS)


def _uses(project: Project, stack: Stack, subscription: str, live: ByName[Live]) -> ByName[Use]:
    sources = _sources(project, subscription)
    heads = ByName((one.title, live.get(one.head.key)) for one in stack.store.ledger.records.values() if one.head)
    return ByName(
        (
            name,
            Use(
                title=one.name,
                source=sources.get(name, ""),
                keeps_events=name in sources and one.trigger.catch_up != "none",
                gate=one.trigger.gate,
                container=(one.trigger.blob and one.trigger.blob.container) or "",
                expects=bool(one.trigger.expect and one.trigger.enabled),
                stops=stopped_by(one),
                is_app=project.settings.in_logic_app(one.trigger),
                app=heads.get(name) or heads.get(one.trigger.renamed_from or ""),
            ),
        )
        for name, one in project.triggers.items()
    )


def for_runs(uses: Mapping[str, Use], settings: StackSettings, stack: Stack, cast: Cast) -> Iterator[Need]:
    """`uses` are by the trigger's name in lower case."""
    service, in_factory = stack.service, bool(settings.factory)
    identity = Principal(f"the {service.noun}'s identity", cast.service)

    def wants(use: Use) -> Iterator[tuple[Principal, Role, str, str]]:
        if use.expects:
            reading = roles.custom(stack, "read-runs") if in_factory else roles.SYNAPSE_PUBLISHER
            yield identity, reading, service.id, "every check of `expect` fails"
        if use.is_app:
            who = Principal(
                f"the Logic App of {use.title}", resources.principal_of(use.app.resource if use.app else None)
            )
            yield who, roles.custom(stack, "run-pipelines"), service.id, "it cannot start pipelines"
            return
        fails = f"the runs of `{use.gate}` triggers fail"
        if use.gate:
            yield identity, roles.BLOB_CONTRIBUTOR, stack.markers_id, fails
        if use.gate == "all":
            yield identity, roles.BLOB_READER, container_id(use.source, use.container), fails
        if use.gate == "overlap":
            following = roles.custom(stack, "follow-runs") if in_factory else roles.SYNAPSE_PUBLISHER
            yield identity, following, service.id, fails
        for name in use.stops:
            other, live = uses.get(name), cast.live.get(name)
            stopping = roles.custom(stack, "stop-triggers") if in_factory else roles.SYNAPSE_PUBLISHER
            yield identity, stopping, service.id, "no breaker can stop a trigger"
            if source := (other and other.source) or (live and live.spec.source):
                yield identity, roles.SUBSCRIPTION_CONTRIBUTOR, source, "no breaker can stop its triggers"
            if other and other.keeps_events:
                yield identity, roles.custom(stack, "hold-events"), stack.account_id, "no breaker holds events"

    if settings.fabric:  # Its roles lie outside Azure.
        return
    for use in uses.values():
        yield from (Need(*want, is_vital=True, trigger=use.title) for want in wants(use))
    if settings.identity:
        console, otherwise = Principal("the console's identity", cast.console), "the console cannot save triggers"
        saving = roles.FACTORY_CONTRIBUTOR if in_factory else roles.SYNAPSE_PUBLISHER
        yield Need(console, saving, service.id, otherwise, is_vital=True)
        for source in (use.source for use in uses.values() if use.source):
            yield Need(console, roles.SUBSCRIPTION_CONTRIBUTOR, source, otherwise, is_vital=True)


def _sources(project: Project, subscription: str) -> ByName[str]:
    """By the trigger's name."""
    found = ((name, project.scope(one.trigger, subscription)) for name, one in project.triggers.items())
    return ByName((name, source) for name, source in found if source)


async def met(stack: Stack, needs: Sequence[Need], deployer: Principal, snapshot: Reader | None = None) -> set[Need]:
    """Only the caller's own rights show those that come through a group."""
    client: Reader = snapshot or stack.client
    principals = {(need.principal.id or "").lower() for need in needs}

    async def assignments(scope: str) -> list[Json]:
        listed = await resources.nearest(scope, lambda at: or_else(resources.role_assignments(client, at), _UNSEEN))
        return [one["properties"] for one in listed or [] if one["properties"]["principalId"].lower() in principals]

    def allow(permissions: list[Json], role: Role) -> bool:
        return all(resources.allows(permissions, action, data=role.is_for_data) for action in role.actions)

    own = await each(
        {need.scope for need in needs if need.principal == deployer},
        lambda scope: resources.nearest(scope, lambda at: resources.permissions(client, at)),
    )
    found = {need for need in needs if need.principal == deployer and allow(own[need.scope] or [], need.role)}
    rest = [need for need in needs if need.principal.id and need not in found]
    assigned = await each({need.scope for need in rest}, assignments)
    held = {one["roleDefinitionId"]: scope for scope, listed in assigned.items() for one in listed}
    permitted = await each(held, lambda role: resources.role_permissions(client, role, held[role]))
    for need in rest:
        principal = (need.principal.id or "").lower()
        its = (one["roleDefinitionId"] for one in assigned[need.scope] if one["principalId"].lower() == principal)
        if need.role == roles.SYNAPSE_PUBLISHER:
            found |= {need} if await or_else(roles.may_publish(stack, principal), {403: False}) else set()
        elif allow([entry for role in its for entry in permitted[role]], need.role):
            found.add(need)
    return found


_UNSEEN: dict[int, list[Json] | None] = {403: [], 404: None}
