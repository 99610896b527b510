"""Text tables."""

import pytest

from urnest.reporting.text import format_table


@pytest.mark.parametrize("cell", ["007", "1e5", "1.10", "1,000", "nan", "True", "1_0", " 1", "---"])
def test_table_does_not_reformat_cells(cell):
    assert format_table([[cell, cell]] * 2) == f"{cell}  {cell}\n{cell}  {cell}"


def test_table_aligns_escaped_control_characters():
    assert format_table([["\x01", "1"], ["a\nb", "22"]]) == "\\x01   1\na\\nb  22"
