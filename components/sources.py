"""Where events come from: storage accounts with their system topic, and custom topics."""

from collections import defaultdict

import pulumi

from adf_triggers.access.topics import may_add_topic
from adf_triggers.azure import resources
from adf_triggers.deploy.surroundings import sources_in_use
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.runtimes.stack import container_id

from .hooks import Hooks
from .native import Native, Registrar
from .state import ACCOUNT, CONTAINER, SYSTEM_TOPIC, TOPIC
from .survey import Survey


async def storage_account(
    registrar: Registrar, account_id: str, inputs: Json, containers: list[str], opts: pulumi.ResourceOptions
) -> tuple[Native, list[pulumi.Resource]]:
    """A private general-purpose account, and its containers."""
    name = ResourceId(account_id).name
    private = {"minimumTlsVersion": "TLS1_2", "allowBlobPublicAccess": False, "enableHttpsTrafficOnly": True}
    account = await registrar.declare(
        ACCOUNT,
        name,
        (account_id, resources.STORAGE_VERSION),
        {"accountName": name, "kind": "StorageV2", "sku": {"name": "Standard_LRS"}, "tags": registrar.tags}
        | private
        | inputs,
        opts,
        "name",
        "location",
        "primaryEndpoints",
    )
    return account, [
        await container_in(registrar, account_id, account, one, inputs["resourceGroupName"]) for one in containers
    ]


async def container_in(
    registrar: Registrar, account_id: str, parent: pulumi.Resource, name: str, group: pulumi.Input[str]
) -> pulumi.Resource:
    """`parent` is the account, where the stack makes it."""
    account, is_ours = ResourceId(account_id).name, isinstance(parent, Native)
    inputs = {"resourceGroupName": group, "containerName": name}
    return await registrar.declare(
        CONTAINER,
        f"{account}/{name}",
        (container_id(account_id, name), resources.STORAGE_VERSION),
        inputs | {"accountName": parent.output("name") if isinstance(parent, Native) else account},
        # Taking one off the list must not delete its blobs. It goes with its account.
        pulumi.ResourceOptions(parent=parent, retain_on_delete=is_ours),
    )


def _identity(survey: Survey) -> Json:
    return {} if survey.project.settings.journal.delivery == "key" else {"identity": {"type": "SystemAssigned"}}


class Sources(pulumi.ComponentResource):
    def __init__(self, parent: pulumi.Resource) -> None:
        super().__init__("adf-triggers:index:Sources", "sources", None, pulumi.ResourceOptions(parent=parent))
        self.ready: dict[str, list[pulumi.Resource]] = defaultdict(list)
        """What must exist before a trigger listens to a source, by its id in lower case."""
        self.topics = ByName[Native]()
        """Those that the stack declares, by the same ids."""
        self.listing: Json = {"storage": {}, "topics": {}}

    async def declare(self, survey: Survey, registrar: Registrar, group: pulumi.Input[str], hooks: Hooks) -> None:
        settings, placed = survey.project.settings, {"resourceGroupName": group}
        made, self._hooks = set(), hooks
        for key, storage in settings.storage.items():
            account_id = survey.project.resource_id(storage, survey.subscription)
            self.listing["storage"][key] = {
                "id": account_id,
                "name": storage.azure_name,
                "containers": storage.containers,
            }
            if storage.name:
                opts = pulumi.ResourceOptions(parent=self)
                account, containers = await storage_account(registrar, account_id, placed, storage.containers, opts)
                self.ready[account_id.lower()] += [account, *containers]
                made.add(account_id.lower())
                opts = pulumi.ResourceOptions(parent=self, depends_on=[account])
                await self._system_topic(survey, registrar, account_id, account.output("location"), opts)

        for key, account_id in sources_in_use(survey.project, survey.subscription).items():
            if key not in made and "/microsoft.storage/" in key and (found := survey.surroundings.sources.get(key)):
                opts = pulumi.ResourceOptions(parent=self, retain_on_delete=True, hooks=hooks.system_topic)
                await self._system_topic(survey, registrar, account_id, found["location"], opts)

        for key, topic in settings.topics.items():
            topic_id = survey.project.resource_id(topic, survey.subscription)
            endpoint = ((survey.surroundings.sources.get(topic_id.lower()) or {}).get("properties") or {}).get(
                "endpoint"
            )
            if topic.name:
                resource = await registrar.declare(
                    TOPIC,
                    topic.name,
                    (topic_id, resources.EVENT_GRID_VERSION),
                    placed
                    | {"topicName": topic.name, "inputSchema": "EventGridSchema", "tags": registrar.tags}
                    | _identity(survey),
                    pulumi.ResourceOptions(parent=self),
                    "endpoint",
                )
                self.ready[topic_id.lower()].append(resource)
                self.topics[topic_id] = resource
                endpoint = endpoint or resource.detail("endpoint")
            self.listing["topics"][key] = {"id": topic_id, "name": topic.azure_name, "endpoint": endpoint}
        self._keep_left_accounts(survey, registrar)
        self.register_outputs({})

    async def listen_to_own(
        self, survey: Survey, registrar: Registrar, live: Json | None, made: list[Native], ready: list[pulumi.Resource]
    ) -> None:
        """`after` takes its events from the journal's account, which is `made` by the stack or is the user's."""
        account_id = survey.stack.account_id
        self.ready[account_id.lower()] += ready
        if made:
            opts = pulumi.ResourceOptions(parent=self, depends_on=made)
            await self._system_topic(survey, registrar, account_id, made[0].output("location"), opts)
        elif live and account_id not in self.topics:
            opts = pulumi.ResourceOptions(parent=self, retain_on_delete=True, hooks=self._hooks.system_topic)
            await self._system_topic(survey, registrar, account_id, live["location"], opts)

    def _keep_left_accounts(self, survey: Survey, registrar: Registrar) -> None:
        """Others may subscribe through such an account's topic, so that stays too."""
        in_use = {ResourceId(key).name for key in self.ready if self.ready[key]}
        for recorded in survey.inventory.left:
            if recorded.type == ACCOUNT:
                registrar.retain(
                    recorded, self, retained=not (survey.site.destroying and survey.consent.covers(recorded.name))
                )
                if (topic := survey.state.get(SYSTEM_TOPIC, f"{recorded.name}-events")) and recorded.name not in in_use:
                    registrar.retain(topic, self)

    async def _system_topic(
        self,
        survey: Survey,
        registrar: Registrar,
        account_id: str,
        location: pulumi.Input[str],
        opts: pulumi.ResourceOptions,
    ) -> None:
        """Name the account's one topic before a trigger's start makes the service invent it."""
        name = f"{ResourceId(account_id).name.lower()}-events"
        topic_id = f"{ResourceId(account_id).group}/providers/Microsoft.EventGrid/systemTopics/{name}"
        key = account_id.lower()
        if not survey.state.get(SYSTEM_TOPIC, name):  # A `SystemTopic` or another factory of the stack may have it.
            if theirs := registrar.shared.get((SYSTEM_TOPIC, key)):
                self.topics[key] = theirs
                self.ready[key].append(theirs)
            if theirs or survey.state.others_hold(SYSTEM_TOPIC, name):
                return
            if not await may_add_topic(survey.surroundings.snapshot, survey.subscription, account_id):
                return
        inputs = {
            "resourceGroupName": ResourceId(account_id).group.name,
            "systemTopicName": name,
            "location": location,
            "source": account_id,
            "topicType": "Microsoft.Storage.StorageAccounts",
            "tags": registrar.tags,
        }
        at = topic_id, resources.EVENT_GRID_VERSION
        if survey.state.get(SYSTEM_TOPIC, name):
            await registrar.look(*at)  # Only one that is gone may be replaced.
        topic = await registrar.declare(SYSTEM_TOPIC, name, at, inputs | _identity(survey), opts, shared=True)
        self.topics[key] = registrar.shared[SYSTEM_TOPIC, key] = topic
        self.ready[key].append(topic)
