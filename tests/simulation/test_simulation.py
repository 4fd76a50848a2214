"""A quick slice of the simulation, and proof that it notices when the lifecycle is broken."""

import pytest

from adf_triggers.catchup import events, reading, schedules
from adf_triggers.ledger import transitions
from adf_triggers.runtimes.wrapper import overlap, sets
from tests.simulation import chains, kinds
from tests.simulation.history import simulate


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("certificates")


@pytest.mark.parametrize("seed", [*range(30), 85698, 104720, 114677, 136241])
def test_nothing_is_lost_doubled_left_off_or_undone(seed, folder):
    outcome = simulate(seed, folder)
    assert not outcome.faults, "\n".join(outcome.story)


def test_nor_when_a_pause_and_a_deploy_announce_their_stops_at_once(folder):
    assert not simulate(132706, folder, mixed=True).faults


FOUND_ON_FABRIC = (
    400054,
    400097,
    400134,
    400290,
    400305,
    400551,
    400678,
    400764,
    400776,
    401460,
    410819,
    420059,
    420112,
    423259,
    424685,
    427611,
)


@pytest.mark.parametrize("seed", [*range(6), *FOUND_ON_FABRIC])
def test_nor_on_fabric(seed, folder):
    outcome = simulate(seed, folder, fabric=True)
    assert not outcome.faults, "\n".join(outcome.story)


@pytest.mark.parametrize(
    "seed",
    [
        *range(6),
        10392,
        10412,
        11133,
        11414,
        11490,
        15068,
        16229,
        17549,
        17728,
        18906,
        27506,
        29247,
        34837,
        35704,
        36938,
        37673,
        39549,
        44540,
        52862,
    ],
)
def test_nor_through_changes_of_kind(seed, folder):
    outcome = kinds.simulate(seed, folder)
    assert not outcome.faults, "\n".join(outcome.story)


@pytest.mark.parametrize("seed", range(12))
def test_nor_in_a_chain_of_triggers_that_wait_for_each_other(seed, folder):
    outcome = chains.simulate(seed, folder)
    assert not outcome.faults, "\n".join(outcome.story)


async def nothing(*arguments, **options):
    return []


@pytest.mark.parametrize(
    ("owner", "name", "broken", "symptom", "gate"),
    [
        (schedules, "make_up", nothing, "lost", "queue"),
        (events, "replay", nothing, "lost", "after"),
        (reading, "_judge_all", nothing, "doubled", None),
        (
            transitions,
            "_heed_outsider",
            lambda _, generation, event: setattr(generation, "on", event.on),
            "should be",
            None,
        ),
        (sets, "_USED", "'none'", "doubled or unwanted", "all"),
        (sets, "_ARRIVED", "''", "lost", "all"),
        (overlap, "part", lambda _: "''", "overlapped", "skip"),
    ],
)
def test_a_broken_lifecycle_is_caught(folder, monkeypatch, owner, name, broken, symptom, gate):
    monkeypatch.setattr(owner, name, broken)
    assert any(symptom in fault for seed in range(30) for fault in simulate(seed, folder, gate).faults)
