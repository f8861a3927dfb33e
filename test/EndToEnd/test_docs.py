"""The manual's links lead somewhere, its quotes are exact, and the README's module runs."""

import re

import numpy as np
import pytest

from programs import ROOT
from vmesh import _tools

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_code_for_adding_an_op_is_code_that_is_tested():
    text = (ROOT / "docs/adding-an-op.md").read_text()
    quotes = re.findall(r"<!-- from (\S+) -->\n```cpp\n(.*?)```", text, re.DOTALL)
    assert len(quotes) == text.count("```cpp") > 0
    for path, code in quotes:
        assert code in (ROOT / path).read_text()


def test_the_module_in_the_readme(target):
    [module] = re.findall(r"```mlir\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    [sums] = _tools.run(module, [], 1, *target).results
    np.testing.assert_array_equal(sums, np.arange(12).reshape(3, 4).sum(1))
