"""Merged ranges and error cells in .xls and .ods files.

Each file in data/ has a title in B2 and a header in B4:C4. B5:B6 and B7:B8 are merged, and C8 is
an error. They were written with xlwt and odfpy.
"""

from pathlib import Path

import pytest
from command_helpers import convert_to_frame

from urnest.errors import InputError
from urnest.io import workbook
from urnest.io.reader import read_table


@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_merged_and_error_cells_are_not_missing(suffix):
    table = read_table(str(Path(__file__).parent / "data" / f"merged.{suffix}"), ["v"])
    assert convert_to_frame(table).rows() == [("a", "x"), ("a", "y"), ("b", "z"), ("b", "#DIV/0!")]
    assert table.line_numbers.tolist() == [5, 6, 7, 8]


def test_empty_cell_is_refused_in_a_format_without_details(monkeypatch):
    monkeypatch.setattr(workbook, "read_sheet_details", lambda content, sheet: None)
    with pytest.raises(InputError, match="column 'k' has empty cells"):
        read_table(str(Path(__file__).parent / "data" / "merged.ods"), ["k"])
