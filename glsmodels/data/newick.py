"""Reading a tree into arrays, from Newick or NEXUS text or from Biopython's objects."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import SigmaError, listing
from ..linalg.arrays import Array
from ..linalg.tree import follow, subtree_sums
from .trees import Tree

#: A quote within a word, as in O'Hara, opens nothing.
_QUOTED = r"""(?:(?<!\w)(?:'(?:[^']|'')*'|"(?:[^"]|"")*"))"""
_COMMENT = r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]"
_NOT_MARKS = bytes(set(range(256)) - set(b"(),:"))
_TO_COMMAS = str.maketrans("():", ",,,")


def read_tree(source: Any) -> Tree:
    """A tree from a path, Newick or NEXUS text, or a Biopython tree."""
    if isinstance(source, Tree):
        return source
    if hasattr(source, "root") and not isinstance(source, os.PathLike):
        return _flatten(source.root)
    if not isinstance(source, str | os.PathLike):
        raise SigmaError(
            f"tree must be a path, Newick text or a Biopython tree, not {type(source).__name__}."
        )
    text = str(source)
    if os.path.isfile(source) or not re.search(r"\(.*\)", text, re.DOTALL):
        try:
            text = Path(source).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise SigmaError(f"Cannot read the tree file {text!r} as UTF-8 text: {error}") from error
    text = re.sub(f"({_QUOTED})|{_COMMENT}", r"\1", text) if "[" in text else text
    text = text.strip().removeprefix("\ufeff")
    commands = [c for c in map(str.strip, re.findall(f"(?:{_QUOTED}|[^;'\"]+|['\"])+", text)) if c]
    translation: dict[str, str] = {}
    if text[:6].upper() == "#NEXUS":
        commands, translation = _nexus_trees(commands)
    if len(commands) != 1:
        raise SigmaError(f"Expected one Newick or NEXUS tree, and found {len(commands)}.")
    return _parse(commands[0], translation)


def _nexus_trees(commands: list[str]) -> tuple[list[str], dict[str, str]]:
    """The Newick text of the trees, and the names for which their labels stand."""
    trees, translation = [], {}
    for command in commands:
        keyword, rest = [*command.split(maxsplit=1), ""][:2]
        if keyword.lower() in ("tree", "utree"):
            trees.append(rest.partition("=")[2])
        elif keyword.lower() == "translate":
            words = [_unquote(word) for word in re.findall(rf"{_QUOTED}|[^\s,]+", rest)]
            translation = dict(zip(words[::2], words[1::2]))
    return trees, translation


def _unquote(word: str) -> str:
    quote = word[:1]
    return word[1:-1].replace(2 * quote, quote) if quote in ("'", '"') else word


def _parse(text: str, translation: dict[str, str]) -> Tree:
    """Cut Newick text at its marks. Labels in quotes, which may hold marks, give way to stand-ins."""
    names = dict(translation)

    def stand_in(match: re.Match) -> str:
        key, name = f"label@{len(names)}", _unquote(match.group())
        names[key] = translation.get(name, name)
        return key

    text = re.sub(_QUOTED, stand_in, text) if "'" in text or '"' in text else text
    if not text.lstrip().startswith("("):
        raise SigmaError(f"This is not a Newick or NEXUS tree: it starts with {text.lstrip()[:20]!r}.")
    text = "," + "".join(text.splitlines())  # a comma opens the root, as it does any other node
    marks = np.frombuffer(text.encode().translate(None, _NOT_MARKS), "S1")
    words = np.array([*map(str.strip, text.translate(_TO_COMMAS).split(",")[1:])], object)
    node, parent = _nodes(marks, words)
    length, is_length = np.full(len(parent), np.nan), marks == b":"
    length[node[is_length]] = _lengths(words[is_length])
    labels, is_named = np.full(len(parent), None), ~is_length & (words != "")
    is_inner = is_named & (marks == b")")
    is_named[is_inner] = pd.isna(pd.to_numeric(words[is_inner], errors="coerce"))  # else a support value
    labels[node[is_named]] = [names.get(word, word) for word in words[is_named]] if names else words[is_named]
    return _tree(parent, length, labels)


def _nodes(marks: Array, words: Array) -> tuple[Array, Array]:
    """The node, in preorder, of the word after each mark; and each node's parent."""
    is_opening, is_length = marks == b"(", marks == b":"
    depth, opens = np.cumsum(1 * is_opening - (marks == b")")), is_opening | (marks == b",")
    if depth[-1] or depth.min() or np.count_nonzero(opens & (depth == 0)) > 1:
        raise SigmaError("Cannot read the tree: its brackets do not match.")
    misplaced = (is_opening[1:] & ~(opens & (words == ""))[:-1]) | (is_length[1:] & is_length[:-1])
    if misplaced.any():
        raise SigmaError(f"Cannot read the tree: a comma is missing after {words[misplaced.argmax()]!r}.")
    place = depth * len(marks) + np.arange(len(marks))
    order = np.argsort(place[opens])

    def last_opened(places: Array) -> Array:
        """At the same depth, up to each place."""
        return order[np.searchsorted(place[opens][order], places, side="right") - 1]

    return last_opened(place), np.append(0, last_opened(place[opens][1:] - len(marks)))


def _lengths(words: Array) -> Array:
    with suppress(ValueError):
        if np.isfinite(lengths := words.astype(float)).all():
            return lengths
    bad = words[~np.isfinite(pd.to_numeric(words, errors="coerce"))]
    raise SigmaError(f"The tree has a branch length that is not a number: {listing(bad, 3)}.")


def _flatten(root: Any) -> Tree:
    """Walk with a stack, as Biopython's own walks recurse."""
    nodes: list[tuple] = []
    stack = [(root, 0)]
    while stack:
        clade, parent = stack.pop()
        stack += [(child, len(nodes)) for child in clade.clades[::-1]]
        nodes.append((parent, clade.branch_length, clade.name))
    parents, lengths, labels = zip(*nodes)
    return _tree(np.array(parents), np.array(lengths, float), np.array(labels, object))


def _tree(parent: Array, length: Array, labels: Array) -> Tree:
    length[0] = 0
    if not (length >= 0).all() or not length.any():
        bad = np.flatnonzero(~(length >= 0))
        fault = "negative branch lengths" if (length < 0).any() else "no branch lengths"
        where = [labels[i] or "an inner node" for i in bad[:7]]
        raise SigmaError(
            f"The tree has {fault}{f' above {listing(where)}' * bool(where)}. Give every branch one."
        )
    nodes = np.arange(len(parent))
    last = nodes.copy()
    np.maximum.at(last, parent, nodes)
    end, tips = follow(last) + 1, np.flatnonzero(last == nodes)
    sampled = subtree_sums(end, last == nodes)
    return Tree(parent, length, end, labels, nodes, sampled, tips, pd.Index(labels[tips], dtype=object))
