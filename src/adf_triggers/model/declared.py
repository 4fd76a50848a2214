"""What a project declares, once its files are read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from adf_triggers.model.definitions import Trigger
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding, Location
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.secrecy import SecretPlaces, mask
from adf_triggers.model.settings import Resource, StackSettings, Storage, Topic

UNKNOWN_SUBSCRIPTION = "00000000-0000-0000-0000-000000000000"

Locate = Callable[..., Location | None]
"""Takes a path of YAML keys and list indexes, and gives the place of the deepest part of it that was written."""


def nowhere(*_path: str | int) -> None:
    return None


@dataclass(frozen=True, slots=True)
class Declared:
    """A named trigger, and where it was written."""

    name: str
    trigger: Trigger
    folder: str = ""
    locate: Locate = nowhere
    secrets: SecretPlaces = field(default_factory=SecretPlaces)
    studio: Json | None = None
    """The ARM properties as a Studio file or template had them, before any override."""
    as_imported: bool = False
    """Whether it bears the mark that `import` gave it, and has not been changed since."""

    @property
    def secret_parameters(self) -> set[tuple[str, str]]:
        """The (pipeline, parameter) pairs whose value holds a secret."""
        runs = self.trigger.runs if self.secrets else []
        return {
            (pipeline, key) for pipeline, given in runs for key in given if self.secrets.within("run", pipeline, key)
        }


@dataclass(frozen=True, slots=True)
class Pipeline:
    name: str
    properties: Json
    location: Location | None = None


@dataclass(slots=True)
class Project:
    """One factory's triggers, after `stacks`, `overrides` and `vars` are applied."""

    root: Path
    name: str = ""
    stack: str | None = None
    """None for files that were read with no project."""
    organization: str | None = field(default=None, kw_only=True)
    """Known only when the stack was named with it."""
    settings: StackSettings = field(default_factory=StackSettings)
    provider: Json = field(default_factory=dict, repr=False)
    """The `azure-native:*` settings, without their prefix."""
    triggers: dict[str, Declared] = field(default_factory=dict, repr=False)
    in_code: str = field(default="", kw_only=True)
    """The name of the component that gives the triggers in code. Empty where files do."""
    asked_factory: str | None = field(default=None, kw_only=True)
    """The `--factory` of a command."""
    deferred: set[str] = field(default_factory=set, kw_only=True)
    """In lower case, the triggers whose inputs are not known yet. They are neither planned nor removed."""
    coming: set[str] = field(default_factory=set, kw_only=True)
    """In lower case, the pipelines that other resources of the program may write before the triggers are."""
    unplanned: set[str] = field(default_factory=set, kw_only=True)
    """The triggers that need a value which the program lacks when it runs offline, and those linked to them."""
    is_placed: bool = field(default=True, kw_only=True)
    """False if the program, run offline, lacks a value on which the whole factory may depend."""
    has_own_provider: bool = field(default=False, kw_only=True)
    unreadable: set[str] = field(default_factory=set)
    """Triggers that are declared but missing from `triggers`, for a reason that is in `findings`."""
    pipelines: dict[str, Pipeline] | None = None
    """None when the factory's pipelines cannot be known from files."""
    findings: list[Finding] = field(default_factory=list)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    locate_setting: Locate = nowhere
    setting_sizes: dict[str, int] = field(default_factory=dict, repr=False)
    """The bytes that each setting takes as Pulumi passes it to the program. Empty in the program itself."""
    other_stacks: Callable[[], list["Project"]] = field(default=list, repr=False)
    """Reads the settings of the project's other stacks, with no triggers."""
    markers_id: str = field(default="", kw_only=True)
    """The id of the container in which gates such as `once` keep their state. Empty until the stack is known."""

    def awaited(self) -> ByName[list[str]]:
        """Map each trigger to the triggers, in lower case, that run `after` it."""
        found = ByName[list[str]]()
        for name, declared in self.triggers.items():
            for upstream in declared.trigger.awaits:
                found.setdefault(upstream, []).append(name.lower())
        return found

    def mask(self, text: str) -> str:
        return mask(self.secrets, text)

    def scope(self, trigger: Trigger, subscription: str = UNKNOWN_SUBSCRIPTION) -> str | None:
        """The id of a trigger's account or topic. One that the stack creates lies in `subscription`."""
        if trigger.after:
            return self.markers_id.partition("/blobServices/")[0] or None
        if trigger.source is None or trigger.source.startswith("/"):
            return trigger.source
        source = (self.settings.storage if trigger.blob else self.settings.topics).get(trigger.source)
        return self.resource_id(
            source or (Storage if trigger.blob else Topic).model_construct(name=trigger.source), subscription
        )

    def resource_id(self, resource: Resource, subscription: str = UNKNOWN_SUBSCRIPTION) -> str:
        return resource.id or f"{self.home(subscription)}/providers/{resource.arm_type}/{resource.azure_name}"

    def home(self, subscription: str = UNKNOWN_SUBSCRIPTION) -> str:
        """The id of the group that the stack creates things in: its own, or that of its factory or workspace."""
        holder = self.settings.resource_group or self.settings.factory or self.settings.workspace
        group = holder and holder.id
        group = group or f"/subscriptions/{subscription}/resourceGroups/{holder.name if holder else 'unknown'}"
        return ResourceId(group).group.text
