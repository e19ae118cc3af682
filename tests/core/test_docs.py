"""The docs list the public names and the settings, and their links lead somewhere."""

import ast
import re
import tomllib
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import scrapy_nhsa
from scrapy_nhsa.commands.nhsa import GROUP_OF
from tests.support import ROOT

OWN_SETTING = re.compile(r"(NHSA|REDIS|ROTATING_PROXY)_[A-Z0-9_]*[A-Z0-9]")


def documented_names(page):
    """The (module, name) pairs in the tables of `docs/api.md`."""
    rows = re.findall(r"(?m)^\| `(scrapy_nhsa[\w.]*)` \|([^|]*)\|", page)
    return {(module, name) for module, names in rows for name in re.findall(r"`(\w+)`", names)}


def constants():
    """Every string in the package's code that is written in capitals, as settings are."""
    trees = (ast.parse(p.read_bytes()) for p in Path(scrapy_nhsa.__file__).parent.rglob("*.py"))
    values = (n.value for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Constant))
    return {value for value in values if isinstance(value, str) and value.isupper()}


API = (ROOT / "docs/api.md").read_text()
NAMES = documented_names(API)
ARCHITECTURE = (ROOT / "docs/architecture.md").read_text()


def documented_settings():
    page = (ROOT / "docs/settings.md").read_text()
    return set(re.findall(r"`([A-Z0-9_]+)`", " ".join(re.findall(r"(?m)^\|([^|]*)\|", page))))


def test_every_documented_name_exists():
    assert len(NAMES) > 50
    assert {pair for pair in NAMES if not hasattr(import_module(pair[0]), pair[1])} == set()


def test_every_name_that_a_public_module_exports_is_documented():
    modules = {module: import_module(module) for module, _ in NAMES}
    exported = {
        (name, each) for name, module in modules.items() for each in vars(module).get("__all__", ())
    }
    assert exported - NAMES == set()


def test_the_project_and_the_docs_examples_use_only_documented_names():
    files = [*ROOT.glob("scrapy_nhsa/commands/site/project/**/*.tmpl"), *ROOT.glob("README*.md")]
    text = "\n".join(path.read_text() for path in [*files, *ROOT.glob("docs/*.md")])
    used = set(re.findall(r"\"(scrapy_nhsa[\w.]*)\.([A-Z]\w+)\"", text))
    for module, names in re.findall(r"(?m)^from (scrapy_nhsa[\w.]*) import (.+)$", text):
        used |= {(module, name) for name in names.split(", ")}
    assert used and used - NAMES == set()


def test_every_documented_setting_is_in_the_code():
    assert documented_settings() - constants() == set()


def test_every_setting_in_the_code_is_documented():
    own = set(filter(OWN_SETTING.fullmatch, constants()))
    assert len(own) > 60 and own - documented_settings() == set()


def test_every_command_is_documented():
    page = (ROOT / "docs/commands.md").read_text()
    assert GROUP_OF.keys() - set(re.findall(r"`(\w+)[` ]", page)) == set()


def test_the_architecture_has_the_layers_of_the_import_contract():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    (layers,) = (each["layers"] for each in contracts["contracts"] if each["type"] == "layers")
    rows = re.findall(r"(?m)^\| (`[\w`, ]+`) \|", ARCHITECTURE)
    assert [re.findall(r"\w+", row) for row in rows] == [each.split(" | ") for each in layers]


def test_the_architecture_names_code_that_exists():
    package = Path(scrapy_nhsa.__file__).parent
    paths = set(re.findall(r"`([\w/]+(?:\.py|\.lua|/))`", ARCHITECTURE)) - {"scrapy_nhsa/"}
    assert len(paths) > 20 and {path for path in paths if not (package / path).exists()} == set()
    for name, path in re.findall(r"`([\w.]+)` in `([\w/]+)\.py`", ARCHITECTURE):
        attrgetter(name)(import_module("scrapy_nhsa." + path.replace("/", ".")))


def test_nothing_advises_an_install_by_bare_name():
    """The package is not on PyPI, so that name could bring a stranger's code."""
    files = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("scrapy_nhsa/**/*.py")]
    bare = re.compile(r"pip install (-\S+ )*['\"]?scrapy.nhsa")
    assert [path.name for path in files if bare.search(path.read_text())] == []


def test_the_links_between_the_pages_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
