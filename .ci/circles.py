#!/usr/bin/env python3
"""Fails if modules of one crate import each other in a circle, but for a parent and its own children.

Each path in a module's code is followed, through re-exports, to the module that defines the item. A use of one module
by another counts between the two siblings that hold them, so `a::x -> b::y` and `b::z -> a::w` make a circle of `a`
and `b`. Comments and test modules are left out. Methods are not seen, since they need no import.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

Name = tuple[str, ...]

NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
INLINE_TESTS = re.compile(r"^#\[cfg\(test\)\]\n(?:pub\S* )?mod \w+(?:;| \{.*?^\})", re.DOTALL | re.MULTILINE)
USE = re.compile(r"\buse\s+([^;<]+);")


@dataclass
class Module:
    file: Path
    children: list[str]
    imports: dict[str, Name] = field(default_factory=dict)
    globs: list[Name] = field(default_factory=list)
    paths: list[Name] = field(default_factory=list)
    items: set[str] = field(default_factory=set)


def flattened(tree: str) -> Iterator[tuple[str, Name]]:
    """The name and the path of each item in a `use`."""
    prefix: list[Name] = [()]
    for path, alias, mark in re.findall(r"([\w:*]*)(?:\s+as\s+(\w+))?\s*([{},]|$)", tree):
        whole = prefix[-1] + tuple(part for part in path.split("::") if part)
        if mark == "{":
            prefix.append(whole)
            continue
        if path:
            whole = whole[:-1] if whole[-1] == "self" else whole
            yield alias or whole[-1], whole
        if mark == "}":
            prefix.pop()


def read(file: Path, name: Name, modules: dict[Name, Module]) -> None:
    code = NOT_CODE.sub("", INLINE_TESTS.sub("", file.read_text()))
    module = modules[name] = Module(file, re.findall(r"\bmod (\w+);", code))
    module.items = set(re.findall(r"\b(?:struct|enum|trait|fn|const|static|type) (\w+)", code))
    for tree in USE.findall(code):
        for alias, path in flattened(tree):
            if alias == "*":
                module.globs.append(path[:-1])
            else:
                module.imports[alias] = path
            module.paths.append(path)
    module.paths += [tuple(path.split("::")) for path in re.findall(r"\b\w+(?:::\w+)+", USE.sub("", code))]
    folder = file.parent if file.stem in ("lib", "main", "mod") else file.with_suffix("")
    for child in module.children:
        flat = folder / f"{child}.rs"
        read(flat if flat.exists() else folder / child / "mod.rs", (*name, child), modules)


def home_of(path: Name, start: Name, modules: dict[Name, Module]) -> Name:
    """The module that defines what a path names. For another crate's item it is the last module on the way."""
    here = start
    for index, part in enumerate(path):
        module = modules[here]
        if part in ("crate", "super", "self"):
            here = {"crate": (), "super": here[:-1], "self": here}[part]
        elif part in module.children:
            here = (*here, part)
        elif part in module.imports and part not in module.items and module.imports[part][0] != part:
            return home_of(module.imports[part] + path[index + 1 :], here, modules)
        else:
            for glob in module.globs if index > 0 and part not in module.items else []:
                source = modules[home_of(glob, here, modules)]
                if source is not module and (part in source.items or part in source.imports):
                    return home_of(glob + path[index:], here, modules)
            break
    return here


def circles_in(root: Path) -> Iterator[str]:
    modules: dict[Name, Module] = {}
    read(root, (), modules)
    uses: dict[Name, dict[Name, str]] = defaultdict(dict)
    for name, module in modules.items():
        for path in module.paths:
            home = home_of(path, name, modules)
            depth = next((at for at, (own, other) in enumerate(zip(name, home, strict=False)) if own != other), None)
            if depth is not None:
                uses[name[: depth + 1]].setdefault(home[: depth + 1], f"{module.file} uses {'::'.join(path)}")
    while True:
        try:
            TopologicalSorter(uses).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
        links = list(pairwise(circle))
        yield " -> ".join("::".join(name) for name in circle) + "".join(f"\n    {uses[a][b]}" for a, b in links)
        del uses[links[-1][0]][links[-1][1]]


def main() -> int:
    top = Path(sys.argv[1]) if len(sys.argv) > 1 else Path()
    roots = sorted([*top.glob("*/src/lib.rs"), *top.glob("*/src/main.rs")])
    if not roots:
        sys.exit(f"there is no crate in {top.resolve()}; run this at the top of the checkout")
    circles = [circle for root in roots for circle in circles_in(root)]
    for circle in circles:
        print(circle)
    print(f"{len(circles)} circles of modules in {len(roots)} crates")
    return 1 if circles else 0


if __name__ == "__main__":
    sys.exit(main())
