"""The site's Sphinx extension. CONTRIBUTING.md shows how to use its roles and directives."""

from importlib import import_module
from pkgutil import iter_modules

from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata


def setup(app: Sphinx) -> ExtensionMetadata:
    """Calls `register` in each module that has one, in order of name."""
    for found in iter_modules(__path__, f"{__name__}."):
        if register := getattr(import_module(found.name), "register", None):
            register(app)
    return {"parallel_read_safe": False}
