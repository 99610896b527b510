"""Fixed distributions, adapters to and from SciPy, and random measures."""
