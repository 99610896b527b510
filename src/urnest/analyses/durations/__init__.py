"""What `estimate` and `compare` share for censored durations."""
