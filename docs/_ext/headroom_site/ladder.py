"""The {report-ladder} directive: the peaks of several reports on one scale, with prose labels."""

from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx

from .base import Directive, PageError, raw_html
from .charts import bar, legend, peak_by_kind, total
from .report_views import provenance
from .reports import field, load_report


class ReportLadder(Directive):
    """Each line of the content is a report's name and a label. The report's last run is drawn."""

    has_content = True

    def render(self) -> nodes.Node:
        lines = [line.partition(" ") for line in self.content if line.strip()]
        if not lines or not all(label.strip() for _, _, label in lines):
            raise PageError("write a report's name and then a label on each line")
        reports = [load_report(Path(self.env.srcdir), name) for name, _, _ in lines]
        runs = [field(report, "runs")[-1] for report in reports]
        splits = [peak_by_kind(run) for run in runs]
        scale_bytes = max(sum(split.values()) for split in splits)

        chart = box("chart bars ladder")
        for (_, _, label), split in zip(lines, splits, strict=True):
            heading = box("heading", self.prose(nodes.paragraph, label), raw_html(total(split)))
            chart += box("panel", heading, raw_html(bar(split, scale_bytes)))
        chart += raw_html(legend(splits))
        sources = (provenance(report, [run]) for report, run in zip(reports, runs, strict=True))
        text = " ".join(dict.fromkeys(sources))
        chart += nodes.paragraph(text=text, classes=["hint"], translatable=False)
        return chart


def box(classes: str, *children: nodes.Node) -> nodes.container:
    """A plain <div>. Without `is_div`, the theme would give it a width and padding."""
    return nodes.container("", *children, classes=classes.split(), is_div=True)


def register(app: Sphinx) -> None:
    app.add_directive("report-ladder", ReportLadder)
