"""Draws that are too large to store, so each block is sampled again when it is needed."""

from collections.abc import Callable

import numpy as np

from urnest.distributions.measures.base import ColumnFunction, RandomMeasures
from urnest.numerics.jit import Array
from urnest.numerics.progress import track_progress
from urnest.numerics.random import RandomKey


class RegeneratedMeasures(RandomMeasures):
    """Blocks of discrete draws, from a deterministic `sample_block(draw_count, random_key)`.

    Only the most recent block is cached, so memory does not grow with `draw_count`.
    """

    def __init__(
        self,
        sample_block: Callable[[int, RandomKey], RandomMeasures],
        draw_count: int,
        block_size: int,
        random_key: RandomKey,
    ) -> None:
        self.draw_count = draw_count
        self._sample_block = sample_block
        self._block_size = block_size
        self._random_key = random_key
        self._cache: dict[int, RandomMeasures] = {}
        self._get_block(0)  # a rule that cannot simulate raises here, not in the first statistic

    def _get_block(self, start: int) -> RandomMeasures:
        if (block := self._cache.get(start)) is None:
            self._cache = {}
            draw_count = min(self._block_size, self.draw_count - start)
            block = self._sample_block(draw_count, self._random_key.derive(f"block {start}"))
            self._cache = {start: block}
        return block

    def _map_blocks(self, evaluate: Callable[[RandomMeasures], Array]) -> Array:
        starts = track_progress(range(0, self.draw_count, self._block_size), "simulating")
        return np.concatenate([evaluate(self._get_block(start)) for start in starts])

    def expect(self, function: ColumnFunction) -> Array:
        return self._map_blocks(lambda block: block.expect(function))

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        offset = draw % self._block_size
        return self._get_block(draw - offset).get_atoms(offset)

    def ccdf(self, points: Array) -> Array:
        return self._map_blocks(lambda block: block.ccdf(points))

    def pmf(self, points: Array) -> Array:
        return self._map_blocks(lambda block: block.pmf(points))
