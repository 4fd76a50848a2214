"""A trigger as the files have it, and as its owner has left it."""

from dataclasses import dataclass, field

from tests.lifecycle import forms
from tests.simulation.gates_oracle import MEMBERS, UPSTREAMS
from tests.simulation.oracle import OFF, ON, PAUSED, TRIPPED

SIZES = {
    "schedule": (1, 2, 5),
    "tumbling": (5, 10, 15),
    "chain": (5, 10, 15),
    "blob": (0, 1),
    "event": (0, 1),
    "app": (90, 150),
    "all": (0, 1),
    "after": (0,),
}
SLOW = {"skip": 190, "queue": 50}
"""For each `overlap`, how many seconds the pipeline of that name takes."""


@dataclass(frozen=True)
class Form:
    """A `chain` is two tumbling triggers, of which the second depends on the first. An `app` is a Logic App.

    An `after` comes with the two event triggers that it waits for.
    """

    tag: str
    kind: str
    name: str
    size: int
    version: int = 0
    enabled: bool = True
    renamed_from: str | None = None
    breaker: bool = False
    once: bool = False
    overlap: str | None = None

    @property
    def names(self):
        return [self.name + suffix for suffix in ("", *{"chain": "d", "after": UPSTREAMS}.get(self.kind, ""))]

    def definitions(self, spelling):
        suffixes = {name: name.removeprefix(self.name) for name in self.names}
        return {spelling.title(name): self._definition(suffix, spelling.typed) for name, suffix in suffixes.items()}

    def _definition(self, suffix, typed):
        v, prefix = f"{self.tag}:{self.version}{suffix}", f"{self.tag}/{'deep/' * self.size}"
        match self.kind:
            case "schedule" | "app":
                body = forms.schedule(f"{self.size} {'minutes' if self.kind == 'schedule' else 'seconds'}", v)
            case "tumbling" | "chain":
                upstreams = [typed(self.name)] * len(suffix)
                body = forms.tumbling(f"{self.size} minutes", v, backfill=["dev"], dependsOn=upstreams)
            case "blob":
                body = forms.blob(v, prefix=prefix)
            case "all":
                run = {"p": {"a": "@triggerBody().folderPath", "v": v}}
                body = forms.blob(v, {"all": list(MEMBERS), "run": run}, prefix=prefix)
            case "after" if not suffix:
                body = {"after": [*map(typed, self.names[1:])], "run": {"p": {"v": v}}}
            case _:
                body = forms.event(v)
                body["event"]["subjectPrefix"] = prefix + suffix
        if self.overlap:
            body |= {"overlap": self.overlap, "run": {self.overlap: body["run"]["p"]}}
        if self.breaker:  # A pipeline of its own, so that only its runs are made to fail.
            body |= {"stopOnFailure": True, "run": {"q": body["run"]["p"]}}
        body |= {"once": True} if self.once else {}
        return (
            body
            | {"enabled": self.enabled}
            | ({"renamedFrom": typed(self.renamed_from + suffix)} if self.renamed_from else {})
        )


@dataclass
class Decisions:
    """What people have said of a trigger, as the promises add it up."""

    halts: set = field(default_factory=set)
    by_hand: bool = False
    unsure: bool = False
    """A change of `enabled` was tried and taken back, and may have undone one of these."""
    unseen: bool = False
    """It was started in the portal, and nothing of ours has looked since."""

    def intent(self, enabled):
        if not (enabled or self.by_hand) or self.halts & {"stop", "portal"}:
            return OFF
        return TRIPPED if "trip" in self.halts else PAUSED if self.halts else ON

    def flip(self, enabled):
        self.by_hand = False
        self.halts -= {"portal"} if enabled else set()
