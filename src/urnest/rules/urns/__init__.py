"""Pólya urns with kernels and schedules: the rules of the papers [B] and [S] (docs/papers.md).

Rules: `dirichlet`, `urn`, `refining`, `measure_urn`, `metropolis` and `learned_partition`.
Their parameters: `kernels` and `symmetry` (α), `schedules` (q_n) and `acceptance` (f_n).
`Urn` and `Refining` take their state from the type of schedule: `fixed_urn`, `adaptive_urn` or
`latent_urn`.
"""
