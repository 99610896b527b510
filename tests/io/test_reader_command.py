"""File layouts and invalid files, through the command."""

import json

import polars as pl
import pytest
from click.testing import CliRunner
from command_helpers import get_error, get_group_sizes, get_record, run_estimate

from urnest.cli.main import main


@pytest.mark.parametrize(
    "text",
    [
        'item,v\n12" pipe,1.5\nnut,2.5\nbolt,4\n',
        'v,"Revenue\n(USD)"\n1.5,1\n2.5,2\n4,3\n',
        'v, name\n1.5, "Smith, J"\n2.5, Lee\n4, "Wu"\n',
        "v,rating\n1.5,good\n2.5,poor\n4,average\n",
    ],
)
def test_text_in_other_columns_does_not_change_the_result(text):
    assert get_record(text) == get_record("v\n1.5\n2.5\n4\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("k,v\na,1\nb,2\nTotal,3\nSource: ONS\n", "line 4 is a row of totals"),
        ('k,v\na,1\n"b,2\nc,3\n', "never closed"),
        ("v\n" + "".join(f"{k}.5\ntimeout\ntimeout\n" for k in range(20)), "'timeout'"),
    ],
)
def test_ambiguous_file_is_refused(text, message):
    assert message in get_error(text)


@pytest.mark.parametrize(
    ("others", "group_count"),
    [(["EU", "APAC"], 3), (["US", "ZA"], 3), (["AA", "BB"], 2), ("xy", 2)],
)
def test_na_is_a_region_only_among_region_codes(others, group_count):
    text = "k,v\n" + "".join(f"{k},{v}.5\n" for k in ["NA", *others] for v in range(3))
    assert len(get_group_sizes(text, "--by", "k")) == group_count


def test_invalid_yes_no_value_is_named():
    text = "k,v\na,yes\na,\na,no\nb,maybe\nb,no\n"
    result = CliRunner().invoke(main, ["compare", "-", "-c", "v", "--by", "k"], input=text)
    assert "line 5: 'maybe'" in result.stderr


def test_unicode_normal_forms_are_one_label():
    decomposed = get_record("v\ncaf\u00e9\ntea\ncafe\u0301\n")
    assert decomposed == get_record("v\ncaf\u00e9\ntea\ncaf\u00e9\n")
    assert decomposed["groups"][0]["n"] == 3


ROWS = [(f"item {k}", round(40 + k * 1.37, 2)) for k in range(12)]
BODY = "".join(f"{label},{value}\n" for label, value in ROWS)
SUM = round(sum(value for _, value in ROWS), 2)


@pytest.mark.parametrize(
    "footer",
    [
        f"{word},{SUM}\n"
        for word in ["Total sales", "TOTAL (12 rows)", "All", "", "Rolled up", "total"]
    ]
    + [f"Total,{SUM}\nCount,12\nPrinted,2024\n", f"Average,{SUM / 12:.2f}\n"],
)
def test_total_is_detected_by_its_value(footer, tmp_path):
    assert "line 14 is a row of totals" in get_error("k,v\n" + BODY + footer)
    (tmp_path / "t.csv").write_text("k,v\n" + BODY + footer)
    result = CliRunner().invoke(main, ["watch", str(tmp_path / "t.csv"), "-c", "v", "--json"])
    assert [json.loads(line)["value"] for line in result.stdout.splitlines()] == [
        v for _, v in ROWS
    ]


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("word,v\nthe,9\nof,4\nsum,1\n", 3),
        ("rating,v\nGood,9\nPoor,4\nFair,3\nAverage,20\n", 4),
        ("kind,v\na,1\nb,1\nc,1\nd,2\ne,5\n", 5),
        (",v\n0,a\n1,b\n2,v\n3,a\n", 4),
        ('k,v\n"1 Main St,\nSpringfield,\nIL",1.5\nb,2.5\n', 2),
        ('k,v\n"' + "x" * 200_000 + '",1.5\nb,2.5\n', 2),
    ],
    ids=range(6),
)
def test_rows_resembling_totals_or_headers_are_kept(text, size):
    assert get_record(text)["groups"][0]["n"] == size


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('k\tv\n"Best buy\t1\nb\t2\nc\t3\nmonitor 27"\t4\ne\t5\n', "line 2 opens a quote"),
        ("k,v,note\nq,2,x\nr,1,234,,x\n", "line 3 has more cells"),
    ],
)
def test_unbalanced_quote_or_extra_cell_is_named(text, message):
    assert message in get_error(text)


@pytest.mark.parametrize("text", ["1.5\n2.5\n4\n", "$5\n$6\n$7\n", "5 kg\n6.5 kg\n7 kg\n"])
def test_column_without_header_keeps_its_first_value(text):
    assert get_group_sizes(text, column=None) == {None: 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.5\nx\n4\n", "line 2: 'x'"),
        ("2024\n2.5\n4\n", "a name or a value"),
        ("yes\nno\nyes\n", "a name or a value"),
        ("Bird survey 2024\nbird\nwren\nrobin\nwren\n", "'bird' under a title"),
        ("Survey\n\nbird\nwren\nrobin\nwren\n", "'bird' under a title"),
        ("Birds\nSpecies\nwren\nrobin\nwren\n", "'Species' under a title"),
        ("Survey\nbird\n" + "wren\nrobin\n" * 20, "'bird' under a title"),
    ],
)
def test_lone_column_with_uncertain_header_is_refused(text, message):
    assert message in get_error(text, column=None)


def test_lone_column_of_labels_is_read_if_its_header_is_clear():
    assert get_group_sizes("Bird survey\nbird\nwren\ntit\n", column="bird") == {None: 2}
    assert get_group_sizes("Bird seen\nwren\ntit\nwren\n", column=None) == {None: 3}


CLEAN = "group,size\na,1.5\na,2.25\nb,1200.5\nb,7\na,3\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", " , ").replace("size", "SIZE"),
        "Sizes, by group\n\n" + CLEAN.replace("b,7\n", "\n,\nb,7\n"),
        CLEAN.replace("1200.5", '"1,200.5"'),
        "size\n1,5\n2,25\n1200,5\n7\n3\n",
        pl.read_csv(CLEAN.encode()).write_ndjson(),
    ],
)
def test_layout_does_not_change_the_estimates(content):
    assert (
        get_record(content, column="size")["groups"] == get_record(CLEAN, column="size")["groups"]
    )


def test_missing_cells_are_counted():
    assert get_record(CLEAN + "a,NaN\nb,\nb,n/a\n", column="size")["omitted"] == 3
    assert "Left out 1 row" in run_estimate("x\n1\nNaN\n3\n").stdout


def test_yes_no_spellings_equal_zero_and_one():
    assert (
        get_record("size\nYes\nno\nTRUE\n", column="size")["groups"]
        == get_record("size\n1\n0\n1\n", column="size")["groups"]
    )


@pytest.mark.parametrize(
    "content, message",
    [
        (CLEAN + "a,about 4\n", "line 7: 'about 4'"),
        ('g,size\n"two\nlines",1\n\na,2\nb,x\n', "line 6"),
        (CLEAN + "a,4,5\n", "line 7 has more cells"),
        (CLEAN + "a,inf\n", "infinite"),
        (CLEAN + "Total,1214.25\n", "totals"),
        ('g,size\na,"1,234"\nb,5\n', "--decimal"),
        ("g;size\na;1.234\nb;5\n", "--decimal"),
        ("group,length\na,1\n", "'group', 'length'"),
        ("size,Size,size\n1,2,3\n", "2 columns"),
        ("g,size\nä,1\n".encode("cp1252"), "--encoding"),
        ("size\n", "empty"),
        ("", "empty"),
    ],
)
def test_invalid_file_is_refused(content, message):
    assert message in get_error(content, column="size")
