import json
from itertools import pairwise

import numpy as np
import pytest
from command_helpers import convert_to_frame

from urnest.errors import InputError
from urnest.io.reader import parse_table
from urnest.io.records import RecordParser

NESTED = b'{"v": ' + b"[" * 200_000 + b"\n"


def parse_blocks(content, names, boundaries, state=None):
    """Parse `content` cut before the lines at `boundaries`, resuming from the state each time."""
    lines = content.splitlines(keepends=True)
    rows = []
    invalid_lines = []
    for start, stop in pairwise([0, *boundaries, None]):
        parser = RecordParser(names, None, state)
        table, problems = parser.parse(b"".join(lines[start:stop]), start + 1, stop is None)
        state = json.loads(json.dumps(parser.get_state()))
        invalid_lines += [line for line, _ in problems]
        if table is not None:
            rows += zip(table.line_numbers.tolist(), convert_to_frame(table)[:, -1], strict=True)
    return rows, sorted(invalid_lines)


@pytest.mark.parametrize(
    ("content", "names", "rows", "invalid_lines"),
    [
        (b"1.5\n\n2\n", [], [(1, "1.5"), (3, "2")], []),
        (b"v\r1,5\r2,25", [], [(2, "1,5"), (3, "2,25")], []),
        (b"\xef\xbb\xbfv\n\nk,v\na,1\n", ["v"], [(4, "1")], []),
        (
            b'A title\nk;v\na;1,5\n"two\r\nlines";2\nb;2;3\n\xff;1\nshort\n5" nail;4\n',
            ["V"],
            [(3, "1,5"), (4, "2"), (9, "4")],
            [6, 7, 8],
        ),
        (b'k,v\n"open,1\n' + b"a,2\n" * 30, ["v"], [(n, "2") for n in range(3, 33)], [2]),
        (b'k,v\n"open,1\na,2\n', ["v"], [(3, "2")], [2]),
        (
            b'{"V": 1}\n{"v": "\\ud83d"}\n' + NESTED + b'[1]\n{"w": 1}\n{"v": [1]}\n{"v": 2}\n',
            ["v"],
            [(1, 1), (7, 2)],
            [2, 3, 4, 5, 6],
        ),
        (b'{"v": 1.5}\n{"v": NaN}\n', [], [(1, 1.5), (2, None)], []),
        (b'5}\n{"v": 1}\n{"v": 2}\n', ["v"], [(2, 1), (3, 2)], [1]),
    ],
    ids=range(9),
)
def test_result_does_not_depend_on_the_blocks(content, names, rows, invalid_lines):
    line_count = len(content.splitlines())
    random_cuts = np.sort(np.random.default_rng(0).integers(line_count, size=(4, 2))).tolist()
    for boundaries in [[], range(1, line_count + 1), *random_cuts]:
        assert parse_blocks(content, names, boundaries) == (rows, invalid_lines)


def test_stream_and_file_give_the_same_rows():
    content = b'Title\n\nk,v\n"a, ""b""", 1\n12" pipe,"2\n3"\n'
    table, _ = RecordParser(["v"], None).parse(content, 1, True)
    assert convert_to_frame(table).equals(convert_to_frame(parse_table(content, ["v"])))


@pytest.mark.parametrize(
    ("names", "delimiter", "content", "expected"),
    [
        (["k", "v"], ";", b"a;1,5\n", "1,5"),
        (["v"], "\x1f", b"1,5\n", "1,5"),
        (["v"], None, b'{"v": 1.5}\n', 1.5),
    ],
)
def test_released_state_resumes(names, delimiter, content, expected):
    state = {"names": names, "delimiter": delimiter, "offset": 10}
    assert parse_blocks(content, ["v"], [], state) == ([(1, expected)], [])


def test_final_total_and_its_notes_are_reported():
    content = b"k,v\na,1\nb,2\nc,4\nTotal,7\nPrinted,2024\n"
    assert parse_blocks(content, ["v"], [])[1] == [5, 6]
    assert parse_blocks(content, ["k", "v"], [])[1] == []
    assert len(RecordParser(["v"], None, summary_rows="keep").parse(content, 1, True)[0]) == 5


def test_empty_stream_is_refused():
    with pytest.raises(InputError, match="empty"):
        RecordParser(["v"], None).parse(b"\n", 1, True)


@pytest.mark.parametrize("block", [b"\x1f\x8b\x08\n", b'[{"v": 1}]\n'])
def test_format_that_cannot_be_streamed_is_named(block):
    with pytest.raises(InputError, match="by its path"):
        RecordParser(["v"], None).parse(block, 1, True)
