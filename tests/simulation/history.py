"""One generated history: the real hooks and commands, driven through edits, mishaps and people's decisions."""

import asyncio
import random
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import count

from adf_triggers.model.findings import UserError
from tests.lifecycle.fabric_world import READINGS
from tests.lifecycle.world import Crash, make_world
from tests.simulation.files import SIZES, SLOW, Decisions, Form
from tests.simulation.gates_oracle import judge_after, judge_overlap, judge_sets
from tests.simulation.joins_traffic import joins_traffic
from tests.simulation.oracle import EITHER, EVENTS, OFF, ON, PAUSED, TRIPPED, Subject, judge
from tests.simulation.spelling import Spelling
from tests.simulation.story import FAULTS, Story, from_seed

EDITS = ["edit"] * 4 + ["resize", "rename"] * 2 + ["replace", "flip", "remove", "return", "add", "retype", "stale"]


def simulate(seed, folder, gate=None, *, fabric=False, alone=False, mixed=False):
    """With `alone`, all happens to one trigger, which finds more of what takes several mishaps in a row.

    With `mixed`, and in every seventh history, names come in any letter case.
    """

    async def play(chance):
        options = {
            "latency": chance.choice([0.05, 0.3]),
            "start_stop": chance.choice([0, 1, 8]),
            "provisioning": chance.choice([0, 3, 40]),
            "query_lag": chance.choice([0, 5, 20]),
            "event_jitter": chance.choice([0, 3]),
            "event_repeat": chance.choice([0, 0.3]),
            "event_encoding": "mixed",
        }
        target, lag = chance.choice(["factory", "workspace"]), chance.choice([0, 0, 60, 600])
        if fabric:
            target, options = "fabric", options | {key: chance.choice(values) for key, values in READINGS.items()}
        async with make_world(folder, target, flowing=True, seed=seed, **options) as world:
            world.slots = (1, 2, world.slots)[seed % 3]
            await world.control("deliveries", {"jitter": lag})
            history = History(world, chance, lag, Spelling(seed, mixed=mixed or seed % 7 == 1), alone=alone)
            history.gate = None if fabric else gate or history.gate
            return await history.tell(f"{target} {options}, deliveries up to {lag} s late")

    return from_seed(seed, play)


class History(Story):
    def __init__(self, world, chance, lag, spelling, *, alone):
        super().__init__(world, chance)
        self.spelling, self.alone, self.lag = spelling, alone, lag
        self.subjects, self.files, self.deployed = {}, {}, {}
        """By tag: the oracle's record, the files now, and the files at the last deploy that succeeded."""
        self.decisions = defaultdict(Decisions)
        """By the first name of a trigger, which a change of type keeps."""
        self.earlier, self.removed = defaultdict(list), {}
        self.gate = chance.choice([None, None, None, "all", "after", chance.choice(list(SLOW))])
        """Gates are dear to run, so a history has one kind at most, and then fewer triggers."""
        self.overlaps, self.settled = {}, None
        self.attempted = []
        """The files of each deploy since the last that succeeded."""

    def calls(self):
        short = (
            re.sub(r"\S*adf-triggers-(ledger|journal)\S*|\S*/(?=adft-)|triggers/", r"\1", one)
            for one in self.world.writes()
        )
        return ", ".join(call for call in short if not re.search("/(blob|queue)", call))

    async def play(self):
        for name, seconds in SLOW.items() if self.world.target != "fabric" else ():
            self.world.call(
                "PUT", f"pipelines/{name}", {"properties": self.world.call("GET", "pipelines/p")["properties"]}
            )
            await self.world.control("durations", {"pipeline": name, "seconds": seconds})
        gated = {"all": ["all"], "after": ["after"], None: []}.get(self.gate, ["schedule"])
        others = [kind for kind in self.kinds() if kind not in gated]
        for kind in gated + self.chance.sample(others, (0 if gated else 1) if self.alone else 1 if gated else 3):
            self.add(kind)
        senders = self.traffic(), joins_traffic(self.world, self.subjects, self.chance.random())
        traffic = [*map(asyncio.ensure_future, senders)]
        await self.deploy(self.mishap())
        await self.recover()
        for _ in range(self.chance.randint(6, 11)):
            await self.wait(self.chance.choice([20, 20, 45, 130, 400, 900]))
            await self.chance.choice([self.change] * 5 + [self.retry, self.operate, self.operate, self.operate])()
        await self.recover()
        for tag in self.files:
            await self.command(tag, "resume" if self.subjects[tag].intent in (PAUSED, TRIPPED) else "start")
        for task in traffic:
            assert task.cancel(), task.exception()
        await asyncio.sleep(8)
        self.settled = self.world.now
        await self.wait(660 + 2 * self.lag)
        await asyncio.sleep(20)  # The runs of that jump show in the queries.
        await self.deploy({}, must_succeed=True)
        if any("adf-triggers resume" in note or "adf-triggers backfill" in note for note in self.outcome.story):
            await self.world.command("resume")  # What is too much to run unasked waits for this.
        await self.wait(120)
        return await self.verdict()

    def kinds(self):
        if self.world.target == "fabric":
            return ["schedule"] * 3
        kinds = (kind for kind in SIZES if kind == self.gate or kind not in ("all", "after"))
        return [kind for kind in kinds if kind != "app" or self.world.target == "factory"]

    async def wait(self, seconds):
        for _ in range(2):
            await self.world.advance(seconds / 2)
            await asyncio.sleep(8)  # Lags run on the loop's clock, so let deliveries from before the jump arrive.

    async def traffic(self):
        chance = random.Random(self.chance.random())
        for number in count():
            await asyncio.sleep(chance.expovariate(1 / 6))
            if listening := [found for found in self.subjects.values() if found.kind in ("blob", "event")]:
                subject, level = chance.choice(listening), chance.choice([0, 1, 1])
                key, path = f"e{number:03}", f"{subject.tag}/{'deep/' * level}"
                subject.events[key], form = (self.world.now, level), self.files.get(subject.tag)
                if subject.kind == "blob":
                    self.world.upload(path + key)
                    continue
                size = chance.choices([0, 70_000, 1_000_000], [300, 9, 1])[0]
                for again in range(1 + bool(form and form.once and chance.random() < 0.3)):
                    self.world.publish(f"{key}-{again}", subject=path + key, id=key, padding="x" * size)

    # The files

    def add(self, kind, name=None):
        tag, chance, now = f"x{len(self.subjects):x}", self.chance, self.world.now
        known = [*self.files.values(), *self.removed.values()]
        breaker = (
            kind in ("schedule", "blob", "event") and not any(one.breaker for one in known) and chance.random() < 0.4
        )
        breaker &= self.world.target != "fabric"
        once = kind == "event" and chance.random() < 0.3
        overlap = self.gate if kind == "schedule" and self.gate in SLOW else None
        breaker &= not overlap
        self.files[tag] = Form(
            tag, kind, name or tag, chance.choice(SIZES[kind]), breaker=breaker, once=once, overlap=overlap
        )
        is_late = self.lag or kind == "event"  # One that is too large for a queue comes five minutes late.
        lag = timedelta(seconds=self.lag + 1) * bool(is_late)
        self.subjects[tag] = Subject(tag, kind, lag, [(now, EITHER)], [(now, frozenset(SIZES[kind]))])
        self.overlaps[tag] = overlap
        return tag

    def save_files(self):
        saved = (form.definitions(self.spelling) for form in self.files.values())
        self.world.triggers = {name: body for definitions in saved for name, body in definitions.items()}

    def decided(self, form):
        return self.decisions[form.name[:2]]

    async def change(self):
        chance, edit = self.chance, self.chance.choice(EDITS)
        if self.alone and (edit in ("add", "return") or not self.files):
            edit = "return" if self.removed else "rename"
        if self.attempted and (edit not in ("edit", "resize") or self.is_regrouping()):
            await self.recover()
        if edit == "return" and self.removed:
            tag = chance.choice(list(self.removed))
            self.files[tag] = self.removed.pop(tag)
            self.note(f"return {self.files[tag]}")
            return await self.deploy(self.mishap())
        if edit in ("add", "return") or not self.files:
            self.note(f"add {self.files[self.add(chance.choice(self.kinds()))]}")
            return await self.deploy(self.mishap())
        form = self.files[tag := chance.choice(list(self.files))]
        if edit == "retype" and len(form.names) == 1 and len({*self.kinds()}) > 1:
            return await self.retype(form)
        self.files[tag] = {
            "edit": replace(form, version=form.version + 1),
            "resize": replace(form, size=chance.choice(SIZES[form.kind])),
            "rename": replace(form, name=f"{form.name}r", renamed_from=form.name),
            "flip": replace(form, enabled=not form.enabled),
            "stale": chance.choice(self.earlier[tag] or [form]),
        }.get(edit, form)
        if edit == "remove":
            del self.files[tag]
        self.note(f"{edit} {tag}: {self.files.get(tag)}")
        intent = self.subjects[tag].intent
        if edit in ("edit", "resize") and not self.attempted and intent in (ON, PAUSED) and chance.random() < 0.3:
            return await self.deploy(
                {}, meanwhile=self.interfere(tag, ["stop", "pause"] if intent == ON else ["resume"])
            )
        return await self.deploy(
            self.mishap() | {"replace": [form.name] * (edit == "replace" and form.kind != "chain")}
        )

    async def retype(self, old):
        """To the oracle it is one trigger that goes and another that comes, with the same name and decisions."""
        may_owe_windows = old.kind == "tumbling" or len(self.in_azure(old)) > 1
        kinds = [kind for kind in self.kinds() if kind not in (old.kind, "chain", "after", "app" * may_owe_windows)]
        is_ending = old.kind == "tumbling" and len(self.in_azure(old)) > 1
        if is_ending or "trip" in self.decided(old).halts:  # A cut-over must end first, and a trip is mended first.
            return
        del self.files[old.tag]
        tag = self.add(self.chance.choice(kinds), old.name)
        self.files[tag] = replace(self.files[tag], enabled=old.enabled)
        self.subjects[old.tag].due_until = self.world.now
        self.note(f"retype {old.tag}: {self.files[tag]}")
        await self.deploy(self.mishap())
        if self.attempted:
            await self.deploy({}, must_succeed=True)

    async def interfere(self, tag, verbs):
        """An operator acts on a trigger while a deploy is changing it."""
        await asyncio.sleep(self.chance.choice([0.5, 3, 15, 60]) * self.chance.random())
        await self.command(tag, self.chance.choice(verbs), mortal=False)
        if self.subjects[tag].intent == OFF:  # A start that the deploy has sent may land once more, and is undone.
            self.subjects[tag].intents[-1] = self.world.now, EITHER

    def is_regrouping(self):
        """A chain's cut-over that was interrupted must be finished before it can change again."""
        tried = [form for files in (self.deployed, *self.attempted) for form in files.values() if form.kind == "chain"]
        return len({(form.tag, form.name, form.size) for form in tried}) > len({form.tag for form in tried})

    async def retry(self):
        """Deploy again, half the time with the last change taken back."""
        if (
            self.attempted
            and self.deployed
            and not self.is_regrouping()
            and (self.files.keys() >= self.deployed.keys() or self.alone)
            and self.chance.random() < 0.5
        ):
            self.removed |= {
                tag: form for tag, form in self.files.items() if tag not in self.deployed and self.earlier[tag]
            }
            self.files = dict(self.deployed)
            self.note("revert")
        await self.deploy(self.mishap())

    async def recover(self):
        if self.attempted:
            if self.chance.random() < 0.5:
                await self.retry()
            await self.deploy({}, must_succeed=True)

    # Deploys

    def mishap(self):
        roll = self.chance.random()
        if roll < 0.5:
            calls = iter(
                range(self.chance.choice([self.chance.randint(4, 16), self.chance.randint(6, 55)]), -100_000, -1)
            )
            return {"crash": lambda *_: next(calls) == 0, "after": self.chance.random() < 0.5}
        return {"faults": self.chance.sample(FAULTS, 3)} if roll < 0.8 else {}

    async def deploy(self, mishaps, *, must_succeed=False, again=False, meanwhile=None):
        world = self.world
        if not must_succeed:
            self.spelling.recase_some()
        self.save_files()
        self.attempted.append(dict(self.files))
        for tag in self.files.keys() | self.deployed.keys():
            tried = [files.get(tag) for files in (self.deployed, *self.attempted)]
            self.subjects[tag].may_have(world.now, frozenset(form and form.size for form in tried))
            if len({form and form.enabled for form in tried}) > 1:
                self.intend(tag, EITHER)
        for fault in mishaps.pop("faults", []):
            if "eventSub" in fault["path"] and not all(self.subjects[tag].journaled for tag in self.files):
                continue  # With no journal there is a warning, and no promise.
            self.note(f"fault {fault}")
            await world.control("faults", fault)
        told = len(world.notices)
        try:
            operator = asyncio.ensure_future(meanwhile or asyncio.sleep(0))
            try:
                plan = await world.up(**mishaps)
            finally:
                await operator
        except (Crash, UserError) as error:
            self.note(f"deploy: {error!r} after {self.calls()} {[*map(str, world.notices[told:])]}")
            for tag in self.deployed.keys() - self.files.keys():
                self.subjects[tag].half_removed = True
            self.outcome.counts["crashes" if isinstance(error, Crash) else "failed deploys"] += 1
            if must_succeed and "Deploy again" in str(error) and not again:  # A window fell due at that very moment.
                return await self.deploy({}, must_succeed=True, again=True)
            if must_succeed:
                self.outcome.faults.append(f"a deploy with nothing against it failed: {error}")
            await asyncio.sleep(10)  # Calls that were on their way land.
        else:
            said = [
                *map(str, world.notices[told:]),
                *(one.message for one in plan.findings if one.rule == "unfilled-gap"),
            ]
            self.note(f"deployed: {self.calls()} {said}")
            for step in (step for step in plan.steps.values() if step.held):
                self.decisions[step.wanted.title[:2].lower()].halts.add("stop")
            warned = any(notice.level != "info" for notice in world.notices[told:])
            self.concluded(cleanly=not warned and all(found.rule != "unfilled-gap" for found in plan.findings))
        self.outcome.counts["deploys"] += 1
        return await world.control("faults", method="DELETE")

    def concluded(self, *, cleanly):
        for tag, subject in self.subjects.items():
            form, before = self.files.get(tag), self.deployed.get(tag)
            if not form:
                self.intend(tag, OFF)
                subject.journaled = False
                if before and not subject.due_until:
                    self.removed[tag] = before
                if subject.due_until and all(
                    one.name[:2] != self.earlier[tag][-1].name[:2] for one in self.files.values()
                ):
                    subject.due_until = None  # Its successor was removed, which takes consent.
                if before and not any(one.name == before.name for one in self.files.values()) and self.in_azure(before):
                    self.outcome.faults.append(f"{tag} was removed, and {self.in_azure(before)} remain")
                continue
            decided, last = self.decided(form), before or (self.earlier[tag] or [form])[-1]
            subject.sizes.append((self.world.now, frozenset([form.size])))
            if last.enabled != form.enabled:
                decided.flip(form.enabled)
            elif any(tag in files and files[tag].enabled != form.enabled for files in self.attempted):
                decided.unsure |= decided.by_hand or "portal" in decided.halts
            decided.unseen = False
            self.earlier[tag].append(form)
            subject.journaled |= form.kind not in EVENTS or any(self.in_azure(form).values())
            self.settle(form)
            if cleanly and subject.intent == ON:
                subject.owed_since, subject.half_removed = None, False
        self.deployed, self.attempted = dict(self.files), []

    def settle(self, form, *, check=True):
        """From now on it is as people have decided."""
        decided, found = self.decided(form), self.in_azure(form)
        intent = decided.intent(form.enabled)
        # We cannot know when the portal switched it, so the events around that are only reported.
        is_vague = form.kind in EVENTS and (decided.unseen or "portal" in decided.halts)
        self.intend(form.tag, EITHER if decided.unsure or is_vague else intent)
        if check and not decided.unsure and set(found.values()) != {intent == ON}:
            self.outcome.faults.append(f"{form.tag} should be {intent}, and is {found}")

    def intend(self, tag, intent):
        if self.subjects[tag].intent != intent:
            self.subjects[tag].intents.append((self.world.now, intent))

    def in_azure(self, form):
        apps = self.world.apps() if any(one.kind == "app" for one in self.subjects.values()) else {}
        found = self.world.running() | {f"{name} (app)": on for name, on in apps.items()}
        return {name: on for name, on in found.items() if name[:2].lower() == form.name[:2]}

    # People

    async def operate(self):
        def is_settled(form):
            tried = (files.get(form.tag) for files in (self.deployed, *self.attempted))
            return all(one and (one.name, one.enabled) == (form.name, form.enabled) for one in tried)

        same = (form for form in self.files.values() if is_settled(form) and not self.decided(form).unsure)
        if not (known := [form for form in same if self.in_azure(form)]):
            return
        form = self.chance.choice(known)
        intent = self.decided(form).intent(form.enabled)
        verbs = {ON: ["stop", "pause", "portal"] + ["trip"] * 3 * form.breaker, OFF: ["start", "portal"]}
        verb = self.chance.choice(verbs.get(intent, ["resume", "resume", "portal"]))
        if verb not in ("portal", "trip"):
            await self.command(form.tag, verb)
        elif (
            not self.attempted and form.kind != "app"
        ):  # A portal stop of what a deploy has just stopped cannot be seen.
            await (self.trip(form) if verb == "trip" else self.portal(form, on=intent != ON))

    async def portal(self, form, *, on):
        decided = self.decided(form)
        if decided.unseen:  # To switch it back would leave no trace at all.
            return
        if not all(map(self.world.can_switch, self.in_azure(form))):
            return
        self.note(f"portal {'start' if on else 'stop'} {form.tag}")
        self.intend(form.tag, EITHER)
        await asyncio.sleep(45)  # A subscription may still be on its way in or out.
        for name in sorted(self.in_azure(form), key=lambda name: "d" in name.lower(), reverse=not on):
            self.world.call("POST", f"triggers/{name}/{'start' if on else 'stop'}")
        if on and self.world.target == "fabric":
            moments = (self.world.now + timedelta(seconds=early) for early in (0, 2))
            slots = {at.replace(minute=at.minute - at.minute % form.size, second=0, microsecond=0) for at in moments}
            self.subjects[form.tag].strays.update([*slots] * len(self.world.schedules(*self.in_azure(form))))
        await asyncio.sleep(45)
        decided.halts, decided.unseen = set() if on else {"portal"}, on
        decided.by_hand |= on and not form.enabled
        self.settle(form)

    async def trip(self, form):
        if self.decided(form).unseen:
            return
        self.note(f"trip {form.tag}")
        self.intend(form.tag, TRIPPED)
        self.subjects[form.tag].may_have(self.world.now, self.subjects[form.tag].sizes[-1][1])
        await self.world.control("faults", {"pipeline": "q", "times": self.chance.randint(1, 3)})
        for _ in range(12):
            await self.wait(120 if any(self.in_azure(form).values()) else 0)
        await self.world.control("faults", method="DELETE")
        await self.wait(120)
        if not any(self.in_azure(form).values()):
            self.decided(form).halts.add("trip")
            self.outcome.counts["trips"] += 1
        self.settle(form)

    async def command(self, tag, verb, *, mortal=True):
        """Run a command: again if it is killed, and now and then twice at once."""
        form, subject = self.files[tag], self.subjects[tag]
        decided, keeps_events = (
            self.decided(form),
            form.kind in EVENTS and subject.intent in (ON, PAUSED, TRIPPED),
        )
        if subject.intent == TRIPPED and verb == "resume":  # All that it missed is owed after all.
            subject.intents[-1] = subject.intents[-1][0], ON
        elif verb == "pause" and keeps_events:
            self.intend(tag, PAUSED)
        elif not (verb in ("start", "resume") and (keeps_events or subject.intent == ON)):
            self.intend(tag, EITHER)
        if verb == "pause" and form.kind in EVENTS:  # What it holds from now on goes with a consented removal.
            subject.may_have(self.world.now, subject.sizes[-1][1])
        self.note(f"{verb} {tag}")
        told, names = len(self.world.notices), [*map(self.spelling.typed, form.names)]
        if mortal and (crash := self.mishap().get("crash")):
            with suppress(Crash):
                await self.world.command(verb, *names, crash=crash)
            await asyncio.sleep(10)
            await self.wait(
                660 if "trip" in decided.halts else 0
            )  # Until then, a rerun that was cut short is in doubt.
        twice = mortal and self.chance.random() < 0.2
        for failures in await asyncio.gather(*(self.world.command(verb, *names) for _ in range(1 + twice))):
            if failures:
                self.outcome.faults.append(f"{verb} {tag} failed: {failures}")
        self.note(f"done: {self.calls()} {[*map(str, self.world.notices[told:])]}")
        if verb == "resume" and "trip" in decided.halts:
            self.check_reruns(tag)
        decided.halts = decided.halts | {verb} if verb in ("stop", "pause") else set()
        decided.by_hand |= verb == "start" and not form.enabled
        decided.unseen, decided.unsure = False, decided.unsure and verb != "start"
        self.settle(form, check=not self.attempted)

    def runs_of(self, runs, tag, *statuses):
        own = (run for run in runs if run["parameters"].get("v", "").startswith(f"{tag}:"))
        return [run for run in own if (run["status"] == "Failed") == ("Failed" in statuses)]

    def check_reruns(self, tag):
        runs = self.world.runs()
        good = {run["parameters"]["a"] for run in self.runs_of(runs, tag)}
        since = max(note[:8] for note in self.outcome.story if note.endswith(f"trip {tag}"))
        failed = {
            run["parameters"]["a"] for run in self.runs_of(runs, tag, "Failed") if run["runStart"][11:19] >= since
        }
        if failed - good and not self.world.sandbox.cloud.options.query_lag:
            self.outcome.faults.append(f"resume {tag} did not repeat {failed - good}")

    async def verdict(self):
        world, outcome = self.world, self.outcome
        await asyncio.sleep(60)
        await world.control("options", {"queryLag": 0})
        end, runs = world.now - timedelta(minutes=2), world.runs()
        outcome.counts["reported as uncertain"] += sum(notice.level == "uncertain" for notice in world.notices)
        for tag, subject in self.subjects.items():
            good, failed = (
                [run["parameters"] for run in self.runs_of(runs, tag, *which)] for which in ((), ("Failed",))
            )
            if subject.kind == "all":
                faults, owed = judge_sets(subject, good)
            elif subject.kind == "after":
                faults, owed = judge_after(subject, self.runs_of(runs, tag), self.settled)
            elif overlap := self.overlaps[tag]:
                own = (run for run in runs if run["parameters"].get("p2_v", "").startswith(f"{tag}:"))
                attempts = [(run["parameters"]["p1_a"], run) for run in own]
                overlapping, excused = judge_overlap(overlap, self.runs_of(runs, tag), attempts, end)
                faults, owed = judge(subject, good, excused, end)
                faults += overlapping
                outcome.counts["skipped or waiting"] += len(excused)
            else:
                faults, owed = judge(subject, good, failed, end)
            outcome.counts["joined"] += owed * (subject.kind in ("all", "after"))
            outcome.faults += [f"{tag} ({subject.kind}): {fault}" for fault in faults]
            outcome.counts["firings"] += owed
        outcome.counts["made up"] += sum(run["invokedBy"]["invokedByType"] == "Manual" for run in runs)
        self.save_files()
        plan = await world.preview()
        if left := plan.repairs + [step.name for step in plan.steps.values() if step.writes]:
            outcome.faults.append(f"work is left: {left}")
        listening = sum(len(form.names) for form in self.files.values() if form.kind in EVENTS)
        if world.journals() != ["recent"] * listening:
            outcome.faults.append(f"{listening} triggers take events, and the journals are {world.journals()}")
        return outcome
