"""A compiled pass over delimited text that leaves Polars no quoting or ragged rows to handle."""

import numpy as np

from urnest.io.summary_rows import LABEL_PREFIXES
from urnest.numerics.jit import Array, jit, jit_inline

FIELD_END = 0x1F
ROW_END = 0x1E
"""The separators in the scanner's output. In the input they count as spaces."""
UNCLOSED_QUOTE = -1
RUNAWAY_QUOTE = -2
"""The field counts of rows that cannot be split."""
_TAB, _LF, _CR, _SPACE, _QUOTE = b'\t\n\r "'
_LOWERCASE_BIT = 0x20

# Indexed by the low five bits of three letters, which ignore case; 0 pads a shorter field.
_IS_LABEL_PREFIX = np.zeros((32, 32, 32), np.bool_)
for _prefix in LABEL_PREFIXES.split():
    _IS_LABEL_PREFIX[tuple(byte & 31 for byte in _prefix.encode().ljust(3)[:3])] = True


@jit_inline
def _get_byte(text: Array, position: int) -> int:
    """An unsigned index spares Numba's test for negative ones."""
    return text[np.uint64(position)]


@jit_inline
def _ends_field(byte: int, delimiter: int) -> bool:
    return (byte == delimiter) | (byte == _LF) | (byte == _CR)


@jit_inline
def _has_label_prefix(text: Array, start: int, end: int) -> bool:
    """Whether a field begins like a summary label, after any punctuation such as "(" or "*"."""
    while start < end - 1 and _get_byte(text, start) < ord("0"):
        start += 1
    first = _get_byte(text, start)
    second = _get_byte(text, start + 1) if end - start > 1 else 0
    third = _get_byte(text, start + 2) if end - start > 2 else 0
    return (first >= ord("A")) & _IS_LABEL_PREFIX[first & 31, second & 31, third & 31]


@jit
def _skip_line(text: Array, position: int) -> int:
    """The position after the next line end."""
    while position < len(text) and text[position] != _LF and text[position] != _CR:
        position += 1
    is_crlf = position + 1 < len(text) and text[position] == _CR and text[position + 1] == _LF
    return min(position + 1 + is_crlf, len(text))


@jit
def _encloses_rows(text: Array, start: int, end: int, delimiter: int, width: int) -> bool:
    """Whether every whole line of a quoted field has `width` fields, one of them numeric."""
    row_count = 0
    start = _skip_line(text, start)
    stop = _skip_line(text, start)
    while stop <= end:
        field_count = 0
        has_number = has_digit = has_letter = False
        for position in range(start, stop):
            byte = text[position]
            if byte == delimiter or position == stop - 1:
                field_count += 1
                has_number |= has_digit and not has_letter
                has_digit = has_letter = False
            else:
                has_digit |= ord("0") <= byte <= ord("9")
                has_letter |= byte >= ord("A")
        if field_count != width or not has_number:
            return False
        row_count += 1
        start = stop
        stop = _skip_line(text, start)
    return row_count > 0


@jit
def scan_rows(
    text: Array,
    position: int,
    line: int,
    delimiter: int,
    max_quoted_breaks: int,
    is_last: bool,
    is_selected: Array,
    has_label: Array,
    output: Array,
    output_target: int,
    line_numbers: Array,
    field_counts: Array,
) -> tuple[int, int, int, int]:
    """Copy the selected fields of non-empty rows to `output`, unquoted, stripped and padded.

    Stops after `len(line_numbers)` rows or `output_target` bytes, or, unless `is_last`, before a
    row whose quote is still open. `field_counts` ignores empty fields beyond `len(is_selected)`.
    `has_label` is set for columns that may label a summary row.

    Returns the next position, its line number, the row count and the output size.
    """
    size = len(text)
    width = len(is_selected)
    row_count = output_size = 0
    while position < size and row_count < len(line_numbers) and output_size < output_target:
        row_start = position
        row_output = output_size
        column = filled_count = break_count = error = 0
        while True:
            while position < size and (
                _get_byte(text, position) == _SPACE
                or _get_byte(text, position) == _TAB != delimiter
            ):
                position += 1
            start = end = position
            is_quoted = position < size and _get_byte(text, position) == _QUOTE
            if is_quoted:
                end += 1
                breaks = 0
                while end < size and breaks <= max_quoted_breaks:
                    following = _get_byte(text, end + 1) if end + 1 < size else 0
                    if _get_byte(text, end) == _QUOTE and following != _QUOTE:
                        break
                    breaks += _get_byte(text, end) == _LF or (
                        _get_byte(text, end) == _CR and following != _LF
                    )
                    end += 1 + (_get_byte(text, end) == _QUOTE)
                position = end + 1
                while position < size and _get_byte(text, position) == _SPACE:
                    position += 1
                byte = _get_byte(text, position) if position < size else _LF
                is_quoted = _ends_field(byte, delimiter)
                if end >= size or breaks > max_quoted_breaks:
                    if not is_last and breaks <= max_quoted_breaks:
                        return row_start, line, row_count, row_output
                    error = UNCLOSED_QUOTE
                elif breaks and (
                    not is_quoted or _encloses_rows(text, start, end, delimiter, width)
                ):
                    error = RUNAWAY_QUOTE
                if error:
                    position = start
                    break
                break_count += breaks
                start += is_quoted
            if not is_quoted:  # any quote in this field is literal, like an inch mark
                position = start
                while position < size:
                    byte = _get_byte(text, position)
                    if _ends_field(byte, delimiter):
                        break
                    position += 1
                end = position
            while start < end and _get_byte(text, end - 1) <= _SPACE:
                end -= 1
            while start < end and _get_byte(text, start) <= _SPACE:
                start += 1
            if start < end:
                filled_count = column + 1
            if column < width:
                # Most numbers are ruled out by their first byte.
                if start < end and not ord("-") <= _get_byte(text, start) <= ord("9"):
                    has_label[column] |= _has_label_prefix(text, start, end)
                if end - start > 5 and _get_byte(text, end - 1) | _LOWERCASE_BIT == ord("l"):
                    # As in "North total".
                    has_label[column] |= _get_byte(text, end - 3) | _LOWERCASE_BIT == ord("t")
                if is_selected[column]:
                    while start < end:
                        byte = _get_byte(text, start)
                        start += 1
                        if byte <= _QUOTE:
                            start += is_quoted and byte == _QUOTE
                            start += byte == _CR and _get_byte(text, start) == _LF
                            byte = _LF if byte == _CR else byte
                            byte = _SPACE if ROW_END <= byte <= FIELD_END else byte
                        output[np.uint64(output_size)] = byte
                        output_size += 1
                    output[np.uint64(output_size)] = FIELD_END
                    output_size += 1
            column += 1
            if position >= size or _get_byte(text, position) != delimiter:
                break
            position += 1
        if position < size and _get_byte(text, position) == _LF:
            position += 1
        else:
            position = _skip_line(text, position)
        if filled_count or error:
            for absent in range(column, width):
                output[np.uint64(output_size)] = FIELD_END
                output_size += is_selected[absent]
            output[output_size - 1] = ROW_END
            has_label[0] |= _get_byte(text, row_start) == delimiter
            line_numbers[row_count] = line
            field_counts[row_count] = error or max(filled_count, min(column, width))
            row_count += 1
        else:
            output_size = row_output
        line += 1 + break_count
    return position, line, row_count, output_size
