"""Reading tables and streams, parsing their cells, and writing CSV."""
