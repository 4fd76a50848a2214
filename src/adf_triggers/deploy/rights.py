"""How events will reach the journal, which grants a deploy makes, and which rights will be lacking."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from adf_triggers.access import roles
from adf_triggers.access.needs import Cast, Need, Principal, met, needs_of
from adf_triggers.access.topics import Topic, kept_sources, topics_of, with_identity
from adf_triggers.azure import resources
from adf_triggers.azure.clouds import STORAGE_AUDIENCE
from adf_triggers.azure.errors import or_else
from adf_triggers.azure.policies import Denials, denials
from adf_triggers.azure.snapshot import Snapshot
from adf_triggers.azure.together import each
from adf_triggers.catchup import journal
from adf_triggers.deploy.surroundings import Surroundings
from adf_triggers.ledger.record import Keeping
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import DeployerLacks, Finding, Severity, raise_errors
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.planning.steps import Observed, Plan
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack

RULE = "missing-grant"
_ASSIGN, _DEFINE = "Microsoft.Authorization/roleAssignments/write", "Microsoft.Authorization/roleDefinitions/write"


@dataclass
class Access:
    deployer: Principal
    is_external: bool
    topics: Mapping[str, Topic] = field(default_factory=dict)
    """Those that are to have an identity, by their source."""
    account: Json | None = None
    """The properties of the journal's account."""
    on_keys: list[str] = field(default_factory=list)
    """The sources that deliver with the account's key."""
    denied: Denials = field(default_factory=Denials)
    withheld: list[Need] = field(default_factory=list)
    """Those that this deploy does not make."""
    lacking: list[Need] = field(default_factory=list)

    def makes(self, role: roles.Role, scope: str | None = None) -> bool:
        barred = (need.scope.lower() for need in self.withheld if need.role == role and need.is_made)
        return not (self.is_external or any(not scope or scope.lower() == one for one in barred))

    @property
    def wants_keys(self) -> bool:
        return bool(self.on_keys) and not self.denied.keys


async def survey_access(
    project: Project,
    stack: Stack,
    subscription: str,
    deployer: Principal,
    surroundings: Surroundings,
    live: ByName[Live],
    *,
    preview: bool,
) -> Access:
    """It settles the stack's `keeping` for this deploy."""
    settings, client, before = project.settings, stack.client, stack.keeping
    # The id is written into roles and wrappers, so the first spelling stays.
    if ResourceId(settings.journal.id or "") != ResourceId(before.account):
        stack.planned_keeping = before.model_copy(update={"account": settings.journal.id or ""})
    kept, snapshot = kept_sources(project, subscription), surroundings.snapshot
    needs_account = (
        bool(kept) or not stack.service.can.keeps_records or any(one.trigger.gate for one in project.triggers.values())
    )
    topics, account, *_ = await asyncio.gather(
        topics_of(project, snapshot, subscription),
        or_else(stack.account(snapshot), {403: None}) if needs_account or settings.journal.id else asyncio.sleep(0),
        # These two are needed later, and asked for now to save their rounds.
        _rights(stack, snapshot, {stack.account_id} if needs_account else set()),
        client.token(STORAGE_AUDIENCE) if kept and not preview else asyncio.sleep(0),
    )
    access = Access(deployer, settings.grants == "external", with_identity(project, topics), account)

    console = surroundings.identity["properties"]["principalId"] if surroundings.identity else None
    cast = Cast(deployer, resources.principal_of(surroundings.service), console, access.topics, live)
    needs = needs_of(project, stack, subscription, cast)
    access.withheld = await _withheld(stack, snapshot, needs, access, preview=preview)
    present = await met(stack, access.withheld, deployer, snapshot)
    access.lacking = [need for need in access.withheld if need not in present]

    # What works by key goes on so until its topic has the roles. What we cannot see stays as it was.
    has_keys = bool(access.account and access.account.get("allowSharedKeyAccess") is not False)
    of_topics = [need for need in access.lacking if need.holds_for and need.principal != deployer]
    waiting = {need.holds_for[0] for need in of_topics if has_keys and not settings.journal.delivery}
    waiting -= {*before.by_identity}
    access.lacking = [need for need in access.lacking if not (need in of_topics and need.holds_for[0] in waiting)]
    unseen = {key for key in before.by_identity if key not in topics or not topics[key].live}
    unseen -= kept.keys() if settings.journal.delivery == "key" else set()
    stack.planned_keeping = Keeping(
        account=stack.keeping.account, by_identity=sorted(unseen | (access.topics.keys() - waiting))
    )
    access.on_keys = [key for key in kept if not journal.by_identity(stack, key)]

    makes_account = needs_account and not (access.account or settings.journal.id)
    if makes_account or not surroundings.service or (access.on_keys and not has_keys and not settings.journal.id):
        access.denied = await denials(client, stack.own_account_id)
    if any(need.holds_for for need in access.lacking):
        stack.grant_patience = 0  # No grant is on its way, so do not wait for one.
    stack.roles_pending = True
    raise_errors(
        Finding(rule, "error", message, None, project.locate_setting(key))
        for rule, key, message in await _mistakes(project, stack, access, topics)
    )
    return access


async def _rights(stack: Stack, snapshot: Snapshot, scopes: set[str]) -> dict[str, list[Json] | None]:
    """The deployer's, on these and on all else that bears on granting there."""
    return await each(
        scopes and {*scopes, ResourceId(stack.service.id).group.text, stack.service.scope},
        lambda scope: resources.nearest(scope, lambda at: resources.permissions(snapshot, at)),
    )


async def _withheld(
    stack: Stack, snapshot: Snapshot, needs: list[Need], access: Access, *, preview: bool
) -> list[Need]:
    if access.is_external:
        return needs
    group = ResourceId(stack.service.id).group.text
    rights = await _rights(stack, snapshot, {need.scope for need in needs if need.is_made})

    def may(scope: str, action: str) -> bool:
        return (found := rights[scope]) is None or resources.allows(found, action)

    def is_made(need: Need) -> bool:
        # A reader's preview shows what someone else's deploy would do.
        writes = "Microsoft.DataFactory/factories/triggers/write"
        is_reader = preview and not may(stack.service.scope, writes)
        if need.role == roles.SYNAPSE_PUBLISHER or (is_reader and need.principal != access.deployer):
            return True
        return may(need.scope, _ASSIGN) and (not need.role.is_custom or may(group, _DEFINE))

    return [need for need in needs if not (need.is_made and is_made(need))]


async def _mistakes(
    project: Project, stack: Stack, access: Access, topics: Mapping[str, Topic]
) -> list[tuple[str, str, str]]:
    settings, found = project.settings, []
    given = {name.lower() for name in (*settings.tags, resources.OWNER_TAG)}
    for tag in (tag for tag in access.denied.tags if tag.lower() not in given):
        found.append(("denied-by-policy", "tags", f"A policy demands the tag {tag}. Add it to `adf-triggers:tags`."))
    if access.denied.keys and settings.journal.delivery == "key" and not settings.journal.id:
        found.append(("denied-by-policy", "journal", "A policy denies shared keys. Set `delivery: identity`."))
    if account := settings.journal.id:
        if ResourceId(account).subscription != ResourceId(stack.service.id).subscription:
            found.append(
                ("journal-account", "journal", f"{account} is not in the {stack.service.noun}'s subscription.")
            )
        elif not await resources.exists(stack.client, account, resources.STORAGE_VERSION):
            found.append(("missing-resource", "journal", f"{account} does not exist. Correct the id, or leave it out."))
        elif access.account and not {"queue", "blob"} <= access.account["primaryEndpoints"].keys():
            found.append(("journal-account", "journal", f"{account} has no queues. Name a standard StorageV2 account."))
        elif settings.journal.delivery == "key" and (access.account or {}).get("allowSharedKeyAccess") is False:
            advice = "Set `delivery: identity`, or name another account."
            found.append(("journal-account", "journal", f"{account} has its keys off. {advice}"))
    for source in (key for key in topics if settings.journal.delivery == "identity"):
        live, is_chosen = topics[source].live, journal.by_identity(stack, source)
        if (
            live
            and not topics[source].principal
            and await resources.may(stack.client, live["id"], f"{live['type']}/write") is False
        ):
            advice = "Ask its owner to turn on its system-assigned identity."
            found.append((RULE, "journal", f"{live['id']} has no identity, and you may not give it one. {advice}"))
        elif not is_chosen:
            advice = "Ask its owner for a topic with a system-assigned identity, which you may read."
            found.append((RULE, "journal", f"No topic of {source} can be seen or made. {advice}"))
    return found


async def shortfalls(stack: Stack, access: Access, plan: Plan, observed: Observed) -> list[Finding]:
    """Errors for what this deploy lacks, and warnings for what a later one will."""
    holding = {
        source.lower()
        for step in plan.steps.values()
        if step.writes and step.record.keeps_events and step.wanted.trigger.catch_up != "none"
        for one in step.record.generations
        if (live := observed.live.get(one.key)) and live.running
        for source in (live.spec.source, step.spec.source)
        if source
    }
    found = list(_lacking(access, holding))
    told_of = {live.spec.source.lower() for live in observed.live.values()}  # The plan warns of those that listen.
    for source in sorted({*holding, *access.on_keys, *access.topics}):
        if source in access.on_keys and access.wants_keys and not stack.keeping.account:
            continue  # The stack's own account gets its keys first.
        if access.account:
            why = await journal.obstacle(stack, source)
        else:
            why = _NO_WAY if access.denied.keys and source in access.on_keys else None
        if why and (source in holding or not access.account or source not in told_of):
            message = f"The events of {source} cannot be kept, so its triggers cannot be edited or paused: {why}"
            found.append(Finding("journal-account", "error" if source in holding else "warning", message))
    return found


_NO_WAY = (
    "a policy denies shared keys, and its topic has no identity. Set `adf-triggers:journal: {delivery: identity}` to "
    "give it one, or give its triggers `catchUp: none`."
)


def _lacking(access: Access, holding: set[str]) -> Iterator[Finding]:
    advice = "`adf-triggers grants` prints what an administrator must create."
    for need in access.lacking:
        # A stack that is to make its own grants is not left running without them.
        is_unmade = need.is_vital and not access.is_external
        severity: Severity = "error" if is_unmade or holding & {*need.holds_for} else "warning"
        message = f"{need.principal.who} lacks {need.role.name} on {need.scope}, so {need.otherwise}."
        cure = "You may not assign it: set `adf-triggers:grants: external`. " * is_unmade
        kind = DeployerLacks if need.principal == access.deployer else Finding
        yield kind(RULE, severity, f"{message} {cure}{advice}")
