"""The builder behind `./run markdown`: the pages, with their pictures, for reading on GitHub."""

import posixpath
import re
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.builders import Builder
from sphinx.environment import BuildEnvironment
from sphinx.locale import _

from tools.site.layout import DOCS, ENGLISH, MANUAL, Language, language_named, translations
from tools.site.markdown import markdown_file

from . import ladder, pictures
from .base import PageError, logger
from .diagrams import Drawing, labelled, parse_svg
from .doxygen import headers_declaring
from .markdown_writer import Writer, escape
from .reports import load_report, runs_of
from .timeline import WORDS
from .tradeoff import LABELS


class Page:
    """One page in one language. Paths are relative to the repository's root."""

    def __init__(self, builder: Builder, name: str) -> None:
        self.builder, self.name = builder, name
        self.language = language_named(builder.config.language)
        self.file = markdown_file(name, self.language)
        self.pictures: dict[Path, str] = {}

    def relative(self, path: Path | str) -> str:
        return posixpath.relpath(path, (self.file or MANUAL / "page").parent)

    def link(self, text: str, page: str, language: Language) -> str:
        file = markdown_file(page, language)
        return f"[{escape(text)}]({self.relative(file)})" if file else escape(text)

    def address_of(self, reference: nodes.reference) -> str | None:
        if "refid" in reference:
            return f"#{reference['refid']}"
        address: str = reference["refuri"]
        # Without its line, a link does not go stale whenever the file is edited.
        if source := re.fullmatch(r"(?:\.\./)*source/(.+)\.html#line-\d+", address):
            return self.relative(source[1])
        if not address.startswith("page:"):
            return address
        page, mark, anchor = address.removeprefix("page:").partition("#")
        file = markdown_file(page, self.language)
        return self.relative(file) + mark + anchor if file else None

    def picture(self, name: str, svg: str, description: str) -> str:
        stem = f"{Path(self.name).name}_{name}"
        stems = chain([stem], (f"{stem}_{number}" for number in count(2)))
        files = (self.language.document(MANUAL / "pictures" / f"{one}.svg") for one in stems)
        file = next(one for one in files if one not in self.pictures)
        self.pictures[file] = svg
        return f"![{escape(description)}]({self.relative(file)})"

    def drawn(self, node: nodes.Element) -> str | None:
        """A chart or a diagram, as a picture and what stands under it."""
        directive, *arguments = node.get("directive", [""])
        if "diagram" in node["classes"]:
            art, caption = node.children
            whole = labelled(art) if isinstance(art, Drawing) else parse_svg(art.astext())
            svg = next(whole.iter("svg"))
            name = arguments[0] if directive == "diagram" else directive.removeprefix("report-")
            image = self.picture(name, pictures.diagram(svg), caption.astext())
            return f"{image}\n\n{self.writer().inline(caption)}"
        if directive == "report-ladder":
            labels = (label.astext() for label in node.findall(nodes.paragraph))
            return self.picture("ladder", ladder.picture(node), "; ".join(labels))
        if directive in ("report-bars", "report-timeline", "report-tradeoff"):
            return self.chart(directive.removeprefix("report-"), *arguments)
        if directive == "calculator":
            text = _(
                "This part works only on the site. `./run docs` builds it, into `build/site/`."
            )
            return f"> {text}"
        return None

    def chart(self, kind: str, report_name: str, *run_names: str) -> str:
        report = load_report(self.builder.srcdir, report_name)
        runs = [runs_of(report)[name] for name in run_names or runs_of(report)]
        description = ", ".join(run["name"] for run in runs)
        if kind == "bars":
            return self.picture(kind, pictures.bars(runs), description)
        if kind == "timeline":
            svg, hint = pictures.timelines(runs), WORDS["time"]
        else:
            svg, hint = pictures.tradeoff(report, runs), LABELS["hint"]
        return f"{self.picture(kind, svg, description)}\n\n{hint}"

    def writer(self) -> Writer:
        labels = self.builder.env.domains.standard_domain.anonlabels.values()
        return Writer(self.address_of, self.drawn, {id for on, id in labels if on == self.name})

    def notice(self) -> str:
        source = DOCS / f"{self.name}.md"
        if self.language != ENGLISH:
            source = self.language.catalog(self.name)
        text = str(_("`./run markdown` generates this file. To change it, edit %(source)s."))
        parts = [text % {"source": f"[`{source}`]({self.relative(source)})"}]
        if self.language != ENGLISH:
            parts.append(str(_("This page is a translation. Corrections are welcome.")))
        others = (one for one in [ENGLISH, *translations()] if one != self.language)
        links = [self.link(one.name, self.name, one) for one in others]
        return " · ".join([*links, f"<sub>{' '.join(parts)}</sub>"])

    def way_on(self) -> str:
        """A link to the README, and one to the next page."""
        env = self.builder.env
        following = env.collect_relations().get(self.name, [None])[-1]
        links = [self.link(env.config.project, "index", self.language)]
        if following and markdown_file(following, self.language):
            links.append(self.link(f"{env.titles[following].astext()} →", following, self.language))
        return " · ".join(links)

    def files(self, tree: nodes.document) -> dict[Path, str]:
        body = self.writer().blocks(tree.children)
        if self.name == "index":  # The README stands for it, and shows its ladder.
            return self.pictures
        if not self.file:
            return {}
        before, title, rest = re.split(r"^(# .*)", body, maxsplit=1, flags=re.MULTILINE)
        text = f"{before}{title}\n\n{self.notice()}{rest}\n\n---\n\n{self.way_on()}\n"
        return self.pictures | {self.file: text}


class MarkdownBuilder(Builder):
    name = "markdown"
    format = "markdown"

    def get_outdated_docs(self) -> Iterator[str]:
        yield from self.env.found_docs

    def get_target_uri(self, docname: str, typ: str | None = None) -> str:
        return f"page:{docname}"

    def get_relative_uri(self, from_: str, to: str, typ: str | None = None) -> str:
        return self.get_target_uri(to)

    def write_doc(self, docname: str, doctree: nodes.document) -> None:
        try:
            files = Page(self, docname).files(doctree)
        except PageError as error:
            logger.error("%s", error, location=docname)
            return
        for path, text in files.items():
            (self.outdir / path).parent.mkdir(parents=True, exist_ok=True)
            (self.outdir / path).write_text(text, encoding="utf-8")


def link_to_header(
    app: Sphinx, env: BuildEnvironment, node: addnodes.pending_xref, text: nodes.Element
) -> nodes.reference | None:
    """The API reference has no Markdown, so a name links to the header that declares it."""
    if app.builder.name == MarkdownBuilder.name and node.get("refdomain") == "cpp":
        xml = Path(app.config.breathe_projects["headroom"])
        if headers := headers_declaring(xml, node["reftarget"]):
            return nodes.reference("", "", text, refuri=f"source/{headers[0]}.html#line-1")
        logger.error("no header declares %s", node["reftarget"], location=node)
    return None


def register(app: Sphinx) -> None:
    app.add_builder(MarkdownBuilder)
    app.connect("missing-reference", link_to_header)
