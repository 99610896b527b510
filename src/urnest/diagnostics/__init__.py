"""`check` and `check_contract`: the properties of a rule, and its conformance to the core."""
