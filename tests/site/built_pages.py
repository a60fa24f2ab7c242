"""What a built site's pages hold."""

from bs4 import BeautifulSoup

from tools.site.layout import SITE, pages


def read(root, page):
    return BeautifulSoup((root / SITE / page).read_text(encoding="utf-8"), "html.parser")


def untranslated(language):
    """The paragraphs and labels that are shown in English, for each page that has any.

    A catalog can look complete while Sphinx drops a message, so this reads what the reader gets.
    """
    found = {}
    for page in pages():
        html = (SITE / language.folder / f"{page}.html").read_text(encoding="utf-8")
        if "untranslated" in html:
            marked = BeautifulSoup(html, "html.parser").select("article .untranslated")
            found[page] = [" ".join(element.get_text().split()) for element in marked]
    return {page: texts for page, texts in found.items() if texts}
