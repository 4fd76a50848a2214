"""The letter case in which people type triggers' names. It must make no difference."""

import random


class Spelling:
    """It has a chance of its own, so that a seed gives the same history in any case."""

    def __init__(self, seed, *, mixed):
        self.chance, self.mixed, self.titles = random.Random(seed), mixed, {}

    def typed(self, name):
        return "".join(self.chance.choice([one, one.upper()]) for one in name) if self.mixed else name

    def title(self, name):
        """As the files have it."""
        return self.titles.setdefault(name, self.typed(name))

    def recase_some(self):
        self.titles = {name: title for name, title in self.titles.items() if self.chance.random() > 0.15}
