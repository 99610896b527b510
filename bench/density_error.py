"""Held-out log-density error of `ur.fit`, beside BNPmix's on the same samples."""

import json
from pathlib import Path

import numpy as np
from shapes import SHAPES, SIZES, generate_samples

import urnest as ur

ERROR_OFFSET = 0.002
"""Keeps the ratio of two errors near zero from dominating the geometric mean."""


def compute_error(shape, size):
    return np.mean(
        [
            np.mean(shape.logpdf(test) - ur.fit(train).logpdf(test))
            for train, test in generate_samples(shape, size)
        ]
    )


if __name__ == "__main__":
    peer_errors = json.loads(Path(__file__).with_name("peer_kl.json").read_text())
    ratios = []
    for name, shape in SHAPES.items():
        for size in SIZES:
            urnest_error = compute_error(shape, size)
            peer_error = peer_errors[f"{name}/{size}"]["bnpmix"]
            ratios.append((urnest_error + ERROR_OFFSET) / (peer_error + ERROR_OFFSET))
            print(
                f"{name:10} {size:5}  urnest {urnest_error:.4f}  BNPmix {peer_error:.4f}  "
                f"ratio {ratios[-1]:.2f}"
            )
    print(f"geometric mean of the ratios: {np.exp(np.mean(np.log(ratios))):.3f}")
