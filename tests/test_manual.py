import ast
import re
import runpy
import shlex
from argparse import ArgumentParser

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = (".ci", "configs", "docs", "examples", "tests")  # beside the packages
TEXT_SUFFIXES = {"", ".py", ".md", ".toml", ".txt", ".cff", ".html", ".js", ".css"}


def snippets(pages):
    """Their Python, without comments and layout."""
    blocks = [block for page in pages for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.S)]
    return [ast.unparse(ast.parse(block)) for block in blocks]


def test_the_python_examples_are_those_that_the_promises_run():
    """A new example needs a test that runs it, here."""
    assert snippets(PAGES) == snippets([ROOT / "tests/promises/manual_2/snippets.md"])


def headings(page):
    """Their anchors, as GitHub makes them."""
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    return [
        re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in re.findall(r"^#+ (.*)", text, re.M)
    ]


def require_target(file, anchor, source):
    assert file.exists(), f"{source} names {file}"
    assert not anchor or headings(file).count(anchor) == 1, f"{source} names {file.name}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        require_target(page.parent / target if target else page, anchor, page.name)


def test_the_index_names_every_page():
    named = set(re.findall(r"\]\(([\w-]+\.md)", (ROOT / "docs/README.md").read_text()))
    assert named | {"README.md"} == {page.name for page in ROOT.glob("docs/*.md")}


def test_pages_that_the_source_names_exist():
    folders = [*(file.parent for file in ROOT.glob("*/__init__.py")), *(ROOT / name for name in FOLDERS)]
    files = {*ROOT.iterdir(), *(file for folder in folders for file in folder.rglob("*"))}
    mentions = [
        (file, *found)
        for file in files
        if file.is_file() and file.suffix in TEXT_SUFFIXES and "manual_2" not in file.parts
        for found in re.findall(r"(?<![\w./-])(docs/[\w-]+\.\w+)#?([\w-]*)", file.read_text(errors="ignore"))
    ]
    assert len(mentions) > 30
    for file, target, anchor in mentions:
        require_target(ROOT / target, anchor, file)


def test_files_that_the_manual_names_exist():
    tops = "|".join([*(file.parent.name for file in ROOT.glob("*/__init__.py")), *FOLDERS])
    for page in PAGES:
        for path in re.findall(rf"`((?:{tops})/[\w./]*)`", page.read_text()):
            assert (ROOT / path).exists(), f"{page.name} names {path}"


def commands(pattern):
    """The words of each line in a shell block that starts so."""
    blocks = [block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)]
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    found = [shlex.split(line, comments=True) for line in lines if re.match(pattern, line)]
    assert found
    return found


class Parsed(BaseException):
    """Stops a program once its flags have been accepted."""


@pytest.fixture
def only_parsing(monkeypatch):
    def stopping(parse):
        def parse_and_stop(*arguments):
            parse(*arguments)
            raise Parsed

        return parse_and_stop

    for name in "parse_args", "parse_intermixed_args":
        monkeypatch.setattr(ArgumentParser, name, stopping(getattr(ArgumentParser, name)))


# tests/test_help.py parses the commands of the three programs.
@pytest.mark.usefixtures("only_parsing")
@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_commands_of_the_benchmarks_parse(monkeypatch):
    for _, _, module, *flags in commands("python -m benchmarks"):
        path = ROOT / module.replace(".", "/")
        script = path / "__main__.py" if path.is_dir() else path.with_suffix(".py")
        if "parse_args(" in script.read_text():  # one with no parser would run in full
            monkeypatch.setattr("sys.argv", [module, *flags])
            with pytest.raises(Parsed):
                runpy.run_module(module, run_name="__main__")


def test_targets_of_make_exist():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert {word for _, *words in commands("make ") for word in words if "=" not in word} <= set(targets)
