"""False alarms of `DriftingLabels` on steady streams, as multiples of the stated rate."""

import numpy as np

import urnest as ur

EVENT_COUNT = 200_000
RATES = (0.05, 0.01, 0.001)
rng = np.random.default_rng(0)


def sample_zipf(label_count, new_fraction):
    masses = 1 / np.arange(1, label_count + 1)
    labels = rng.choice(label_count, EVENT_COUNT, p=masses / masses.sum())
    is_new = rng.random(EVENT_COUNT) < new_fraction
    return np.where(is_new, label_count + np.arange(EVENT_COUNT), labels)


def main():
    streams = {
        f"Zipf {label_count}, {new_fraction:.1%} new": sample_zipf(label_count, new_fraction)
        for label_count in (10, 1000, 100_000)
        for new_fraction in (0, 0.005, 0.05)
    }
    streams |= {f"uniform {n}": rng.integers(0, n, EVENT_COUNT) for n in (10, 1000, 10_000)}
    streams |= {f"yes {p}": rng.random(EVENT_COUNT) < p for p in (0.0005, 0.008, 0.015)}
    print(f"Rates {RATES}; half-lives 20, 500 and auto; the first 20,000 events, then all")
    for name, labels in streams.items():
        cells = []
        for half_life in (20, 500, "auto"):
            tails = ur.DriftingLabels(half_life).fit().monitor(labels)[0]
            for part in (tails[20:20_000], tails[20:]):
                cells.append(" ".join(f"{np.mean(part < rate) / rate:.2f}" for rate in RATES))
        print(f"{name:22}", " | ".join(cells))


if __name__ == "__main__":
    main()
