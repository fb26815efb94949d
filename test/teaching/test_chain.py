from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewshot_detection_ros.teaching.shown.selection import best_chain


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 3), max_size=5), st.integers(1, 3), st.integers(0, 999))
def test_no_other_chain_gains_more(counts, longest_step, seed):
    random = np.random.default_rng(seed)
    gains = [random.normal(0.5, 1, count) for count in counts]
    affinities = [
        [-random.random((before, count)) for before in counts[:frame][::-1][:longest_step]]
        for frame, count in enumerate(counts)
    ]

    def total(chain):
        links = [
            affinities[frame][frame - earlier - 1][chain[earlier], chain[frame]]
            if frame - earlier <= longest_step
            else -np.inf
            for earlier, frame in pairwise(chain)
        ]
        return sum(gains[frame][row] for frame, row in chain.items()) + sum(links)

    every = (
        {frame: row for frame, row in enumerate(rows) if row >= 0}
        for rows in product(*(range(-1, count) for count in counts))
    )
    assert total(best_chain(gains, affinities)) == pytest.approx(max(map(total, every)))
