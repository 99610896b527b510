"""Unseen species: coverage, future discoveries and diversity, of one sample or of several sites."""

from urnest.analyses.species.analysis import species
from urnest.analyses.species.result import Species
from urnest.analyses.species.sites import SiteComparison

__all__ = ["SiteComparison", "Species", "species"]
