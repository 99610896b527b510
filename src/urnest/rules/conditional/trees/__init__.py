"""The default conditional rules: boosted trees, and an urn of their out-of-fold residuals."""
