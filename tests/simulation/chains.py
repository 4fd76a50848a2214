"""Histories of three tumbling triggers that wait for each other, while their sizes, names, links and ends change.

Each runs every moment once, none runs before the windows that it waits for, and a person's halt stands.
"""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import pairwise

from adf_triggers.model.findings import FindingsError
from tests.lifecycle import forms
from tests.lifecycle.world import make_world
from tests.simulation.story import WindowsStory, from_seed

STARTS = {tag: datetime.fromisoformat(f"2027-01-04T0{2 * at}:00:00Z") for at, tag in enumerate("abc")}
SIZES = (30, 60, 120)
LINKS = ((0, None), (0, None), (-60, None), (-60, 120), (-120, 60), (0, 120), (60, None))
"""Offsets and sizes, in minutes."""
HOUR = 3600


@dataclass(frozen=True)
class Form:
    name: str
    size: int
    links: dict = field(default_factory=dict)
    """By the upstream's tag."""
    waits_for_itself: bool = False
    renamed_from: str | None = None
    edition: int = 0
    end: datetime | None = None
    delay: int = 0
    enabled: bool = True

    def __repr__(self):
        extras = f" to {self.end:%H:%M}" if self.end else ""
        extras += f" +{self.delay}" * bool(self.delay) + " disabled" * (not self.enabled)
        return f"{self.name} {self.size}{' self' * self.waits_for_itself} {self.links or ''} #{self.edition}{extras}"

    def definition(self, tag, files):
        links = [
            {"trigger": files[upstream].name, "offset": f"{offset} minutes"}
            | ({"size": f"{size} minutes"} if size else {})
            for upstream, (offset, size) in self.links.items()
        ] + [{"trigger": "self", "offset": f"-{self.size} minutes"}] * self.waits_for_itself
        keys = {"enabled": self.enabled} | ({"renamedFrom": self.renamed_from} if self.renamed_from else {})
        fields = {"start": STARTS[tag].isoformat(), "delay": f"{self.delay} minutes", "dependsOn": links}
        fields |= {"end": self.end.isoformat()} if self.end else {}
        return forms.tumbling(f"{self.size} minutes", f"{tag}{self.edition}", keys, backfill=["dev"], **fields)


def simulate(seed, folder):
    async def play(chance):
        target, lag = chance.choice(["factory", "workspace"]), chance.choice([0, 5, 20])
        async with make_world(folder, target, flowing=True, seed=seed, latency=0.05, query_lag=lag) as world:
            return await History(world, chance).tell(f"{target}, queries {lag} s late")

    return from_seed(seed, play)


class History(WindowsStory):
    def __init__(self, world, chance):
        super().__init__(world, chance)
        size = chance.choice(SIZES)
        links = {"a": {}, "b": {"a": chance.choice(LINKS)}, "c": {"b": chance.choice(LINKS)}}
        links["c"] |= {"a": chance.choice(LINKS)} if chance.random() < 0.25 else {}
        self.deployed = {tag: Form(f"x{tag}", size, links[tag], chance.random() < 0.2) for tag in STARTS}
        self.lasting = {tag: dict(form.links) for tag, form in self.deployed.items()}
        """The links that no deploy has tried to change."""
        self.halts, self.changes = {}, 0

    async def play(self):
        await self.must_deploy(self.deployed)
        await self.wait(self.chance.choice([1, 3, 7, 7]) * HOUR)
        for _ in range(self.chance.randint(2, 5)):
            await self.wait(self.chance.choice([40, 1500, HOUR, 3 * HOUR, self.to_a_boundary()]))
            await (self.operate() if self.chance.random() < 0.2 else self.change())
        await self.lift_halts()
        await self.let_all_run()
        for _ in range(2):
            await self.wait(6 * HOUR)
            await self.must_deploy(self.deployed)
        await self.verdict()

    async def let_all_run(self):
        """One that ended before its upstream's cut-over must catch up without that link, as the refusal says."""
        files = {tag: replace(one, end=None, delay=0, enabled=True) for tag, one in self.deployed.items()}
        if error := await self.deploy(files):
            assert "Let them run without this dependency" in str(error), error
            await self.must_deploy({tag: replace(one, links={}) for tag, one in files.items()})

    def edited(self):
        chance, files = self.chance, dict(self.deployed)
        self.changes += 1
        for _ in range(chance.choice([1, 1, 2])):
            form = files[tag := chance.choice("abc")]
            match chance.choice(
                ["size", "size", "sizes", "name", "name", "unlink", "link", "end", "end", "delay", "flip", "edit"]
            ):
                case "size":
                    files[tag] = replace(form, size=chance.choice(SIZES))
                case "sizes":
                    size = chance.choice(SIZES)
                    files = {key: replace(one, size=size) for key, one in files.items()}
                case "name":
                    files[tag] = replace(form, name=f"x{tag}{self.changes}", renamed_from=self.deployed[tag].name)
                case "unlink":
                    files[tag] = replace(form, links=dict(list(form.links.items())[1:]))
                case "link" if tag != "a":
                    upstream = chance.choice([one for one in STARTS if one < tag])
                    files[tag] = replace(form, links=form.links | {upstream: chance.choice(LINKS)})
                case "end":
                    hour = max(self.world.now, STARTS["c"]).replace(minute=0, second=0, microsecond=0)
                    files[tag] = replace(form, end=None if form.end else hour + timedelta(hours=chance.randint(1, 3)))
                case "delay":
                    files[tag] = replace(form, delay=chance.choice([0, 20, 90]))
                case "flip" if tag == "c" and not self.halts:  # The service starts none whose upstream is off.
                    files[tag] = replace(form, enabled=not form.enabled)
                case _:
                    files[tag] = replace(form, edition=self.changes)
        return files

    async def change(self):
        """Whatever cuts a deploy short, either it or its revert goes through afterwards."""
        files, roll = self.edited(), self.chance.random()
        error = await self.deploy(files, **await self.mishap(roll, 70))
        if not error or isinstance(error, FindingsError):
            return
        if roll >= 0.6 and "Deploy again" not in str(error):
            self.outcome.faults.append(f"a deploy with nothing against it failed: {error}")
        await self.wait(self.chance.choice([10, 600, HOUR, 3 * HOUR]))
        first, second = self.chance.sample([files, self.deployed], 2)
        if await self.deploy(first) and await self.deploy(second):
            await self.lift_halts(may_fail=True)
            if await self.deploy(first):
                await self.must_deploy(second)

    async def must_deploy(self, files):
        error = await self.deploy(files)
        assert not error, error

    async def deploy(self, files, **crash):
        """Give what went wrong."""
        self.world.triggers = {form.name: form.definition(tag, files) for tag, form in files.items()}
        result, _ = await self.up(list(files.values()), **crash)
        if not isinstance(result, FindingsError):
            for tag, form in files.items():
                self.lasting[tag] = dict(self.lasting[tag].items() & form.links.items())
        if isinstance(result, Exception):
            self.outcome.counts["refusals"] += isinstance(result, FindingsError)
            return result
        self.deployed = files
        self.check_run_state()
        return None

    def check_run_state(self):
        for name, is_on in self.world.running().items():
            if is_on == (name[1] in self.halts or not self.deployed[name[1]].enabled):
                self.outcome.faults.append(
                    f"at {self.world.now:%H:%M:%S}, with halts {self.halts}, {name} is on: {is_on}"
                )

    async def operate(self):
        if self.halts:
            await self.lift_halts()
            return
        enabled = [tag for tag, form in self.deployed.items() if form.enabled]
        tag, verb = self.chance.choice(enabled), self.chance.choice(["stop", "pause"])
        self.halts[tag] = verb
        await self.command(verb, tag)

    async def lift_halts(self, *, may_fail=False):
        while self.halts:
            tag, verb = self.halts.popitem()
            await self.command("resume" if verb == "pause" else "start", tag, may_fail=may_fail)

    async def command(self, verb, tag, *, may_fail=False):
        self.note(f"{verb} {tag}")
        title = next(one.title for one in self.world.ledger().records.values() if one.title[1] == tag)
        if failures := await self.world.command(verb, title):
            self.outcome.faults.append(f"{verb} failed: {failures}")
        if not may_fail:
            self.check_run_state()

    async def verdict(self):
        await asyncio.sleep(60)
        runs = {tag: [] for tag in STARTS}
        for run in self.world.runs():
            times = run["parameters"]["a"], run["parameters"]["b"], run["runStart"]
            runs[run["parameters"]["v"][0]].append(tuple(map(datetime.fromisoformat, times)))
        for tag, windows in runs.items():
            windows.sort()
            self.note(f"{tag}: " + " ".join(f"{start:%H:%M}-{end:%H:%M}" for start, end, _ in windows))
            self.outcome.counts["windows"] += len(windows)
            self.outcome.faults += [f"{tag} {fault}" for fault in self.judge(tag, runs)]
        if len(found := self.world.running()) != len(STARTS):
            self.outcome.faults.append(f"old generations are left: {found}")

    def judge(self, tag, runs):
        if not runs[tag] or runs[tag][-1][1] < self.world.now - timedelta(hours=9):
            yield "lost its last windows"
        for (_, end, _), (start, _, _) in pairwise([(None, STARTS[tag], None), *runs[tag]]):
            if end != start:
                yield f"{'lost' if end < start else 'doubled'} between {end} and {start}"
        for upstream, (offset, size) in self.lasting[tag].items():
            for start, end, began in runs[tag]:
                first = start + timedelta(minutes=offset)
                last = first + (timedelta(minutes=size) if size else end - start)
                if any(a < last and first < b and began < at for a, b, at in runs[upstream]):
                    yield f"ran its window from {start} before {upstream} had"
