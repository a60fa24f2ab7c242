"""Links each header of the API reference to the lessons that use it, and each lesson back.

A lesson uses the headers of its own folder, those that it names, and those of the code it shows.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.locale import _
from sphinx.util import logging
from sphinx.util.nodes import make_refnode

from .base import repository
from .doxygen import headers_declaring
from .sources import read_source

logger = logging.getLogger(__name__)
INCLUDE = re.compile(r'^#include "headroom/(.+)"', re.MULTILINE)


@dataclass
class Links:
    sections: dict[str, tuple[str, str]] = field(default_factory=dict)  # A header's page and id.
    used: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # By a lesson.

    def headers_of(self, lesson: str) -> list[str]:
        """Its own come first."""
        folder = f"samples/{lesson.removeprefix('lessons/')}/"
        own = [header for header in self.sections if header.startswith(folder)]
        return list(dict.fromkeys([*own, *sorted(self.used[lesson] & self.sections.keys())]))


def links(env: BuildEnvironment) -> Links:
    found: Links = vars(env).setdefault("headroom_api_links", Links())
    return found


class Lessons(nodes.General, nodes.Element):
    """Stands for the lessons that use the attribute `header`, until every page has been read."""


def lessons_placeholder(env: BuildEnvironment, header: str, anchor: str) -> Lessons:
    links(env).sections[header] = (env.docname, anchor)
    return Lessons(header=header)


def short_name(header: str) -> str:
    return header.removeprefix("samples/").removeprefix("common/")


def note_uses(app: Sphinx, tree: nodes.document) -> None:
    if not app.env.docname.startswith("lessons/"):
        return
    used = links(app.env).used[app.env.docname]
    for excerpt in tree.findall(nodes.container):
        if "path" in excerpt:
            used.add(Path(excerpt["path"]).with_suffix(".hpp").as_posix())
            for name in INCLUDE.findall(read_source(repository(app.env), excerpt["path"])):
                used |= {f"samples/{name}", f"samples/common/{name}"}
    xml = Path(app.config.breathe_projects["headroom"])
    for reference in tree.findall(addnodes.pending_xref):
        if reference.get("refdomain") == "cpp":
            used.update(headers_declaring(xml, reference["reftarget"]))


def link_list(label: str, references: list[nodes.reference]) -> nodes.paragraph:
    paragraph = nodes.paragraph("", "", nodes.inline(text=label), classes=["see-also", "no-search"])
    for reference in references:
        paragraph += [nodes.Text(" "), reference]
    return paragraph


def add_links(app: Sphinx, tree: nodes.document, page: str) -> None:
    known = links(app.env)
    for node in list(tree.findall(Lessons)):
        lessons = [
            make_refnode(app.builder, page, one, None, nodes.Text(app.env.titles[one].astext()))
            for one in app.env.collect_relations()
            if one in known.used and node["header"] in known.headers_of(one)
        ]
        node.replace_self([link_list(str(_("Used in:")), lessons)] if lessons else [])
    if page in known.used and (headers := known.headers_of(page)):
        sections = [
            make_refnode(app.builder, page, *known.sections[one], nodes.Text(short_name(one)))
            for one in headers
        ]
        tree += link_list(str(_("API reference:")), sections)


def refuse_unknown_name(
    app: Sphinx, env: BuildEnvironment, node: addnodes.pending_xref, text: nodes.Element
) -> None:
    """Sphinx would show the name with no link, and say nothing. A signature may name any type."""
    if app.config.preview_page or app.builder.name == "markdown":  # They have no reference.
        return
    if node.get("refdomain") == "cpp" and node["reftype"] != "identifier":
        logger.error("%s is not in the API reference", node["reftarget"], location=node)


def register(app: Sphinx) -> None:
    app.connect("doctree-read", note_uses)
    app.connect("doctree-resolved", add_links)
    app.connect("missing-reference", refuse_unknown_name, priority=900)
