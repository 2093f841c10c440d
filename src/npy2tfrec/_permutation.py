"""Seeded orders in plain 64-bit arithmetic. NumPy's generators may change between versions; these cannot.

The order for a seed is a promise to users, so no result here may ever change.
"""

import hashlib

import numpy as np

from ._integers import arange

_FEISTEL_ROUNDS = 6
# Narrower networks mix small ranges badly.
_MIN_HALF_BITS = 3
# This many numbers are scrambled at a time, so that they stay in the processor's cache.
_CACHED_NUMBERS = 1 << 15


def derive_key(*parts: object) -> int:
    """Return a 64-bit key that depends on the text of each part, such as a seed, a purpose and an epoch."""
    text = "\x1f".join(map(str, parts))
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def scramble(numbers: np.ndarray, key: int | np.ndarray) -> np.ndarray:
    """Mix 64-bit numbers one to one. The number n becomes the nth output of SplitMix64 with the seed `key`."""
    mixed = numbers.astype(np.uint64)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed += np.asarray(key, np.uint64)
    mixed ^= mixed >> np.uint64(30)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def permute(positions: np.ndarray, size: int | np.ndarray, key: int | np.ndarray, inverse: bool = False) -> np.ndarray:
    """Return where a keyed permutation of range(size) sends each position, without building the permutation.

    A Feistel network permutes the numbers of the smallest even bit width that holds the range. A result outside the
    range goes through it again. `size` and `key` may be arrays, with an item for each position.
    """
    result = positions.astype(np.uint64)
    sizes = np.asarray(size, np.uint64)
    keys = np.asarray(key, np.uint64)
    _, bit_lengths = np.frexp(np.maximum(sizes, 1) - 1)  # The exponent is the bit length of the largest position.
    half_bits = np.maximum((bit_lengths + 1) // 2, _MIN_HALF_BITS).astype(np.uint64)

    unfinished = arange(len(result))
    while len(unfinished):
        moved = _feistel(result[unfinished], _select(half_bits, unfinished), _select(keys, unfinished), inverse=inverse)
        result[unfinished] = moved
        unfinished = unfinished[moved >= _select(sizes, unfinished)]
    return result.astype(np.int64)


def _select(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the values at the indices. A scalar applies to all indices, and is returned as it is."""
    return values[indices] if values.ndim else values


def _feistel(numbers: np.ndarray, half_bits: np.ndarray, key: np.ndarray, *, inverse: bool) -> np.ndarray:
    """Send numbers that have twice `half_bits` bits through the Feistel network once."""
    half_mask = (np.uint64(1) << half_bits) - np.uint64(1)

    def round_function(half: np.ndarray, round_number: int) -> np.ndarray:
        # The round's number goes in the bits above the half, so that each round scrambles differently.
        return scramble(half + np.uint64(round_number << 32), key) & half_mask

    left = numbers >> half_bits
    right = numbers & half_mask
    # The halves trade places in each round.
    if inverse:
        for round_number in reversed(range(_FEISTEL_ROUNDS)):
            right ^= round_function(left, round_number)
            left, right = right, left
    else:
        for round_number in range(_FEISTEL_ROUNDS):
            left ^= round_function(right, round_number)
            left, right = right, left
    return (left << half_bits) | right


def shuffled_range(size: int, key: int) -> np.ndarray:
    """Return range(size) in a keyed random order."""
    # Each number gets random high bits to sort by, and keeps its position in its low bits.
    # That makes every number distinct, so every sorting algorithm gives the same answer.
    numbers = arange(size).view(np.uint64)
    low_bits = np.uint64((1 << size.bit_length()) - 1)
    for start in range(0, size, _CACHED_NUMBERS):
        positions = numbers[start : start + _CACHED_NUMBERS]
        positions |= scramble(positions, key) & ~low_bits
    numbers.sort()
    numbers &= low_bits
    return numbers.view(np.int64)
