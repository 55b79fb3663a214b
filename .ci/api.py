#!/usr/bin/env python3
"""Holds the `microrig` crate to the public API of the last release, which .ci/released-api.txt lists.

The API is what rustdoc shows of the crate, re-exported types included, so this reads the pages of `cargo doc`. Each
promise is one line, which names no module of the inner crates: code may move freely. A released line that is gone has
been removed or changed, and fails. New lines pass. What must not grow (an exhaustive enum, a struct that can be written
as a literal, the methods that a trait requires) has a line that lists all its members, so an addition there fails too.

    api.py DOC_FOLDER             compares
    api.py DOC_FOLDER --release   writes the listing, for a new release
"""

import argparse
import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LISTING = Path(__file__).with_name("released-api.txt")
PART = re.compile(
    r'<h2 id="(?P<heading>[^"]+)" class="[^"]*section-header'
    r'|<(?:section|span) id="(?P<id>[^"]+)" class="[^"]*">(?:(?!<section|<h2).)*?'
    r'(?:<h[34] class="code-header">(?P<header>.*?)</h[34]>|<code>(?P<field>.*?)</code>)',
    re.DOTALL,
)
# These follow from other lines, or belong to another type.
DERIVED_SECTIONS = ("blanket-implementations", "deref-methods")
# The other automatic traits are unstable, or change with any private field.
PROMISED_AUTO_TRAITS = re.compile(r"impl(<.*>)? (Send|Sync|Unpin) for")


def text_of(markup: str) -> str:
    """Code on one line, however rustdoc wrapped it."""
    markup = re.sub(r'<summary.*?</summary>|<a href="#" class="tooltip".*?</a>', "", markup, flags=re.DOTALL)
    text = " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup.replace("<div", " <div"))).split())
    return re.sub(r"(?<=\() |, (?=\))|,(?= \})|,$", "", text)


def signature(markup: str) -> str:
    """Without the names of parameters, which no caller writes."""
    text = text_of(markup)
    return re.sub(r"(?<=\(|\s)(?<!const )[a-z_][a-z0-9_]*: ", "", text) if " fn " in f" {text}" else text


def promises_of(page: str) -> Iterator[str]:
    found = re.search(r'<pre class="rust item-decl"><code>(.*?)</code></pre>', page, re.DOTALL)
    if not found:
        return
    declaration = text_of(found[1])
    has_members = re.search(r"\bpub (unsafe )?(struct|enum|trait) [^(]*\{", declaration)
    # A type that may grow promises no more than one that may not, so the attribute is left out.
    head = declaration.split(" {")[0] if has_members else signature(found[1])
    yield re.sub(r"#\[non_exhaustive\] ?", "", head)

    members, heading, block = [], "", ""
    for part in PART.finditer(page, found.end()):
        if part["heading"]:
            heading = part["heading"]
            continue
        kind, _, name = part["id"].partition(".")
        code = signature(part["header"] or part["field"] or "")
        if heading.startswith(DERIVED_SECTIONS):
            continue
        if kind.startswith("impl-"):
            block = code
            is_promised = heading != "synthetic-implementations" or PROMISED_AUTO_TRAITS.match(code)
            if heading != "implementations" and is_promised and "StructuralPartialEq" not in code:
                yield code
        elif kind == "variant":
            variant, _, field = name.partition(".field.")
            if field:
                yield f"variant {variant} has {code}"
            else:
                members.append(variant)
                yield f"variant {variant}"
                shape = re.search(rf"(#\[non_exhaustive\] ?)?\b{variant}( \{{.*?\}}|\(.*?\)(?=,| \}}))?", declaration)
                if shape and shape[2] and not shape[1]:
                    yield f"variant {variant} is exactly{' ' * shape[2].startswith('(')}{shape[2]}"
        elif kind == "structfield":
            members.append(name)
            yield f"field {code}"
        elif heading.startswith(("required-", "provided-")):
            if heading.startswith("required-"):
                members.append(name)
            yield code
        elif heading == "implementations":
            yield code
        elif kind == "associatedtype":
            yield f"{block}: {code}"

    may_grow = "#[non_exhaustive]" in declaration.split("pub ")[0] or re.search(
        r"/\* private fields|// some", declaration
    )
    if has_members and not may_grow:
        yield f"{'requires' if has_members[2] == 'trait' else 'has'} exactly: {', '.join(sorted(members))}"


def listing_of(docs: Path) -> set[str]:
    crate = docs / "microrig"
    # Only this index is sure to be fresh: rustdoc leaves the pages of removed items behind.
    pages = re.findall(r'<li><a href="([^"#]+\.html)">([^<]+)</a>', (crate / "all.html").read_text())
    return {f"{item}: {promise}" for page, item in pages for promise in promises_of((crate / page).read_text())}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("docs", type=Path, help="where `cargo doc` wrote, such as target/doc")
    parser.add_argument("--release", action="store_true", help="write the listing")
    arguments = parser.parse_args()
    current = listing_of(arguments.docs)
    if arguments.release:
        LISTING.write_text("".join(f"{line}\n" for line in sorted(current)))
        return 0
    released = set(LISTING.read_text().splitlines())
    broken = sorted(released - current)
    for line in broken:
        print(f"removed or changed: {line}")
    print(f"{len(broken)} of the release's {len(released)} promises are broken, and {len(current - released)} are new")
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
