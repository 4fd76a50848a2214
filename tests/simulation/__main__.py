"""Run many histories: `python -m tests.simulation [OPTIONS] [FIRST_SEED] COUNT`.

The options are `--kinds`, `--chains`, or any of `--fabric`, `--alone` and `--mixed`. A count of 1 tells the story.
"""

import gc
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tests.simulation import chains, history, kinds

if __name__ == "__main__":
    *first, count = (int(word) for word in sys.argv[1:] if not word.startswith("--"))
    options = {word[2:]: True for word in sys.argv[1:] if word.startswith("--")}
    simulate = (kinds if options.pop("kinds", False) else chains if options.pop("chains", False) else history).simulate
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    seeds, totals = range(sum(first), sum(first) + count), Counter()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor() as pool:
        for seed, outcome in zip(
            seeds, pool.map(partial(simulate, folder=Path(folder), **options), seeds), strict=True
        ):
            totals += outcome.counts + Counter({"histories": 1, "histories with faults": bool(outcome.faults)})
            if count == 1:
                print(*outcome.story, sep="\n")
            if outcome.faults:
                print(f"seed {seed}: {len(outcome.faults)} faults:", *outcome.faults[:3], sep="\n  ", flush=True)
    print(dict(totals))
    sys.exit(bool(totals["histories with faults"]))
