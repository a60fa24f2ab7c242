import shutil
import sys
from contextlib import nullcontext

import pytest
from example_site import CHINESE, FILES, LESSON, ROOT, catalog_text, run_site, write_files
from playwright.sync_api import sync_playwright
from reading import served

sys.path.insert(0, str(ROOT / "docs" / "_ext"))


@pytest.fixture(scope="session")
def site():
    """The project's own site, freshly built."""
    result = run_site(ROOT, "build")
    assert result.returncode == 0, result.stderr
    return ROOT / "build" / "site"


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """The example's root, built after one English sentence changed under its translation."""
    root = tmp_path_factory.mktemp("an example")
    # As an editor on Windows saves it.
    catalog = "\ufeff" + catalog_text(CHINESE).replace("\n", "\r\n")
    write_files(root, FILES)
    write_files(root, {f"i18n/zh_cn/{page}.po": catalog for page in ("index", "api")})
    write_files(root, {"i18n/zh_cn/lessons/demo.po": catalog})
    write_files(root, {"docs/lessons/demo.md": LESSON.replace("will change", "has changed")})
    shutil.copy(ROOT / "i18n/zh_cn/interface.po", root / "i18n/zh_cn")
    result = run_site(root, "translate", "zh-CN")
    assert result.returncode == 0, result.stderr
    (root / "translate.log").write_text(result.stdout)
    return root


@pytest.fixture(scope="session", params=["file", "sub-path"])
def example_address(request, example):
    folder = example / "build" / "site"
    with nullcontext(folder.as_uri()) if request.param == "file" else served(folder) as address:
        yield address


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()
