"""Rendering of a report as one self-contained HTML page."""

import unicodedata
from pathlib import Path

import jinja2

from . import charts
from .content import Report
from .export import UNCLASSIFIED_NAME, report_to_dict

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_UNCLASSIFIED_COLOR = "#9e9e9e"
_UNDEFINED_TEXT = "\N{EN DASH}"


def render_html(report: Report) -> str:
    """Return `report` as an HTML page that references no other file."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(str(_TEMPLATE_DIRECTORY)),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=_format_percent,
        number=_format_number,
        shorten=_shorten_text,
        text_width=_estimate_text_width,
    )
    data = report_to_dict(report)
    unclassified = {"name": UNCLASSIFIED_NAME, "color": _UNCLASSIFIED_COLOR, **data["unclassified"]}
    legend = [*data["classes"], unclassified]
    colors = [entry["color"] for entry in legend]
    matrix = data["confusion_matrix"]
    curve = report.learning_curve
    return environment.get_template("page.html").render(
        data,
        legend=legend,
        represents_map=report.assessment and report.assessment.represents_map,
        map_image=report.map and charts.encode_map_png(report.map.overview, colors),
        map_shape=report.map and report.map.overview.shape,
        matrix=matrix and charts.build_matrix_chart(matrix["cells"]),
        spectra_chart=report.spectra and charts.build_spectra_chart(report.spectra),
        importance_chart=report.importance and charts.build_importance_chart(report.importance),
        learning_charts=curve and charts.build_learning_charts(curve),
        plot_size=charts.PLOT_SIZE,
    )


def _format_percent(fraction: float | None, suffix: str = "\N{NO-BREAK SPACE}%") -> str:
    if fraction is None:
        return _UNDEFINED_TEXT
    # Rounding must not turn a small class into 0 %, or a few errors into 100 %.
    if 0 < fraction < 0.0005:
        return f"<0.1{suffix}"
    if 0.9995 <= fraction < 1 - 1e-9:
        return f">99.9{suffix}"
    return f"{100 * fraction:.1f}{suffix}"


def _format_number(value: float | None, decimals: int = 0) -> str:
    if value is None:
        return _UNDEFINED_TEXT
    resolution = 10**-decimals
    if 0 < value < 0.5 * resolution:
        return f"<{resolution:.{decimals}f}"
    return f"{value:,.{decimals}f}"


def _estimate_text_width(text: str) -> float:
    """Return the approximate rendered width of `text`, in em."""
    return sum(map(_estimate_character_width, text))


def _estimate_character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in ("W", "F"):
        return 1
    return 0.72 if character.isupper() else 0.58


def _shorten_text(text: str, max_width: float) -> str:
    """Cut the middle of `text` to fit `max_width` em, as long names often differ at the end."""
    shortened = text
    end_length = int(max_width)
    while _estimate_text_width(shortened) > max_width:
        shortened = f"{text[:end_length]}\N{HORIZONTAL ELLIPSIS}{text[-end_length:]}"
        end_length -= 1
    return shortened
