"""The power of `compare` at the size that `plan_sample_size` gives, on real populations."""

import numpy as np
from populations import DEVELOPMENT, VALIDATION, load_population

import urnest as ur

REPETITION_COUNT = 1000
CASES = [
    ("weekly_wage", "mean", 0.1),
    ("weekly_wage", "median", 0.1),
    ("family_income", "mean", 0.1),
]


def main():
    rng = np.random.default_rng(0)
    for name, statistic, relative_effect in CASES:
        population = load_population(*(DEVELOPMENT | VALIDATION)[name])
        plan = ur.plan_sample_size(population, relative_effect, statistic=statistic, rng=0)
        detection_count = 0
        for _ in range(REPETITION_COUNT):
            control, treatment = rng.choice(population, (2, plan.group_size))
            result = ur.compare(
                control, treatment + plan.effect, statistic=statistic, draws=1000, rng=rng
            )
            detection_count += result.difference.interval()[0] > 0
        power = detection_count / REPETITION_COUNT
        print(f"{name}, {statistic}: {plan.group_size:,} per group, power {power:.0%}")


if __name__ == "__main__":
    main()
