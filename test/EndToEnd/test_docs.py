"""The manual's links lead somewhere, its quotes are exact, and its examples run.

Its Python is run by the tests in test/Python.
"""

import os
import re
import subprocess

import pytest

from cuda_tools import require_cuda
from mpi import needs_mpi
from processes import BIN
from programs import ROOT
from vmesh import _tools

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# These build the project, take minutes, or need another machine. Other tests install with CMake.
NOT_RUN = re.compile(r"(\./dev|cmake|scp|ssh|build/bin/vmesh-unittests) ")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def blocks(page, language):
    """Each with the last line of text before it."""
    pattern = rf"([^\n]*)\n+```(?:{language})\n(.*?)^```"
    return re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)


def having(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize(
    ("name", "language"),
    [("adding-an-op", "cpp|python|tablegen"), ("aten", "python"), ("aot", "cmake")],
)
def test_quoted_code_is_code_that_is_tested(name, language):
    quotes = blocks(ROOT / f"docs/{name}.md", language)
    assert quotes
    for lead, code in quotes:
        assert code in (ROOT / re.fullmatch(r"<!-- from (\S+) -->", lead)[1]).read_text()


def test_each_numbered_constraint_has_a_check_and_a_test():
    def find_labels(folder, pattern):
        texts = [path.read_text() for path in (ROOT / folder).rglob(pattern)]
        return set(re.findall(r"\b[a-z_]+_c\d+\b", "\n".join(texts)))

    checked = find_labels("lib/Dialect", "*.cpp")
    assert checked == find_labels("test/Dialect", "*.mlir")
    sections = (ROOT / "docs/dialects/vmesh.md").read_text().split("### `vmesh.")[1:]
    numbered = [(x.split("`")[0], n) for x in sections for n in re.findall(r"\(C(\d+)\)", x)]
    assert len(numbered) >= len(checked)
    for op, number in numbered:
        # A gradient may share the constraints of its op.
        assert {f"{op}_c{number}", f"{op.split('_')[0]}_c{number}"} & checked, (op, number)


def check_output(expected, printed):
    """The expected lines come in order, among others."""
    lines = iter(printed.splitlines())
    for line in expected.splitlines():
        pattern = ".*".join(map(re.escape, line.strip().split("...")))
        assert any(re.fullmatch(pattern, found.strip()) for found in lines), f"{line}\n{printed}"


@pytest.mark.unsanitized
@pytest.mark.parametrize("page", having("sh|console"))
def test_commands(page, tmp_path):
    """A page's commands run in order, in a folder that looks like the checkout."""
    if page.name in ("gpu.md", "gpu-backend.md"):
        require_cuda()
    if page.name == "mpi.md" and needs_mpi.args[0]:
        pytest.skip(needs_mpi.kwargs["reason"])
    commands = []
    for _, block in blocks(page, "sh|console"):
        block = block.replace("\\\n", "")
        if block.startswith("$ "):
            commands += re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)
        else:
            commands += [(line, "") for line in block.splitlines()]
    commands = [entry for entry in commands if not NOT_RUN.match(entry[0])]
    if not commands:
        pytest.skip("no command of this page can run in a test")

    for name in ("examples", "include", ".venv"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(BIN.parent)
    for lead, contents in blocks(page, "mlir|c"):
        if name := re.search(r"as `(\S+)`:$", lead):
            (tmp_path / name[1]).write_text(contents)
    allowed = ("ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe")
    environment = {**os.environ, **{f"OMPI_{name}": "1" for name in allowed}}
    for command, expected in commands:
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        check_output(expected, done.stdout)


@pytest.mark.parametrize("page", having("mlir"))
def test_modules_compile(page):
    """A fragment's arguments stand in a comment before it."""
    for lead, text in blocks(page, "mlir"):
        if arguments := re.fullmatch(r"<!-- takes (.*) -->", lead):
            mesh = "vmesh.mesh @mesh <dp = 2, tp = 2>"
            text = f"{mesh}\nfunc.func @main{arguments[1]} {{\n{text}return\n}}"
        assert "vmesh.vmap" not in _tools.opt(text, "--vmesh-to-spmd")


def test_the_messages_are_ones_that_vmesh_gives():
    paths = [path for folder in ("lib", "tools") for path in (ROOT / folder).rglob("*.cpp")]
    sources = re.sub(r'"\s+(<< )?"', "", "".join(path.read_text() for path in paths))
    messages = re.findall(r"^\| `([^`]+)`", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    assert len(messages) > 20
    assert [message for message in messages if message not in sources] == []
