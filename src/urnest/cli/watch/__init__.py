"""`urnest watch`."""
