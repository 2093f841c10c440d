"""Seeded orders in plain 64-bit arithmetic. NumPy's generators may change between versions; these cannot."""

import hashlib

import numpy as np

from ._integers import arange

_FEISTEL_ROUNDS = 6
_CACHED_NUMBERS = 1 << 15


def derive_key(*parts: object) -> int:
    digest = hashlib.blake2b("\x1f".join(map(str, parts)).encode(errors="replace"), digest_size=8)
    return int.from_bytes(digest.digest(), "little")


def scramble(numbers: np.ndarray, key: int | np.ndarray) -> np.ndarray:
    """A keyed one-to-one mix of 64-bit numbers: the SplitMix64 sequence that starts at `key`."""
    mixed = numbers.astype(np.uint64)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed += np.asarray(key, np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def permute(positions: np.ndarray, size: int | np.ndarray, key: int | np.ndarray, inverse: bool = False) -> np.ndarray:
    """Where a keyed permutation of range(size) sends each position, without building the permutation.

    A Feistel network on the smallest square that holds the range; a result outside the range goes
    through again. `size` and `key` may differ by position.
    """
    result = positions.astype(np.uint64)
    size, key = np.asarray(size, np.uint64), np.asarray(key, np.uint64)
    # Three bits a side at least: narrower networks mix small ranges badly.
    half = np.maximum((np.frexp(np.maximum(size, 1) - 1)[1] + 1) // 2, 3).astype(np.uint64)
    outside = arange(len(result))
    while len(outside):
        bits, bound, own_key = (a[outside] if a.ndim else a for a in (half, size, key))
        mask = (np.uint64(1) << bits) - np.uint64(1)
        left, right = result[outside] >> bits, result[outside] & mask
        for turn in range(_FEISTEL_ROUNDS)[:: -1 if inverse else 1]:
            if inverse:
                left, right = right ^ (scramble(left + np.uint64(turn << 32), own_key) & mask), left
            else:
                left, right = right, left ^ (scramble(right + np.uint64(turn << 32), own_key) & mask)
        result[outside] = moved = (left << bits) | right
        outside = outside[moved >= bound]
    return result.astype(np.int64)


def shuffled_range(size: int, key: int) -> np.ndarray:
    """range(size) in a keyed random order."""
    numbers = arange(size).view(np.uint64)
    low_bits = np.uint64((1 << size.bit_length()) - 1)
    # With the position in its low bits every number is distinct, so every sort gives one answer.
    for start in range(0, size, _CACHED_NUMBERS):
        positions = numbers[start : start + _CACHED_NUMBERS]
        positions |= scramble(positions, key) & ~low_bits
    numbers.sort()
    numbers &= low_bits
    return numbers.view(np.int64)
