"""setup.cfg names every library that the package imports, with a lower bound."""

import ast
import sys
from configparser import ConfigParser
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT

STANDARD = sys.stdlib_module_names | {"compression"}  # Imported only from Python 3.14 on.


def declared():
    config = ConfigParser()
    config.read(ROOT / "setup.cfg")
    extras = config["options.extras_require"]
    lists = [text for extra, text in extras.items() if extra not in ("test", "bench")]
    lines = "\n".join([config["options"]["install_requires"], *lists]).splitlines()
    return [Requirement(line) for line in lines if line and not line.startswith("scrapy-nhsa")]


def imported():
    for path in ROOT.glob("scrapy_nhsa/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_dependency_has_a_lower_bound():
    bounds = {each.name: {part.operator for part in each.specifier} for each in declared()}

    assert [name for name, operators in bounds.items() if not operators & {">=", "~="}] == []


def test_every_import_is_declared():
    names = {canonicalize_name(each.name) for each in declared()}
    providers = {"cv2": ["opencv-python-headless"], **packages_distributions()}
    modules = set(imported()) - STANDARD - {"scrapy_nhsa"}

    # The module of an extra that is not installed is taken to have its library's name.
    libraries = {module: providers.get(module, [module]) for module in modules}
    assert [m for m in modules if names.isdisjoint(map(canonicalize_name, libraries[m]))] == []
