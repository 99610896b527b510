"""The error cells and merged ranges of a sheet, which fastexcel reads as empty cells."""

import io
import re
import struct
import zipfile
import zlib
from functools import reduce
from typing import NamedTuple
from xml.etree import ElementTree

lazy import xlrd

from urnest.io.table import translate_errors

_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_ERROR_CELL = re.compile(
    rb'<c r="([A-Z]+)(\d+)"[^>]* t="e"[^>]*>(?:<f[^<]*(?:</f>)?)?\s*<v>([^<]*)'
)
# Libraries such as openpyxl save a formula without its result.
_UNCALCULATED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"(?: s="\d+")?><f>[^<]*</f><v(?: ?/>|></v>)')
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_MAX_ODS_REPEATS = 1 << 20  # the rows of a sheet
_FORMAT_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, struct.error, ElementTree.ParseError, EOFError),
    *(LookupError, RuntimeError, ValueError, StopIteration, AssertionError),
)


class SheetDetails(NamedTuple):
    """Row and column indices start at 0."""

    errors: list[tuple[int, int, str]]
    """The column, row and text of each error cell."""
    merged_ranges: list[tuple[int, int, int]]
    """The first column, first row and exclusive last row of each range."""


def _parse_column_letters(letters: bytes) -> int:
    return reduce(lambda index, letter: 26 * index + letter - ord("A") + 1, letters, 0) - 1


def _read_xlsx(archive: zipfile.ZipFile, sheet: str) -> SheetDetails:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(element.attrib for element in sheets if element.get("name") == sheet)
    relation_id = next(value for key, value in attributes.items() if key.endswith("}id"))
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(item.attrib["Target"] for item in relations if item.get("Id") == relation_id)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    errors = [
        (_parse_column_letters(letters), int(row) - 1, text.decode(errors="replace"))
        for letters, row, text in _ERROR_CELL.findall(xml)
    ]
    errors += [
        (_parse_column_letters(letters), int(row) - 1, "#UNCALCULATED!")
        for letters, row in _UNCALCULATED_CELL.findall(xml)
    ]
    merged_ranges = [
        (_parse_column_letters(letters), int(top) - 1, int(bottom))
        for letters, top, bottom in _MERGED_RANGE.findall(xml)
    ]
    return SheetDetails(errors, merged_ranges)


def _read_ods(archive: zipfile.ZipFile, sheet: str) -> SheetDetails:
    def get_count(element: ElementTree.Element, name: str) -> int:
        return min(int(element.get(f"{_ODS_TABLE}number-{name}", 1)), _MAX_ODS_REPEATS)

    tables = ElementTree.fromstring(archive.read("content.xml")).iter(f"{_ODS_TABLE}table")
    table = next(table for table in tables if table.get(f"{_ODS_TABLE}name") == sheet)
    details = SheetDetails([], [])
    row = 0
    for cells in table.iter(f"{_ODS_TABLE}table-row"):
        rows = range(row, row + get_count(cells, "rows-repeated"))
        column = 0
        for cell in cells:
            columns = range(column, column + get_count(cell, "columns-repeated"))
            if cell.get(_ODS_TYPE) == "error":
                text = "".join(cell.itertext())
                details.errors.extend((j, i, text) for j in columns for i in rows)
            if (height := get_count(cell, "rows-spanned")) > 1:
                details.merged_ranges.append((column, row, row + height))
            column = columns.stop
        row = rows.stop
    return details


def _read_xls(content: bytes, name: str) -> SheetDetails:
    with translate_errors("a workbook", xlrd.XLRDError, xlrd.compdoc.CompDocError):
        book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, on_demand=True, logfile=io.StringIO()
        )
        sheet = book.sheet_by_name(name)
    errors = [
        (column, row, xlrd.error_text_from_code[sheet.cell_value(row, column)])
        for row in range(sheet.nrows)
        for column, cell_type in enumerate(sheet.row_types(row))
        if cell_type == xlrd.XL_CELL_ERROR
    ]
    return SheetDetails(errors, [(left, top, stop) for top, stop, left, _ in sheet.merged_cells])


@translate_errors("a workbook", *_FORMAT_ERRORS)
def read_sheet_details(content: bytes, sheet: str) -> SheetDetails | None:
    """The details of a sheet of an .xlsx, .ods or .xls file; None for another format."""
    if not content.startswith(b"PK"):
        return _read_xls(content, sheet)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return _read_xlsx(archive, sheet)
        return _read_ods(archive, sheet) if "content.xml" in archive.namelist() else None
