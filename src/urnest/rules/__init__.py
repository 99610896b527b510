"""The built-in rules: one subpackage a family, with its Numba code in `*_jit` modules."""
