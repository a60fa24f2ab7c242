"""What the roles and directives share: a mistake in a page fails the build at its line."""

from abc import abstractmethod
from pathlib import Path

from docutils import nodes
from sphinx.environment import BuildEnvironment
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective, SphinxRole

logger = logging.getLogger(__name__)


class PageError(Exception):
    """A page asks for something that does not exist."""


class Role(SphinxRole):
    """A role that may raise PageError."""

    @abstractmethod
    def render(self) -> nodes.Node: ...

    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        try:
            return [self.render()], []
        except PageError as error:
            logger.error("{%s}`%s`: %s", self.name, self.text, error, location=self.get_location())
            return [nodes.literal(text=self.text)], []


class Directive(SphinxDirective):
    """A directive that may raise PageError."""

    @abstractmethod
    def render(self) -> nodes.Node: ...

    def run(self) -> list[nodes.Node]:
        try:
            node = self.render()
        except PageError as error:
            logger.error("{%s}: %s", self.name, error, location=self.get_location())
            return []
        # The Markdown builder draws a chart again from these.
        if isinstance(node, nodes.Element):
            node["directive"] = [self.name, *self.arguments]
        return [node]

    def prose(self, node_type: type[nodes.TextElement], text: str) -> nodes.TextElement:
        """A node of inline Markdown, which is translated as the page's own paragraphs are."""
        text = " ".join(text.split())
        node = node_type(text, "", *self.parse_inline(text, lineno=self.lineno)[0])
        self.set_source_info(node)
        return node

    def captioned(self, drawing: nodes.Node) -> nodes.figure:
        """The drawing, over the directive's content."""
        if not self.content:
            raise PageError("write a caption as the directive's content")
        caption = self.prose(nodes.caption, "\n".join(self.content))
        return nodes.figure("", drawing, caption, classes=["diagram"])


def repository(env: BuildEnvironment) -> Path:
    """The folder that holds docs/."""
    return Path(env.srcdir).parent


def raw_html(markup: str) -> nodes.raw:
    """Markup that goes into the page as it is, and stays out of the search index."""
    return nodes.raw("", markup, format="html", classes=["no-search"])
