"""Parse mutations of small files and show each internal exception. Usage: fuzz_reader.py [seconds]

Also checks that a stream's rows do not depend on how its lines are grouped into blocks.
Set NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR to detect out-of-bounds access in the scanner.
"""

import datetime
import gzip
import io
import random
import sys
import time
import traceback
import zipfile
from contextlib import suppress

import polars as pl

from urnest.errors import InputError
from urnest.io.reader import is_line_oriented, parse_table
from urnest.io.records import RecordParser

FRAME = pl.DataFrame(
    {
        "k": ["a, b", 'c "d"', "é\nf", None, "Mean", "Total"],
        "v": [1.5, 2.0, None, 1200.25, 401.25, 1203.75],
        "t": [datetime.date(2024, 3, 1)] * 6,
    }
)
TOKENS = [
    *(bytes([byte]) for byte in b'",;\t|\n\r \0\x1e\x1f\xff{}[]-9A'),
    *b'"" \r\n \xef\xbb\xbf NaN 1e999 \\ud83d Total SD N null 99999999999999999999999'.split(b" "),
]


def build_seeds():
    seeds = [b"v\n1,5\n2\n", b"1.5\n2\n", FRAME.write_csv(separator=";").encode()]
    for writer in ("write_csv", "write_ndjson", "write_json", "write_parquet", "write_excel"):
        buffer = io.BytesIO()
        getattr(FRAME, writer)(buffer)
        seeds.append(buffer.getvalue())
    return [*seeds, gzip.compress(seeds[3])]


def mutate_bytes(content, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(content))
        stop = start + rng.choice([0, 0, 1, 1, 1, 5, 40])
        insertion = rng.choice([rng.choice(TOKENS), rng.randbytes(1), b"", content[start:stop] * 2])
        content = content[:start] + insertion + content[stop:]
    return content


def mutate_file(content, rng):
    """Most mutations of a workbook go into a member, which its checksum would otherwise guard."""
    if not content.startswith(b"PK") or rng.random() < 0.2:
        return mutate_bytes(content, rng)
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(buffer, "w") as target:
        chosen = rng.choice([name for name in source.namelist() if name.startswith("xl/")])
        for name in source.namelist():
            member = source.read(name)
            target.writestr(name, mutate_bytes(member, rng) if name == chosen else member)
    return buffer.getvalue()


def check_column_lengths(table):
    columns = table.get_columns(range(len(table.names)))
    assert all(len(column) == len(table) for column in columns)


def parse_stream(blocks, names):
    parser = RecordParser(names, None, summary_rows="keep")
    first_line = 1
    lines = []
    for index, block in enumerate(blocks, 1):
        table, problems = parser.parse(block, first_line, index == len(blocks))
        first_line += len(block.splitlines())
        lines += [(line, False) for line, _ in problems]
        if table is not None:
            check_column_lengths(table)
            lines += [(line, True) for line in table.line_numbers.tolist()]
    return sorted(lines)


def check_file(content, names):
    with suppress(InputError):
        table = parse_table(content, names, summary_rows="drop")
        check_column_lengths(table)
    if content and is_line_oriented(content, None):
        with suppress(InputError):
            whole = parse_stream([content], names)
            assert whole == parse_stream(content.splitlines(keepends=True), names)


if __name__ == "__main__":
    deadline = time.monotonic() + (float(sys.argv[1]) if len(sys.argv) > 1 else 60)
    seeds = build_seeds()
    failures = set()
    case_count = 0
    while time.monotonic() < deadline:
        rng = random.Random(case_count)
        content = mutate_file(rng.choice(seeds), rng)
        names = rng.choice([[], ["v"], ["k", "v"]])
        try:
            check_file(content, names)
        except Exception as error:
            if (location := traceback.format_tb(error.__traceback__)[-1]) not in failures:
                failures.add(location)
                print(f"case {case_count}: {names} {content[:300]!r}\n{traceback.format_exc(-4)}")
        case_count += 1
    print(f"{case_count} cases, {len(failures)} distinct failures")
    sys.exit(bool(failures))
