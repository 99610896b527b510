"""Counter-based random numbers: each depends only on a key and a counter.

Any part of any draw can therefore be regenerated on demand, in any order and on any thread.
"""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

from urnest.numerics.jit import Array, evaluate_polynomial, jit, jit_inline, jit_reassociate
from urnest.numerics.search import search_sorted
from urnest.numerics.special import exp, log, log_float32
from urnest.numerics.threads import run_parallel

Seed = int | np.random.Generator | np.random.SeedSequence | np.random.BitGenerator | None

_SINE_COEFFICIENTS = tuple(
    np.float32((-1) ** k / math.factorial(2 * k + 1)) for k in range(5, -1, -1)
)


@jit_inline
def derive_key(key: int, counter: int) -> int:
    """64 random bits for a counter under a key (the SplitMix64 generator)."""
    bits = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@jit_inline
def sample_uniform(key: int, counter: int) -> float:
    """A uniform number strictly between 0 and 1."""
    bits = (derive_key(key, counter) & 0xFFFFFFFFFFFFF) | 0x3FF0000000000000
    return np.int64(bits).view(np.float64) - (1 - 2.0**-53)


@jit_inline
def _xor_shift(bits: np.uint32, shift: int) -> Any:
    return np.bitwise_xor(bits, np.right_shift(bits, np.uint32(shift)))


@jit_inline
def sample_exponential(key: int, counter: int) -> float:
    """An Exp(1) number from 32-bit arithmetic, which fills twice the vector lanes."""
    word = np.uint32  # Numba's operators would widen to 64 bits, and NumPy's functions do not
    bits = np.add(np.multiply(word(counter), word(0x9E3779B9)), word(key))
    bits = np.add(np.multiply(_xor_shift(bits, 16), word(0x21F0AAAD)), word(key >> 32))
    bits = _xor_shift(np.multiply(_xor_shift(bits, 15), word(0x735A2D97)), 15)
    odd_bits = np.int32(np.bitwise_or(np.right_shift(bits, word(1)), word(1)))
    return np.float32(1e-10) - log_float32(np.float32(odd_bits) * np.float32(2.0**-31))  # type: ignore[return-value]


@jit_inline
def _sample_normal(key: int) -> float:
    """Box and Muller's method, in single precision. It uses counters 0 and 1."""
    angle = np.float32(math.pi * (sample_uniform(key, 1) - 0.5))
    sine = angle * evaluate_polynomial(_SINE_COEFFICIENTS, angle * angle)
    return np.float64(np.sqrt(np.float32(2) * sample_exponential(key, 0)) * sine)


@jit_inline
def _try_log_gamma(key: int, shape: float) -> float:
    """One attempt of Marsaglia and Tsang's method, in logs; +inf where it is rejected."""
    shifted_shape = (shape + 1 if shape < 1 else shape) - 1 / 3
    z_score = _sample_normal(key)
    root = 1 + z_score / math.sqrt(9 * shifted_shape)
    log_cube = 3 * log(max(root, 1e-300))
    bound = 0.5 * z_score * z_score + shifted_shape * (1 - root * root * root + log_cube)
    log_ratio = -sample_exponential(key, 2) - min(bound, 0.0)
    # Given acceptance, `log_ratio` is again the log of a uniform number.
    log_shrinkage = log_ratio / max(shape, 1e-300) if shape < 1 else 0.0
    log_gamma = log(shifted_shape) + log_cube + log_shrinkage if shape > 0 else -1e305
    return log_gamma if log_ratio < 0 else math.inf


@jit_reassociate
def sum_values(values: Array) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@jit
def fill_normals(key: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = _sample_normal(derive_key(key, i))


@jit
def fill_log_gammas(key: int, shapes: Array, out: Array) -> float:
    """Fill `out` with the logs of Gamma variates, and return their maximum."""
    for i in range(len(shapes)):
        out[i] = _try_log_gamma(derive_key(key, i), shapes[i])
    maximum = -math.inf
    for i in range(len(shapes)):
        retry_key = derive_key(key, i)
        while out[i] == math.inf:
            retry_key = derive_key(retry_key, 3)
            out[i] = _try_log_gamma(retry_key, shapes[i])
        maximum = max(maximum, out[i])
    return maximum


@jit
def fill_dirichlet(key: int, shapes: Array, out: Array) -> None:
    """Dirichlet weights. Gammas are drawn in logs, so that tiny shapes do not underflow."""
    max_log_gamma = fill_log_gammas(key, shapes, out)
    for i in range(len(shapes)):
        out[i] = exp(out[i] - max_log_gamma)
    scale = 1 / sum_values(out)
    for i in range(len(shapes)):
        out[i] *= scale


@jit
def _fill_dirichlet_rows(key: int, shapes: Array, out: Array, start: int, stop: int) -> None:
    for draw in range(start, stop):
        fill_dirichlet(derive_key(key, draw), shapes[draw % len(shapes)], out[draw])


def hash_values(*parts: object) -> int:
    """A 63-bit hash of printable values that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


@dataclass(frozen=True)
class RandomKey:
    """A key from which independent keys and random numbers are derived."""

    value: int
    shared_cache: Callable[..., Any] | None = field(default=None, compare=False)
    """From `create_shared_cache`, for keys whose draws need not be mutually independent."""

    @classmethod
    def from_seed(cls, rng: Seed | RandomKey, fingerprint: int = 0) -> RandomKey:
        """The key for a seed and a data set. Different data give an independent key."""
        if isinstance(rng, RandomKey):
            return rng
        return cls(hash_values(int(np.random.default_rng(rng).integers(2**63)), fingerprint))

    def create_shared_cache(self, max_size: int) -> Callable[..., Any]:
        """An LRU cache of `factory(self, *arguments)`, called with `(factory, *arguments)`."""
        return lru_cache(max_size)(lambda factory, *arguments: factory(self, *arguments))

    def get_or_create[Value](self, factory: Callable[..., Value], *arguments: float) -> Value:
        """`factory(key, *arguments)`, evaluated once for all keys with the same `shared_cache`."""
        if self.shared_cache is None:
            return factory(self, *arguments)
        return self.shared_cache(factory, *arguments)

    def derive(self, name: str | int) -> RandomKey:
        """An independent key for each `name`."""
        return RandomKey(hash_values(self.value, name))

    def create_generator(self) -> np.random.Generator:
        return np.random.default_rng(self.value)

    def iterate_generators(self, start: int) -> Iterator[np.random.Generator]:
        """An independent generator for each index from `start`, valid until the next is taken."""
        bit_generator = np.random.Philox(key=self.value)
        generator = np.random.Generator(bit_generator)
        state = bit_generator.state
        for index in itertools.count(start):
            state["state"]["counter"][-1] = index  # far cheaper than seeding a new generator
            bit_generator.state = state
            yield generator

    def sample_normals(self, *shape: int) -> Array:
        """Standard normal variates in single precision, several times faster than NumPy's."""
        out = np.empty(shape)
        fill_normals(self.value, out.reshape(-1))
        return out

    def sample_dirichlet(self, shapes: Array, draw_count: int) -> Array:
        """Dirichlet weights of shape (draw_count, k). `shapes` has 1 or `draw_count` rows."""
        rows = np.array(shapes, np.float64, order="C", ndmin=2)
        out = np.empty((draw_count, rows.shape[1]))
        run_parallel(
            partial(_fill_dirichlet_rows, self.value, rows, out), draw_count, 10 * rows.shape[1]
        )
        return out


def sample_categorical(weights: Array, size: int, generator: np.random.Generator) -> Array:
    """Indices drawn in proportion to weights."""
    cumulative = np.cumsum(weights)
    return search_sorted(cumulative / cumulative[-1], generator.random(size), inclusive=True)
