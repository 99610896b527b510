"""What `Result` renders from the records, notes and figure of a subclass."""

import datetime
import json
import math

import narwhals as nw
import numpy as np
import pytest
from matplotlib.text import Text

import urnest as ur
from urnest.errors import InputError
from urnest.reporting.figures import create_figure

BACKENDS = ["polars", "pandas", "pyarrow"]


class MinimalResult(ur.Result):
    headline = "Two <rows>."

    @property
    def notes(self):
        return ["A note\x1b[2J."]

    def get_records(self):
        return [
            {"name": "=1+1", "value": np.float64(0.123456789)},
            {"name": "007", "value": math.inf},
        ]

    def draw_figure(self):
        with create_figure(1) as (figure, (axes,)):
            axes.plot([0, 1])
        return figure


def test_text_is_rendered_from_records():
    assert repr(MinimalResult()).splitlines() == [
        "Two <rows>.",
        "",
        "name    value",
        "=1+1  0.12346",
        "007       inf",
        "",
        "A note\\x1b[2J.",
    ]


def test_json_has_null_for_infinity_and_states_units():
    assert json.loads(MinimalResult().with_units({"value": "kg"}).to_json()) == {
        "records": [{"name": "=1+1", "value": 0.123456789}, {"name": "007", "value": None}],
        "notes": ["A note\x1b[2J."],
        "units": {"value": "kg"},
    }


def test_csv_keeps_precision_and_escapes_formulas(tmp_path):
    MinimalResult().to_csv(tmp_path / "result.csv")
    assert (tmp_path / "result.csv").read_bytes() == b"name,value\n'=1+1,0.123456789\n007,inf\n"


def test_report_escapes_markup(tmp_path):
    MinimalResult().report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<h1>Two &lt;rows&gt;.</h1>" in page
    assert "<td>007</td>" in page
    assert "\x1b" not in page


@pytest.mark.parametrize("unit", ["mg/dL", "$^$"])
def test_plot_states_units_as_plain_text(unit, tmp_path):
    figure = MinimalResult().with_units({"dose": unit}).plot(tmp_path / "plot.png")
    assert f"The unit of dose is {unit}." in [text.get_text() for text in figure.findobj(Text)]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("backend", BACKENDS)
def test_comparison_dataframe_matches_json(backend):
    result = ur.compare([1, 2, 4], [2, 3, 7], draws=100, rng=0)
    frame = nw.from_native(result.to_dataframe(backend)).to_polars()
    assert frame.to_dicts() == result.to_dict()["statistics"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ([1, 2], [1, 2]),
        ([1, "a"], ["1", "a"]),
        ([(1, "a"), (2, "b")], ["(1, 'a')", "(2, 'b')"]),
        ([2**70, 2**71], [str(2**70), str(2**71)]),
        ([datetime.date(2020, 1, day) for day in (1, 2)],) * 2,
    ],
)
def test_estimate_dataframe_holds_any_group_names(backend, keys, expected):
    result = ur.estimate([True, False, True, True], by=keys * 2, draws=100, rng=0)
    frame = nw.from_native(result.to_dataframe(backend))
    assert frame.columns == ["group", "n", "statistic", "estimate", "low", "high", "extrapolated"]
    assert frame["group"].to_list() == expected
    assert frame["estimate"].to_list() == pytest.approx([2.5 / 3, 0.5])
    assert len(json.loads(result.to_json())["groups"]) == 2


def test_unknown_backend_is_refused():
    with pytest.raises(InputError, match="backend is 'excel'"):
        MinimalResult().to_dataframe("excel")
