"""The read plan is a pure function, so it is tested without files."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from npy2tfrec._permutation import permute, shuffled_range
from npy2tfrec._sampling import block_order as plan
from npy2tfrec._sampling.block_order import block_draws
from npy2tfrec._sampling.items import Items
from npy2tfrec._store.block_table import BlockTable

runs = st.tuples(st.integers(1, 300), st.integers(1, 20), st.integers(20, 5000))
tables = st.lists(st.lists(runs, min_size=1, max_size=3), min_size=1, max_size=4)


def table_of(shards):
    blocks = [tuple((rows, min(rows, each), rows * size) for rows, each, size in shard) for shard in shards]
    return BlockTable(blocks)


def order(table, sampling, *arguments, **keywords):
    draws = block_draws(table, Items(table.rows, *sampling), *arguments, **keywords)
    return [item for draw in draws for item in np.take(*draw.items()).tolist()]


@given(
    tables,
    st.integers(1, 10**6),
    st.none() | st.integers(0, 99),
    st.integers(1, 9),
    st.integers(1, 30),
    st.integers(1, 9),
)
def test_shares_are_disjoint_complete_and_even(shards, memory, seed, world_size, span, stride):
    table, sampling = table_of(shards), (span, stride)
    shares = [order(table, sampling, memory, seed, 0, rank, world_size) for rank in range(world_size)]
    everything = [item for share in shares for item in share]
    assert (everything if seed is None else sorted(everything)) == list(range(Items(table.rows, *sampling).count))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


@given(tables, st.integers(1, 10**6), st.integers(0, 2000))
def test_starting_later_gives_the_rest(shards, memory, start):
    arguments = table_of(shards), (), memory, 5, 2, 1, 2
    assert order(*arguments, start=start) == order(*arguments)[start:]


def test_the_order_does_not_depend_on_how_many_blocks_are_planned_at_once(monkeypatch):
    arguments = table_of([[(5000, 7, 100)], [(900, 2, 900)]]), (), 200_000, 1, 0, 1, 3
    whole = order(*arguments)
    monkeypatch.setattr(plan, "_BLOCKS_PER_STEP", 13)
    assert order(*arguments) == whole


def test_windows_are_bounded_in_bytes_whatever_the_rows():
    table = table_of([[(3_000_000, 3000, 20), (30, 1, 70 << 20), (5000, 1, 120_000)]])
    for draw in block_draws(table, Items(table.rows), 256 << 20, seed=0):
        _, rows, row_bytes = table.describe(np.unique(table.block_of(draw.items()[0])))
        sizes = rows * row_bytes
        assert sizes.sum() - sizes.max() <= 33 << 20


def test_a_seed_gives_this_order_for_good():
    table = table_of([[(40, 4, 100)]])
    assert order(table, (), 16_000, seed=7, epoch=1)[:16] == [
        5,
        7,
        6,
        32,
        30,
        28,
        12,
        15,
        34,
        4,
        13,
        31,
        33,
        29,
        35,
        14,
    ]


def test_permutations_are_uniform():
    for draw in (lambda key: permute(np.arange(5), 5, key), lambda key: shuffled_range(5, key)):
        places = np.array([draw(key * 0x9E3779B97F4A7C15 % 2**64 ^ key) for key in range(1500)])
        counts = np.array([np.bincount(column, minlength=5) for column in places.T])
        assert (np.sort(places) == np.arange(5)).all() and np.abs(counts - 300).max() < 60
