"""Plots are plain text under the user's Matplotlib settings."""

import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.text import Text

import urnest as ur


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "settings",
    [
        {"axes.formatter.use_mathtext": True},
        {"text.usetex": True},
        {"axes.formatter.use_mathtext": True, "font.family": "STIXGeneral"},
    ],
)
def test_plot_has_no_markup(settings, tmp_path):
    result = ur.estimate(np.random.default_rng(0).normal(size=30) * 1e9, draws=50, rng=0)
    with mpl.rc_context(settings):
        figure = result.plot()
        figure.savefig(io.BytesIO(), format="png")
        texts = [text for text in figure.findobj(Text) if text.get_text()]
        result.report(tmp_path / "report.html")
    assert len(texts) > 5
    assert not any("$" in text.get_text() or text.get_usetex() for text in texts)
