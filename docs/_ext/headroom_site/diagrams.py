"""The {diagram} directive. It inlines an SVG file, whose labels are translated like paragraphs."""

from pathlib import Path
from xml.etree import ElementTree

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

from .base import Directive, PageError


class Drawing(nodes.General, nodes.Element):
    """An SVG in the attribute `svg`. Its children are its labels, in order."""


def parse_svg(markup: str) -> ElementTree.Element:
    svg = ElementTree.fromstring(markup)
    # In HTML, SVG's elements carry no namespace.
    for element in svg.iter():
        element.tag = element.tag.rpartition("}")[2]
    return svg


def labels_of(svg: ElementTree.Element) -> list[ElementTree.Element]:
    tags = ("text", "tspan", "title", "desc")
    return [part for part in svg.iter() if part.tag in tags and (part.text or "").strip()]


class Diagram(Directive):
    required_arguments = 1
    has_content = True

    def render(self) -> nodes.Node:
        path = f"diagrams/{self.arguments[0]}.svg"
        try:
            markup = (Path(self.env.srcdir) / path).read_text(encoding="utf-8")
            svg = parse_svg(markup)
        except (OSError, ElementTree.ParseError) as error:
            raise PageError(f"cannot read docs/{path}: {error}") from None
        if len(svg.get("viewBox", "").split()) != 4:
            raise PageError(f'docs/{path} needs a viewBox, such as "0 0 360 300"')
        if any((part.tail or "").strip() for part in svg.iter()):
            raise PageError(f"docs/{path} has text after a <tspan>. Put it in one of its own")
        labels = [self.prose(nodes.paragraph, label.text or "") for label in labels_of(svg)]
        return self.captioned(Drawing("", *labels, svg=markup))


def labelled(drawing: Drawing) -> ElementTree.Element:
    """The SVG, with its labels in the page's language."""
    svg = parse_svg(drawing["svg"])
    for element, label in zip(labels_of(svg), drawing.findall(nodes.paragraph), strict=True):
        element.text = label.astext()
        if "untranslated" in label["classes"]:
            element.set("class", f"{element.get('class', '')} untranslated".strip())
    return svg


def write_drawing(writer: HTML5Translator, drawing: Drawing) -> None:
    svg = labelled(drawing)
    markup = ElementTree.tostring(svg, encoding="unicode")
    width = svg.attrib["viewBox"].split()[2]
    writer.body.append(f'<div class="drawing" style="--width: {width}px">{markup}</div>')
    raise nodes.SkipNode


def register(app: Sphinx) -> None:
    app.add_node(Drawing, html=(write_drawing, None))
    app.add_directive("diagram", Diagram)
