"""`Result`, with its text tables, HTML reports and figures."""
