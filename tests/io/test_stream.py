import io

import pytest

from urnest.io.stream import MAX_LINE_BYTES, FileTruncatedError, LineReader


class ChunkedPipe(io.BytesIO):
    def __init__(self, data, chunk_size):
        super().__init__(data)
        self.chunk_size = chunk_size

    def read1(self, size):
        return super().read1(min(size, self.chunk_size))


def number_lines(blocks):
    return [
        line
        for block in blocks
        if block is not None
        for line in enumerate(block.data.splitlines(), block.first_line)
    ]


@pytest.mark.parametrize("chunk_size", [1, 2, 3, 100])
def test_lines_do_not_depend_on_chunk_size(chunk_size):
    data = b"a\r\nbb\n\nc\rd\r\n\r\nlast"
    blocks = LineReader(ChunkedPipe(data, chunk_size)).read_pipe()
    assert number_lines(blocks) == list(enumerate(data.splitlines(), 1))


@pytest.mark.parametrize("method", [LineReader.read_file, LineReader.read_pipe])
def test_overlong_line_is_reported_once(method):
    data = b"a\n" + b"x" * 3 * MAX_LINE_BYTES + b"\nb\n"
    blocks = list(filter(None, method(LineReader(ChunkedPipe(data, 65_536)))))
    assert number_lines(blocks) == [(1, b"a"), (3, b"b")]
    assert [block.problem[0] for block in blocks if block.problem] == [2]


def test_unterminated_line_waits_for_its_end():
    reader = LineReader(file := io.BytesIO(b"a\n1"))
    assert reader.read_block(is_complete=False).data == b"a\n"
    assert reader.read_block(is_complete=False) is None
    file.seek(0, io.SEEK_END)
    file.write(b"2\n")
    assert reader.read_block(is_complete=False).data == b"12\n"


@pytest.mark.parametrize(
    ("first", "rest", "has_grown"),
    [(b"a\n1", b"\nb\n", False), (b"a\n1", b"2\nb\n", True), (b"a\r\n1\r", b"\nb\r\n", False)],
)
def test_resumes_inside_a_line(first, rest, has_grown):
    (block,) = LineReader(io.BytesIO(first)).read_file()
    reader = LineReader(io.BytesIO(first + rest))
    assert reader.resume(block.position)
    (block,) = reader.read_file()
    assert number_lines([block]) == [(3, b"b")]
    assert (block.problem is not None) == has_grown


@pytest.mark.parametrize(
    "replacement", [b"", b"2\n" * 9000, b"2\n" + b"1\n" * 9000], ids=["empty", "regrown", "head"]
)
def test_truncation_is_detected(replacement):
    reader = LineReader(file := io.BytesIO(b"1\n" * 5000))
    position = reader.read_block(is_complete=False).position
    file.truncate(file.seek(0))
    file.write(replacement)
    with pytest.raises(FileTruncatedError):
        reader.read_block(is_complete=False)
    assert not LineReader(file).resume(position)
