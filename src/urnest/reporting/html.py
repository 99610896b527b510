"""The self-contained HTML page of a report."""

import base64
import io
from importlib.metadata import version

from matplotlib.figure import Figure

from urnest.reporting.figures import save_figure
from urnest.reporting.text import escape_html

_PAGE_TEMPLATE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{headline}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 58rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }}
body:has(th:nth-child(7)) {{ max-width: 68rem }}
h1 {{ font-size: 1.35rem; line-height: 1.35 }}
h2 {{ font-size: 1.05rem; margin: 1.8rem 0 0 }}
h2 + p, footer {{ color: #666; font-size: 0.9rem; margin: 0 0 0.5rem }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; display: block;
  overflow-x: auto }}
th, td {{ padding: 0.25rem 0.7rem; text-align: right; border-bottom: 1px solid #ddd }}
th + th, td + td {{ white-space: nowrap }}
th:first-child, td:first-child {{ text-align: left; padding-left: 0; overflow-wrap: break-word }}
/* A row with only its first cell is a heading, and one without it continues the row above. */
tr:has(td + td):not(:has(td + td:not(:empty))) td {{ font-weight: 600; padding-top: 0.9rem }}
tr:has(+ tr > td:first-child:empty) td {{ border-bottom: none; padding-bottom: 0 }}
tr:has(> td:first-child:empty) td {{ color: #666; font-size: 0.9rem; padding-top: 0 }}
img {{ max-width: 100%; margin: 1.5rem 0 }}
</style></head><body>
<h1>{headline}</h1>
{body}
<img alt="A plot of the result" src="data:image/png;base64,{plot}">
<footer>Made by urnest {version}{seed}.</footer>
</body></html>
"""


def format_page(headline: str, body: str, figure: Figure, seed: int | None) -> str:
    """Return a page with `figure` embedded. `headline` is plain text, and `body` is HTML."""
    image = io.BytesIO()
    save_figure(figure, image, "png")
    return _PAGE_TEMPLATE.format(
        headline=escape_html(headline),
        body=body,
        plot=base64.b64encode(image.getvalue()).decode(),
        version=version("urnest"),
        seed="" if seed is None else f" with seed {seed}",
    )
