"""Looking at the stack's Logic Apps, before anything is registered."""

import asyncio
import secrets
from collections.abc import Mapping

from adf_triggers.azure import logic
from adf_triggers.azure.resources import owner_of
from adf_triggers.azure.together import each
from adf_triggers.azure.tokens import claims_of
from adf_triggers.deploy.surroundings import Surroundings
from adf_triggers.lifecycle import looking
from adf_triggers.model.declared import Project
from adf_triggers.model.names import ByName
from adf_triggers.planning.callers import workflow_calls
from adf_triggers.planning.logic_apps import Scene
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.logic_apps.definition import connection
from adf_triggers.runtimes.logic_apps.runtime import title_of, workflow_name
from adf_triggers.runtimes.services import starter_for
from adf_triggers.runtimes.stack import Stack


async def survey_apps(
    project: Project, stack: Stack, deployed: Mapping[str, str], surroundings: Surroundings
) -> tuple[Scene, ByName[Live]]:
    """With those of them that are live, by name. `deployed` is as in `Engine.apps`."""
    client, records = stack.client, stack.store.ledger.records.values()
    used = {found for declared in project.triggers.values() if (found := connection(declared.trigger))}
    live, connections, token = await asyncio.gather(
        stack.logic_apps.all(),
        each(used, lambda key: logic.connection(client, key)),
        client.token(client.cloud.audience),
    )
    # Tags can be wiped, the state can lag and the ledger can be lost, so any of them will do.
    known = {key for record in records for key in looking.own(record, live)} | {*deployed}
    own = ByName((key, one) for key, one in live.items() if key in known or _is_tagged_as_own(stack, one))
    scene = Scene(
        mark=secrets.token_hex(4),
        cloud=client.cloud,
        stack=stack.store.stack,
        service_id=stack.service.id,
        starter=await starter_for(stack.service),
        ungrantable=await stack.service.bars_granting() if project.settings.grants == "managed" else None,
        strangers=frozenset(live.keys() - own.keys()),
        written=deployed,
        connections=connections,
        # Each cloud spells its issuer differently, and the deployer's own token shows how.
        issuer=claims_of(token)["iss"],
        console=surroundings.identity["properties"]["principalId"] if surroundings.identity else None,
    )
    return scene, own


def _is_tagged_as_own(stack: Stack, app: Live) -> bool:
    """Another factory of the stack may lie in the same group, and its Logic Apps bear the same tag."""
    title, name, service = title_of(app), stack.store.stack, stack.service.id
    if not title or owner_of(app.resource) != str(name):
        return False
    return app.key == workflow_name(name, service, title) or bool(workflow_calls(app.spec.body, service))
