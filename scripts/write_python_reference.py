"""Writes docs/python-api.md from the package's public names, signatures and docstrings."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/python-api.md"
MODULES = ("elkhorn", "elkhorn.vision", "elkhorn.sim", "elkhorn.testing", "elkhorn.compat")

# The other classes' objects come from calls, and what their constructors take is private.
CONSTRUCTED = ("Model", "Simulator", "Vectors", "Interpreter", "InterpreterWithCustomOps")
PRIVATE_BASES = ("Record", "Runnable", "Handle", "ABC")

PREFACE = """\
# The Python reference

[Running models](running.md) is the guide. Times are in seconds. An `Array` is a NumPy array, a
`Named` is a tuple that a tensor's name also indexes, and `Outputs` is a `Named[Array]`. The package
is typed, so your editor has each parameter's type.

`make surface` writes this page from the docstrings.
"""


def parameters(function: griffe.Function) -> str:
    """As in the source, without `self` and the annotations."""
    kinds, words = griffe.ParameterKind, []
    for each in function.parameters:
        if each.kind is kinds.keyword_only and not any(word[0] == "*" for word in words):
            words.append("*")
        if stars := {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(each.kind):
            words.append(stars + each.name)
        elif each.name not in ("self", "cls"):
            words.append(each.name if each.default is None else f"{each.name}={each.default}")
    return ", ".join(words)


def signature(member: Any) -> str:
    if member.is_function:
        owner = f"{member.parent.name}." if "classmethod" in member.labels else ""
        result = "" if str(member.returns) == "None" else f" -> {member.returns}"
        return f"{owner}{member.name}({parameters(member)}){result}"
    if member.annotation:
        return f"{member.name}: {member.annotation}"
    is_constant = isinstance(member.value, str) or str(member.value).startswith("Literal")
    return f"{member.name} = {member.value}" if is_constant else member.name


def text(member: Any) -> str:
    if member.is_attribute and str(member.value).startswith("_Seconds("):
        return ast.literal_eval(member.value.arguments[0])
    return member.docstring.value if member.docstring else ""


def item(member: Any) -> str:
    words = " ".join(text(member).split())
    return f"- `{signature(member)}`" + (f"<br>{words}" if words else "")


def members_of(kind: Any) -> list[Any]:
    """Attributes and then methods, with those that it has from a private base."""
    members = dict(kind.members)
    for base in kind.resolved_bases:
        if base.name in PRIVATE_BASES:
            members |= {
                name: each
                for name, each in base.members.items()
                if name not in members or not members[name].docstring
            }
        if base.name == "Runnable":  # whose members are what most readers look for
            members = dict.fromkeys(base.members) | members
    public = (each for name, each in members.items() if name[0] != "_" or name == "__call__")
    return sorted(public, key=lambda each: each.is_function)


def base_names(kind: Any) -> Iterator[str]:
    """A base that is private by its name gives way to its own bases."""
    for base in kind.bases:
        name = str(base).partition("[")[0]
        if name.startswith("_"):
            yield from base_names(next(each for each in kind.mro() if each.name == name))
        elif name not in PRIVATE_BASES:
            yield name


def class_section(kind: Any) -> Iterator[str]:
    yield f"### {kind.name}"
    if kind.name in CONSTRUCTED:
        yield f"`{kind.name}({parameters(kind['__init__'])})`"
    bases = [f"`{name}`" for name in base_names(kind)]
    yield text(kind)
    yield f"Derives from {' and '.join(bases)}." if bases else ""
    yield "\n".join(map(item, members_of(kind)))


def pycoral_modules(package: Any) -> Iterator[str]:
    """pycoral's own manual describes these."""
    for name, module in sorted(package.members.items()):
        if name[0] == "_" or module.is_alias or not module.is_module:
            continue
        if module.is_init_module:
            yield from pycoral_modules(module)
        elif module.exports:
            names = ", ".join(f"`{each}`" for each in module.exports)
            yield f"- `{module.path.removeprefix('elkhorn.compat.')}`: {names}"


def module_section(module: Any) -> Iterator[str]:
    yield f"## {module.path}"
    yield text(module)
    if module.name == "compat":
        yield "\n".join(pycoral_modules(module))
        yield "It also has:"
    members = [module[str(name)] for name in module.exports]
    yield "\n".join(item(each) for each in members if not each.is_class)
    classes = [each for each in members if each.is_class]
    for kind in sorted(classes, key=lambda kind: kind.name.endswith(("Error", "Warning"))):
        yield from class_section(kind)


def reference() -> str:
    package = griffe.load("elkhorn", search_paths=[ROOT / "python"], allow_inspection=False)
    sections = (module_section(package.modules_collection[name]) for name in MODULES)
    paragraphs = [paragraph for section in sections for paragraph in section if paragraph]
    return "\n".join([PREFACE, "\n\n".join(paragraphs), ""])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
