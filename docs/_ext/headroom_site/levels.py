"""The {report-levels} directive: NF4's levels, over the histogram of a model's scaled weights."""

from docutils import nodes
from sphinx.application import Sphinx

from .base import raw_html
from .report_views import ReportDirective
from .reports import field

LEFT, WIDTH, BOTTOM, HEIGHT = 20, 320, 150, 130


def x_of(value: float) -> float:
    """Where a value from -1 to 1 lies."""
    return LEFT + WIDTH * (value + 1) / 2


def drawing(histogram: list[int], levels: list[float]) -> str:
    shapes = []
    for place, count in enumerate(histogram):
        height = HEIGHT * count / max(histogram)
        shapes.append(
            f'<rect class="parameters" x="{x_of(2 * place / len(histogram) - 1):.1f}" '
            f'y="{BOTTOM - height:.1f}" width="{WIDTH / len(histogram):.1f}" '
            f'height="{height:.1f}" stroke-width="0.5"/>'
        )
    shapes += (f'<path class="arrow" d="M{x_of(level):.1f} 8V{BOTTOM + 6}"/>' for level in levels)
    shapes += (
        f'<text x="{x_of(tick):.1f}" y="{BOTTOM + 22}" text-anchor="middle">{tick:g}</text>'
        for tick in (-1, -0.5, 0, 0.5, 1)
    )
    return (
        f'<svg aria-hidden="true" viewBox="0 0 {2 * LEFT + WIDTH} {BOTTOM + 28}" '
        f'style="min-width: 0; max-width: 32rem">{"".join(shapes)}</svg>'
    )


class ReportLevels(ReportDirective):
    has_content = True

    def render(self) -> nodes.Node:
        levels = [level / 1e6 for level in field(self.report, "levels_in_millionths")]
        svg = drawing(field(self.report, "weight_histogram"), levels)
        return self.captioned(raw_html(svg))


def register(app: Sphinx) -> None:
    app.add_directive("report-levels", ReportLevels)
