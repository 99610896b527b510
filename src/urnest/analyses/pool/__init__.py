"""Partial pooling and ranking of many small groups."""

from urnest.analyses.pool.pooling import pool_groups
from urnest.analyses.pool.result import PooledGroups

__all__ = ["PooledGroups", "pool_groups"]
