"""One plot for each analysis. The functions take arrays and labels, never a result."""
