"""A hash of observations that does not depend on their order or batching."""

import math
from typing import Any

import numpy as np

from urnest.data.conversion import NUMBER_TYPES
from urnest.data.labels import factorize
from urnest.numerics.arrays import as_float_array
from urnest.numerics.jit import Array, jit
from urnest.numerics.random import derive_key, hash_values


def compute_fingerprint(values: Array, counts: Array | None) -> int:
    """Return the sum, modulo 2^64, of each row's hash times its count."""
    if values.dtype.kind in "biuf":
        rows = as_float_array(values)
        words = rows.reshape(len(rows), math.prod(rows.shape[1:])).view(np.int64)
    elif values.shape == (1,):
        words = np.array([[_hash_label(values.item())]], np.int64)
    else:
        labels, codes = factorize(values)
        words = np.array([_hash_label(label) for label in labels], np.int64)[codes, None]
    repetitions = np.empty(0, np.int64) if counts is None else counts.astype(np.int64)
    return int(_sum_hashes(words, repetitions)) % 2**64


def _hash_label(label: Any) -> int:
    if isinstance(label, NUMBER_TYPES) and abs(label) < 1e308:  # type: ignore[operator]
        return int(np.float64(label).view(np.int64))
    return hash_values(str(label))


@jit
def _sum_hashes(words: Array, counts: Array) -> int:
    total = 0
    if words.shape[1] == 1 and not len(counts):  # the usual case, in a loop that vectorises
        column_words = words.reshape(len(words))
        for row in range(len(column_words)):
            total += derive_key(column_words[row], 0)
        return total
    for row in range(len(words)):
        row_hash = 0
        for column in range(words.shape[1]):
            row_hash = derive_key(row_hash ^ words[row, column], column)
        total += row_hash * counts[row] if len(counts) else row_hash
    return total
