"""Rules for many groups that share a mixing distribution."""
