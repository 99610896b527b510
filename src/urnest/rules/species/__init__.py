"""Species sampling: the Pitman–Yor urn and models of unseen species."""
