"""Allocating patients with a block urn ([S] Example 3.2).

Two drugs each have a low and a high dose, beside a placebo. The urn keeps the doses of a drug in a
fixed ratio, while the proportion of each drug converges to a limit that differs between trials.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import urnest as ur

ARMS = {"A low": 0.1, "A high": 0.3, "B low": 0.2, "B high": 0.2, "placebo": 0.2}
DRUGS = ur.Blocks([["A low", "A high"], ["B low", "B high"], ["placebo"]])
PATIENT_COUNT = 1000

rule = ur.Dirichlet(ARMS, concentration=10, kernel=DRUGS)
allocations = rule.fit().simulate(steps=PATIENT_COUNT, paths=30, rng=0)
patient_counts = np.arange(1, PATIENT_COUNT + 1)
high_dose_counts = (allocations == "A high").cumsum(axis=1)
drug_counts = high_dose_counts + (allocations == "A low").cumsum(axis=1)
drug_proportions = drug_counts / patient_counts
dose_proportions = high_dose_counts / np.maximum(drug_counts, 1)
posterior = rule.fit().posterior(rng=0)
interval = (posterior.pmf("A low") + posterior.pmf("A high")).interval(0.95)

figure = Figure(figsize=(10, 4), layout="constrained")
drug_axes, dose_axes = figure.subplots(1, 2, sharey=True)
drug_axes.plot(patient_counts, drug_proportions.T, color="#1f5fa8", alpha=0.4, lw=0.8)
drug_axes.axhspan(*interval, color="#1f5fa8", alpha=0.1, label="95% of the limits")
drug_axes.set(title="Proportion given drug A: a random limit", xlabel="patients", ylim=(0, 1))
drug_axes.legend()
dose_axes.plot(patient_counts, dose_proportions.T, color="#c8501e", alpha=0.4, lw=0.8)
dose_axes.set(title="High doses within drug A: always 3 in 4", xlabel="patients")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "clinical_trial.png")
print(ur.check(rule, horizon=3))
