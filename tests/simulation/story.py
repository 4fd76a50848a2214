"""What every kind of history shares: how it is run from a seed, and how it tells what happened."""

import asyncio
import random
import traceback
from collections import Counter
from dataclasses import dataclass, field

from adf_triggers.model.findings import UserError
from tests.lifecycle import virtual_time
from tests.lifecycle.world import Crash

FAULTS = [
    {"method": "PUT", "path": r"/(triggers/[xX]|workflows/)[^/]*$", "status": 400},
    {"method": "PUT", "path": r"/(triggers/[xX]|workflows/)[^/]*$", "drop": True},
    {"method": "DELETE", "path": "/(triggers/[xX]|workflows/)", "status": 400},
    {"method": "PUT", "path": "-ledger-", "drop": True},
    {"method": "PUT", "path": "-ledger-", "status": 400},
    {"method": "PUT", "path": "/eventSubscriptions/", "status": 400},
    {"method": "PUT", "path": r"/triggers/[xX][^/]*$", "advance": 200},
    *(
        {"method": "POST", "path": path, **effect}
        for path in ("/(start|enable)$", "/(stop|disable)$", "/createRun$", "/createRun$")
        for effect in ({"status": 400}, {"status": 500}, {"status": 504, "after": True}, {"drop": True})
    ),
]


@dataclass
class Outcome:
    faults: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    story: list = field(default_factory=list)


def from_seed(seed, play):
    """Run `play(chance)` on a clock of its own."""
    random.seed(seed)  # For the product's own waits.
    return virtual_time.run(play(random.Random(seed)))


class Story:
    def __init__(self, world, chance):
        self.world, self.chance, self.outcome = world, chance, Outcome()
        world.direct = True

    async def tell(self, title):
        self.note(title)
        try:
            await self.play()
        except Exception:
            self.outcome.faults.append(traceback.format_exc(-3))
        return self.outcome

    def note(self, text):
        self.outcome.story.append(f"{self.world.now:%H:%M:%S} {text}")


class WindowsStory(Story):
    """One in which hours pass between deploys, and nothing else goes on meanwhile."""

    async def wait(self, seconds):
        """Lags run on the loop's clock, so the last half minute is not skipped."""
        await self.world.advance(max(0, seconds - 30))
        await asyncio.sleep(min(30, seconds))

    def to_a_boundary(self):
        """Seconds until about then, when a window's run may not show yet."""
        return 900 - self.world.now.timestamp() % 900 + self.chance.uniform(-3, 15)

    async def mishap(self, roll, most_calls):
        """Below 0.4, the options with which a deploy is killed. Below 0.6, calls are set to fail."""
        calls = iter(range(self.chance.randint(4, most_calls), -100_000, -1))
        crash = {"crash": lambda *_: next(calls) == 0, "after": self.chance.random() < 0.5} if roll < 0.4 else {}
        for fault in self.chance.sample(FAULTS, 3 * (0.4 <= roll < 0.6)):
            self.note(f"fault {fault}")
            await self.world.control("faults", fault)
        return crash

    async def up(self, label, **crash):
        """Give the plan, or else what went wrong, and the calls that changed triggers."""
        self.outcome.counts["deploys"] += 1
        try:
            result = await self.world.up(**crash)
        except (Crash, UserError) as error:
            self.note(f"deploy {label}: {error!r} after {(calls := self.world.trigger_writes())}")
            return error, calls
        finally:
            await self.world.control("faults", method="DELETE")
        self.note(f"deployed {label}: {(calls := self.world.trigger_writes())}")
        return result, calls
