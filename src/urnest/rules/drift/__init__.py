"""Rules for streams whose distribution changes over time."""
