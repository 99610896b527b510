"""One function for each question that users ask, with its `Result`."""
