"""What Pulumi's state held when this run began."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pulumi

from adf_triggers.ledger.format import StackName
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.runtimes.wrapper.binding import is_wrapper

from . import compat

ROOT_TYPE = "adf-triggers:index:TriggerStack"
TRIGGER = "azure-native:datafactory:Trigger"
PIPELINE = "azure-native:datafactory:Pipeline"
STASH = "pulumi:index:Stash"
GROUP = "azure-native:resources:ResourceGroup"
FACTORY = "azure-native:datafactory:Factory"
IDENTITY = "azure-native:managedidentity:UserAssignedIdentity"
ACCOUNT = "azure-native:storage:StorageAccount"
CONTAINER = "azure-native:storage:BlobContainer"
QUEUE = "azure-native:storage:Queue"
TOPIC = "azure-native:eventgrid:Topic"
SYSTEM_TOPIC = "azure-native:eventgrid:SystemTopic"
DEPLOYMENT = "azure-native:resources:Deployment"
WORKFLOW = "azure-native:logic:Workflow"
ALERT_RULE = "azure-native:monitor:MetricAlert"
ACTION_GROUP = "azure-native:monitor:ActionGroup"
LEDGER_STASH = "ledger"
PIPELINE_STASH = "pipeline/"
TRIGGER_STASH = "trigger/"
ASSIGNMENT = "azure-native:authorization:RoleAssignment"
_OURS = "adf-triggers:"
_ROOT = re.compile(f"{ROOT_TYPE}|adf-triggers:factory/(.+):Deployment")


@dataclass(frozen=True)
class Recorded:
    urn: str
    type: str
    outputs: dict[str, Any]

    @property
    def name(self) -> str:
        return self.urn.split("::", 3)[3]

    @property
    def types(self) -> list[str]:
        """Those of its parents, and last its own."""
        return types_in(self.urn).split("$")

    @property
    def azure_name(self) -> str:
        return str(self.outputs.get("name"))

    @property
    def is_trigger(self) -> bool:
        return self.type == TRIGGER or (self.type == STASH and self.name.startswith(TRIGGER_STASH))

    @property
    def is_component(self) -> bool:
        return self.type.startswith(_OURS)

    @property
    def label(self) -> str | None:
        """Of the deployment that declared it. A trigger may have any parent, so its name tells."""
        path = self.name.split("/")[self.type == STASH :]
        if self.is_trigger and path[1:] and any(parent.startswith(_OURS) for parent in self.types[-2:-1]):
            return path[0]
        labels = (found[1] or "" for token in reversed(self.types) if (found := _ROOT.fullmatch(token)))
        return next(labels, None)

    def output(self, key: str) -> Any:
        """Where the provider could not read back what it wrote, it stored ARM's own body."""
        return self.outputs.get(key) or (self.outputs.get("properties") or {}).get(key)


class State:
    """The resources of one deployment, by type and name."""

    def __init__(self, resources: Sequence[Recorded], others: Sequence[Recorded] = ()) -> None:
        self.resources, self.others = resources, others
        """`others` are the rest of the stack's."""
        self._resources = {(found.type, found.name): found for found in resources}
        self.triggers = ByName((name_in(found.name), found) for found in resources if found.is_trigger)
        published = [*self.all(DEPLOYMENT), *(one for one in self.all(STASH) if one.name.startswith(PIPELINE_STASH))]
        self.pipelines = {name_in(found.name) for found in published if not is_wrapper(name_in(found.name))}
        """The pipelines that were published from files, in lower case."""
        ledger = self.get(STASH, LEDGER_STASH)
        self.deployed_as: dict[str, Any] = ledger.outputs["input"] if ledger else {}
        """The `stack` and `service` of the first deploy, from which our names in Azure derive, and `formerly`."""
        roots = (one for one in resources if _ROOT.fullmatch(one.type))
        self.lineages: dict[str, Any] = {k: v for one in roots for k, v in one.outputs.get("lineages", {}).items()}

    @property
    def stack(self) -> StackName:
        """A move to another backend changes the organisation, and must not make it another stack."""
        return StackName(*self.deployed_as["stack"].split("/")) if self.deployed_as else stack_name()

    @cached_property
    def labels(self) -> set[str]:
        """Those under which its resources were declared. A move that stopped half way leaves several."""
        return {label for one in self.resources if (label := one.label) is not None}

    @property
    def left(self) -> list[str]:
        """The URNs of the groups and accounts that are marked to stay."""
        return [urn for one in self.resources if _ROOT.fullmatch(one.type) for urn in one.outputs.get("left", [])]

    def get(self, token: str, name: str) -> Recorded | None:
        return self._resources.get((token, name))

    def all(self, token: str) -> list[Recorded]:
        return [found for found in self._resources.values() if found.type == token]

    def counterpart(self, token: str, name: str) -> Recorded | None:
        """What a resource that is declared now was recorded as, under whatever parent and label."""
        if token == TRIGGER or (token == STASH and name.startswith(TRIGGER_STASH)):
            found = self.triggers.get(name_in(name))
            return found if found and found.type == token else None
        return self.get(token, name)

    def others_hold(self, token: str, azure_name: str) -> bool:
        return any(one.type == token and same_name(one.azure_name, azure_name) for one in self.others)

    def is_in(self, service_id: str) -> bool:
        if self.deployed_as:
            return ResourceId(self.deployed_as["service"]) == ResourceId(service_id)
        return any(same_name(one.azure_name, ResourceId(service_id).name) for one in self.all(FACTORY))


class Snapshot:
    """The whole state, shared out among the deployments by their labels."""

    def __init__(self, resources: list[Recorded]) -> None:
        self._by_label: dict[str | None, list[Recorded]] = {}
        for one in resources:
            self._by_label.setdefault(one.label, []).append(one)

    @property
    def labels(self) -> set[str]:
        return {label for label in self._by_label if label is not None}

    def all(self, token: str) -> list[Recorded]:
        return [one for some in self._by_label.values() for one in some if one.type == token]

    def state_of(self, label: str, declared: Collection[str], service_id: str | None = None) -> State:
        """With what was deployed to the same factory under a label that the program no longer declares."""
        free, labels = self.labels - {*declared}, {label}
        if service_id and not self._state(labels).deployed_as:
            labels |= {other for other in free if self._state({other}).is_in(service_id)}
        return self._state(labels | (free & {*self._state(labels).deployed_as.get("formerly", ())}))

    def _state(self, labels: set[str]) -> State:
        own = [one for label in sorted(labels) for one in self._by_label.get(label, ())]
        return State(own, [one for label, some in self._by_label.items() if label not in labels for one in some])


def root_type(label: str) -> str:
    """A URN holds its parents' types and not their names. So each factory's resources lie under a type of its own."""
    return f"adf-triggers:factory/{label}:Deployment" if label else ROOT_TYPE


def types_in(urn: str) -> str:
    return urn.split("::")[2]


def name_in(resource_name: str) -> str:
    """The name in Azure. A resource's may begin with what it stands for and a label, as in `trigger/sales/nightly`."""
    return resource_name.rpartition("/")[2]


def stack_name() -> StackName:
    return StackName(pulumi.get_organization(), pulumi.get_project(), pulumi.get_stack())


async def read_snapshot() -> Snapshot:
    found = await compat.stack_resources(str(stack_name()))
    return Snapshot([Recorded(urn, resource["type"], resource.get("outputs", {})) for urn, resource in found.items()])
