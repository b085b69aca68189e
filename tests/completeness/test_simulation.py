import pytest

from tests.completeness.simulation import SHAPES, simulate


@pytest.mark.parametrize("seed", range(len(SHAPES)))
def test_after_a_clean_night_each_member_equals_the_provider_or_is_named(seed):
    assert simulate(seed, rounds=2)["equal"]


HARD_SEEDS = {
    "an undone backfill that a later night relied on": 1077,
    "a backfill that revised just the overlap's oldest row": 2064,
    "a capped answer that begins where a backfill did": 5064,
    "an empty answer for a member that was only backfilled": 5114,
}


@pytest.mark.parametrize("seed", HARD_SEEDS.values(), ids=HARD_SEEDS)
def test_rare_histories_keep_the_promise(seed):
    assert simulate(seed, rounds=5)["equal"]
