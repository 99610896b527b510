"""Rules for censored durations, which are neutral to the right."""
