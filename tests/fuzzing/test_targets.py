from random import Random

import pytest

from fuzz.mutation import damage, mutate
from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_are_read_and_their_mutations_are_read_or_refused(name):
    target, random = TARGETS[name], Random(0)
    seeds = target.seeds()
    assert seeds
    for seed in seeds:
        target.read(seed)
    for _ in range(30 if name == "assembly" else 150):
        target.run(random.choice((mutate, damage))(random.choice(seeds), random))
