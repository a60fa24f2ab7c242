"""Lists a header's names from Doxygen's XML.

Breathe's own directive for a file declares the namespace again for each header, and sorts the
names by type. A header is written to be read from top to bottom, so this keeps its order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree import ElementTree


@dataclass(frozen=True, order=True)
class Declaration:
    header: str
    line: int
    kind: str  # Doxygen's word, such as struct. Breathe has a directive for each.
    name: str  # That of an overloaded function ends with its parameters' types.


@cache
def declarations(xml: Path) -> list[Declaration]:
    """The macros, and everything that is declared directly in a namespace, by header and line."""
    names = [found for path in xml.glob("namespace*.xml") for found in read_namespace(path)]
    macros = [
        declaration(macro, macro.findtext("name", ""))
        for path in xml.glob("*_8hpp.xml")
        for macro in ElementTree.parse(path).iterfind(".//memberdef[@kind='define']")
    ]
    return sorted(names + macros)


def headers_declaring(xml: Path, name: str) -> list[str]:
    """The headers that declare a name, such as headroom::twice(), or the class that holds it."""
    scope = name.removesuffix("()") + "::"
    return [
        one.header
        for one in declarations(xml)
        if scope.startswith(one.name.partition("(")[0] + "::")
    ]


def read_namespace(path: Path) -> Iterator[Declaration]:
    namespace = ElementTree.parse(path).getroot()[0]
    for inner in [*namespace.findall("innerclass"), *namespace.findall("innerconcept")]:
        compound = ElementTree.parse(path.with_name(f"{inner.get('refid')}.xml")).getroot()[0]
        yield declaration(compound, inner.text or "")
    members = namespace.findall("sectiondef/memberdef")
    names = [member.findtext("name") for member in members]
    for member, name in zip(members, names, strict=True):
        overload = parameter_types(member) if names.count(name) > 1 else ""
        yield declaration(member, f"{namespace.findtext('compoundname')}::{name}{overload}")


def parameter_types(function: ElementTree.Element) -> str:
    types = ("".join(part.itertext()) for part in function.findall("param/type"))
    return f"({', '.join(types)})"


def declaration(element: ElementTree.Element, name: str) -> Declaration:
    place = element.findall("location")[0].attrib
    return Declaration(place["file"], int(place["line"]), element.attrib["kind"], name)
