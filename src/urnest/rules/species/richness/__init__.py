"""Models of the unseen species, fitted to frequencies of frequencies."""
