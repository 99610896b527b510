"""A complete small family of rules. Copy this directory into `src/urnest/rules/` to start one."""
