"""The {report-segments} directive: what an allocator has reserved, and the holes in it."""

from collections.abc import Iterator

from docutils import nodes
from sphinx.application import Sphinx

from .base import raw_html
from .report_views import ReportDirective
from .reports import Json, field

WHOLE = 1_000_000
ROWS, LEFT, WIDTH, PITCH, HEIGHT = 6, 2, 356, 28, 22


def boxes(start: float, end: float, style: str, first_row: int = 0) -> Iterator[str]:
    """The rectangles of a stretch of the whole, which wraps from row to row as text does."""
    for row in range(ROWS):
        left, right = max(start * ROWS / WHOLE - row, 0), min(end * ROWS / WHOLE - row, 1)
        if left < right:
            yield (
                f'<rect {style} x="{LEFT + WIDTH * left:.1f}" y="{3 + PITCH * (first_row + row)}" '
                f'width="{WIDTH * (right - left):.1f}" height="{HEIGHT}"/>'
            )


def drawing(run: Json, capacity_bytes: int) -> str:
    ends = field(run, "segment_ends_in_millionths")
    edges = [0, *field(run, "holes_in_millionths"), ends[-1]]
    shapes: list[str] = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        shapes += boxes(start, end, 'class="activations" stroke-width="0"')
    for start, end in zip([0, *ends], ends, strict=False):
        shapes += boxes(start, end, 'class="arrow"')
    rows = ROWS
    if "failed_request_bytes" in run:
        end = WHOLE * run["failed_request_bytes"] / capacity_bytes
        request = list(boxes(0, end, 'class="gradients"', first_row=ROWS))
        shapes += request
        rows += len(request)
    return f'<svg aria-hidden="true" viewBox="0 0 360 {PITCH * rows}">{"".join(shapes)}</svg>'


class ReportSegments(ReportDirective):
    required_arguments = 2
    has_content = True

    def render(self) -> nodes.Node:
        svg = drawing(self.chosen_runs()[0], field(self.report, "capacity_bytes"))
        picture = raw_html(f'<div class="drawing" style="--width: 360px">{svg}</div>')
        return self.captioned(picture)


def register(app: Sphinx) -> None:
    app.add_directive("report-segments", ReportSegments)
