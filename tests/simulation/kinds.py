"""Histories of one trigger that keeps changing its kind, name and size, and that goes and comes back.

Whatever it has been in between, its windows never overlap and a person's halt stands. With a `start`, they have no gap.
"""

import asyncio
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

from tests.lifecycle import forms
from tests.lifecycle.world import make_world
from tests.simulation.story import WindowsStory, from_seed

START = datetime.fromisoformat("2027-01-04T00:00:00Z")
SIZES = (15, 30, 60)
REFUSALS = ("Change its type after that", "which a Logic App cannot run", "Deploy again")
"""A deploy may be refused for these reasons alone."""


@dataclass(frozen=True)
class Form:
    kind: str
    name: str = "x"
    size: int = 30
    renamed_from: str | None = None

    def definition(self, *, has_start):
        start = {"start": START.isoformat()} if has_start else {}
        return {
            "tumbling": forms.tumbling(f"{self.size} minutes", backfill=["dev"], **start),
            "schedule": forms.daily("23:30", run="q"),
            "blob": forms.blob(keys={"run": "q"}),
            "app": {"request": {}, "run": "q"},
        }[self.kind] | ({"renamedFrom": self.renamed_from} if self.renamed_from else {})


def simulate(seed, folder):
    async def play(chance):
        target, lag = chance.choice(["factory", "workspace"]), chance.choice([0, 5, 20])
        async with make_world(folder, target, flowing=True, seed=seed, latency=0.05, query_lag=lag) as world:
            history = History(world, chance)
            return await history.tell(f"{target}, queries {lag} s late, start: {history.has_start}")

    return from_seed(seed, play)


class History(WindowsStory):
    def __init__(self, world, chance):
        super().__init__(world, chance)
        self.has_start, self.halt = chance.random() < 0.7, None
        self.is_settled = True
        self.half_removed = False
        """A removal that was cut short may have dropped one generation's windows, and left a later one."""
        self.deployed = self.last = Form("tumbling", size=chance.choice(SIZES))
        """As the last deploy that succeeded has it, which is None after a removal, and as it last existed."""

    async def play(self):
        await self.deploy(self.last)
        for _ in range(self.chance.randint(4, 9)):
            await self.wait(self.chance.choice([0, 40, 600, 2000, 4000, self.to_a_boundary()]))
            await (self.operate() if self.can_operate() else self.change())
        if not await self.deploy(last := replace(self.last, kind="tumbling")):
            await self.wait(2 * 3600)  # For a cut-over to end.
            await self.deploy(last)
        await self.command("start")
        await self.wait(3 * 3600)
        await self.deploy(self.last)
        await self.verdict()

    def can_operate(self):
        return self.deployed and self.chance.random() < 0.25 and self.is_settled

    def edited(self):
        chance, last = self.chance, self.last
        if self.deployed and chance.random() < 0.2:
            return None
        others = ["schedule", "blob", *["app"] * (self.world.target == "factory")]
        kind = chance.choice([last.kind, "tumbling", chance.choice(others)])
        form = replace(last, kind=kind, size=chance.choice([last.size, *SIZES]))
        name = chance.choice([one for one in "xyz" if one != last.name])
        return replace(form, name=name, renamed_from=last.name) if chance.random() < 0.25 else form

    async def change(self):
        form, roll = self.edited(), self.chance.random()
        if not await self.deploy(form, may_fail=roll < 0.6, **await self.mishap(roll, 40)):
            await self.wait(self.chance.choice([10, 600, 2000]))
            if self.chance.random() < 0.3:
                await self.change()
            elif not (self.chance.random() < 0.5 and await self.deploy(self.deployed)) and not await self.deploy(form):
                await self.deploy(self.deployed)

    async def deploy(self, form, *, may_fail=False, **crash):
        world = self.world
        world.triggers = {"other": forms.daily("23:00", run="q")}
        world.triggers |= {form.name: form.definition(has_start=self.has_start)} if form else {}
        result, calls = await self.up(form, **crash)
        if isinstance(result, Exception):
            self.is_settled = False
            if not form:
                await asyncio.sleep(0.5)  # A call that was under way at the kill still lands.
                self.half_removed |= any(call.startswith("DELETE") for call in calls + self.world.trigger_writes())
            if not (may_fail or any(reason in str(result) for reason in REFUSALS)):
                self.outcome.faults.append(f"a deploy with nothing against it failed: {result}")
            return False
        self.deployed, self.last, self.is_settled = form, form or self.last, True
        self.halt = "stop" if any(step.held for step in result.steps.values()) else self.halt
        self.check_run_state()
        return True

    def check_run_state(self):
        apps = self.world.apps() if self.world.target == "factory" else {}
        found = self.world.running() | {f"{name} (app)": on for name, on in apps.items()}
        del found["other"]
        if set(found.values()) != ({not self.halt} if self.deployed else set()):
            self.outcome.faults.append(f"at {self.world.now:%H:%M:%S}, with halt {self.halt}, Azure has {found}")

    async def operate(self):
        names, roll = sorted(self.world.running().keys() - {"other"}), self.chance.random()
        if names and not self.halt and roll < 0.4:
            self.note(f"portal stop{' and delete' * (roll < 0.2)}")
            for name in names:
                self.world.call("POST", f"triggers/{name}/stop")
            await asyncio.sleep(45)  # A subscription may still be on its way out.
            if roll < 0.2:
                self.world.call("DELETE", f"triggers/{self.chance.choice(names)}")
            self.halt = "portal" if roll >= 0.2 or names[1:] else None
            await self.deploy(self.deployed)
            return
        await self.command({None: self.chance.choice(["stop", "pause"]), "pause": "resume"}.get(self.halt, "start"))

    async def command(self, verb):
        self.note(verb)
        if failures := await self.world.command(verb, self.deployed.name):
            self.outcome.faults.append(f"{verb} failed: {failures}")
        self.halt = verb if verb in ("stop", "pause") else None
        self.check_run_state()

    async def verdict(self):
        await asyncio.sleep(60)
        windows = [tuple(map(datetime.fromisoformat, pair)) for pair in self.world.given("a", "b")]
        self.note(" ".join(forms.windows(self.world)))
        self.outcome.counts["windows"] += len(windows)
        if not windows or windows[-1][1] < self.world.now - timedelta(minutes=70):
            self.outcome.faults.append("lost its last windows")
        for (_, end), (start, _) in pairwise([(START, START), *windows]):
            if end > start or (end < start and self.has_start and not self.half_removed):
                self.outcome.faults.append(f"{'lost' if end < start else 'doubled'} between {end} and {start}")
