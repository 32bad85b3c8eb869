"""Keeps the listing of what the user docs have shown, and finds the breaks that nobody announced.

A line is as in surface.py, with its kind in front: "python: elkhorn.open threads = [keyword] None".
"""

import re

from support.data import ROOT

LISTING = ROOT / "tests/surface/listing.txt"
FOR_CONTRIBUTORS = ("architecture.md", "contributing.md", "testing-elkhorn.md")

# The headers, --help and schema/ are user docs themselves.
SELF_DOCUMENTING = ("c", "command", "rpc")


def listed():
    return set(LISTING.read_text().splitlines())


def user_docs():
    pages = [page for page in ROOT.glob("docs/*.md") if page.name not in FOR_CONTRIBUTORS]
    return "\n".join(page.read_text() for page in [ROOT / "README.md", *pages])


def _changelog():
    return (ROOT / "CHANGELOG.md").read_text()


def _words_in_code(markdown):
    spans = re.findall(r"```.*?```|`[^`]+`", markdown, re.DOTALL)
    return set(re.findall(r"[\w-]+", " ".join(spans)))


def _name(line):
    """The kind, and then the parts of the name, from the outermost."""
    return tuple(re.findall(r"[\w-]+", line.partition(" = ")[0]))


def documented(surface, pages):
    """A parameter, an operator such as `len`, or a member of pycoral's goes with its owner."""
    class_headings = re.findall(r"^### (\w+)$", pages, re.MULTILINE)
    shown = _words_in_code(pages).union(class_headings)

    def is_shown(line):
        kind, _, rest = line.partition(": ")
        parts = [part for part in rest.split()[0].split(".") if not part.startswith("__")]
        if parts[1:3] in (["compat", "adapters"], ["compat", "pipeline"], ["compat", "utils"]):
            parts = parts[:5]
        return kind in SELF_DOCUMENTING or shown.issuperset(parts)

    return set(filter(is_shown, surface))


def _newest_entries(changelog):
    """The words in backticks of each item or paragraph."""
    newest = "".join(re.split(r"^## ", changelog, flags=re.MULTILINE)[:2])
    return [_words_in_code(entry) for entry in re.split(r"\n(?=\n|[-*|] )", newest)]


def unannounced(promises, surface, read_changelog=_changelog):
    """The promises that `surface` breaks, and that no entry of the changelog names."""
    broken = sorted(promises - surface)
    entries = _newest_entries(read_changelog()) if broken else []
    names = set(map(_name, surface))
    existing = {name[:length] for name in names for length in range(len(name) + 1)}

    def is_announced(line):
        name = _name(line)
        # Of a class that is gone, it is enough to name the class.
        length = next((n for n in range(2, len(name)) if name[:n] not in existing), len(name))
        with_owner = name[1:length][-2:]
        return any(entry.issuperset(with_owner) for entry in entries)

    return [line for line in broken if not is_announced(line)]


def update_listing(surface):
    """A name stays listed for as long as it works, even if the docs no longer show it."""
    old = listed()
    new = (old & surface) | documented(surface, user_docs()) | set(unannounced(old, surface))
    LISTING.write_text("".join(f"{line}\n" for line in sorted(new)))
