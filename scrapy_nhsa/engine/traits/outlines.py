"""Outlines a module of the project that a function imports, without running any of it.

Such an import is often late on purpose: the module may need Django set up, or may open a file.
"""

import ast
import inspect
import sys
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from scrapy_nhsa.engine.state.snapshot import is_own
from scrapy_nhsa.engine.traits.calls import UNTRACED

_MOST_MODULES = 20


def imported(name: str, place: str, project: str) -> ModuleType | None:
    """The project's module that `name` means in the package `place`, or else an outline of it."""
    with suppress(ImportError):
        name = resolve_name(name, place)
        if name not in sys.modules:
            return _outline(name, project)
        return sys.modules[name] if is_own(name, frozenset({project})) else None
    return None


@cache
def _outline(name: str, project: str) -> ModuleType | None:
    return _Outliner(project).outline(name)


class _Outliner:
    """Builds modules that have the real functions and classes, and stand-ins for other values."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._made: dict[str, ModuleType] = {}

    def outline(self, name: str) -> ModuleType | None:
        file = _file_of(name)
        is_installed = "-packages" in file or name.partition(".")[0] in sys.stdlib_module_names
        if not file or (is_installed and not name.startswith(f"{self._project}.")):
            return None
        if name not in self._made and len(self._made) < _MOST_MODULES:
            module = self._made[name] = ModuleType(f"{self._project}.{name}")
            module.__package__ = name if file.endswith("__init__.py") else name.rpartition(".")[0]
            with suppress(SyntaxError, ImportError, OSError):  # The pipeline will meet it too.
                self._define(ast.parse(Path(file).read_bytes()), vars(module), vars(module))
        return self._made.get(name, ModuleType(UNTRACED))

    def _module(self, name: str) -> ModuleType:
        return sys.modules.get(name) or self.outline(name) or ModuleType(name)

    def _define(self, block: ast.AST, into: dict[str, Any], scope: dict[str, Any]) -> None:
        for node in ast.iter_child_nodes(block):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                constants = compile(ast.Module([node], []), "", "exec").co_consts
                code = [each for each in constants if isinstance(each, CodeType)][-1]
                defaults = tuple(self._stand_in(each, scope) for each in node.args.defaults)
                into[node.name] = FunctionType(code, scope, argdefs=defaults)
            elif isinstance(node, ast.ClassDef):
                self._define(node, members := {"__module__": scope["__name__"]}, scope)
                into[node.name] = _class(node.name, self._bases(node, scope), members)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    name = alias.name if alias.asname else alias.name.partition(".")[0]
                    into[alias.asname or name] = self._module(name)
            elif isinstance(node, ast.ImportFrom):
                name = resolve_name("." * node.level + (node.module or ""), scope["__package__"])
                has = vars(self._module(name))
                for alias in node.names:
                    if alias.name == "*":
                        into |= {key: x for key, x in has.items() if not key.startswith("_")}
                    elif alias.name in has:
                        into[alias.asname or alias.name] = has[alias.name]
                    else:
                        into[alias.asname or alias.name] = self._module(f"{name}.{alias.name}")
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    into[ast.unparse(target)] = self._stand_in(node.value, scope)
            elif isinstance(node, ast.Try | ast.If | ast.With):
                self._define(node, into, scope)

    def _bases(self, node: ast.ClassDef, scope: dict[str, Any]) -> list[type]:
        bases = (self._stand_in(each, scope) for each in node.bases)
        return [each if isinstance(each, type) else type(each) for each in bases]

    def _stand_in(self, node: ast.expr, scope: dict[str, Any]) -> Any:
        """A literal, the project's class or function that makes it, or an object of its library."""
        with suppress(ValueError, TypeError):
            return ast.literal_eval(node)
        steps = []
        while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
            steps += [node.attr] if isinstance(node, ast.Attribute) else []
            node = node.func if isinstance(node, ast.Call) else node.value
        root = node.id if isinstance(node, ast.Name) else ""
        value = scope.get(root, vars(sys.modules["builtins"]).get(root, ModuleType(UNTRACED)))
        module = str(value.__name__ if inspect.ismodule(value) else _module_of(value))
        if module.partition(".")[0] != self._project:
            return type([*steps, root][0], (), {"__module__": module})()
        return self._stand_in(ast.Name(""), {}) if steps else value


def _module_of(value: Any) -> object:
    return (value if inspect.isclass(value) or inspect.isroutine(value) else type(value)).__module__


def _class(name: str, bases: list[type], members: dict[str, Any]) -> type:
    """Its bases are copies, as a real one may run code for each subclass."""
    copies = [
        type(base.__name__, (), _plain(vars(base)) | {"__module__": base.__module__})
        for base in dict.fromkeys(each for base in bases for each in base.__mro__[:-1])
    ]
    return type(name, tuple(copies), _plain(members))


def _plain(members: Any) -> dict[str, Any]:
    """Those of a class's members that Python makes no use of as it builds the class."""
    hooks = ("__slots__", "__init_subclass__", "__dict__", "__weakref__", "__qualname__")
    return {
        k: x for k, x in members.items() if k not in hooks and not hasattr(type(x), "__set_name__")
    }


def _file_of(name: str) -> str:
    """Where a module's source is. Unlike `find_spec`, this imports none of its packages."""
    parts, folders, file = name.split("."), sys.path, ""
    for count, part in enumerate(parts, 1):
        if not (spec := PathFinder.find_spec(part, folders)):
            return ""
        loaded = vars(sys.modules.get(".".join(parts[:count]), sys))
        folders = list(loaded.get("__path__") or spec.submodule_search_locations or ())
        file = spec.origin or ""
    return file if file.endswith(".py") else ""
