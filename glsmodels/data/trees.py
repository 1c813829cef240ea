"""Reading a tree with Biopython, and flattening it into arrays."""

import io
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import SigmaError, import_extra, listing
from ..linalg.arrays import Array
from ..linalg.grouping import argsort, run_positions, run_starts
from ..linalg.tree import follow

_QUOTED = r"'(?:[^']|'')*'"
_COMMENT = r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]"


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in preorder: each one's parent, depth and the node after its last descendant; and tip names."""

    parent: Array
    depth: Array
    end: Array
    tips: Array
    names: pd.Index

    def __repr__(self) -> str:
        return f"<tree of {len(self.tips):,} tips>"

    def find(self, labels: pd.Index) -> Array:
        """The node of each label. As in Newick, an underscore and a space are the same."""
        names, tips = self.names, self.tips
        if not (names.is_unique and ((found := names.get_indexer(labels)) >= 0).all()):
            names, wanted = _plain(names), _plain(labels)
            repeated = names.duplicated(keep=False)
            if (ambiguous := wanted.isin(names[repeated])).any():
                raise SigmaError(f"The tree has several tips called {listing(labels[ambiguous])}.")
            tips, found = tips[~repeated], names[~repeated].get_indexer(wanted)
        if (found < 0).any():
            raise SigmaError(
                f"{(found < 0).sum():,} species are not in the tree: {listing(labels[found < 0])}. Its tips "
                f"are {listing(self.names, 3)}. Correct the names, or leave those rows out with subset=."
            )
        return tips[found]

    def shared_depth(self, a: Array, b: Array) -> Array:
        """The depth of the last common ancestor: the shallowest fork between the two in preorder."""
        first, last = np.minimum(a, b), np.maximum(a, b)
        level = np.maximum(np.frexp(last - first)[1] - 1, 0)
        forks = self._forks
        fork = np.minimum(forks[level, np.minimum(first + 1, last)], forks[level, last + 1 - (1 << level)])
        return np.where(first == last, self.depth[first], fork)

    @cached_property
    def _forks(self) -> Array:
        """Row k has the least depth of a parent among each 2ᵏ consecutive nodes."""
        rows = [self.depth[self.parent]]
        while (span := 2 ** (len(rows) - 1)) < len(self.depth):
            rows.append(np.minimum(rows[-1], np.roll(rows[-1], -span)))
        return np.array(rows)


def _plain(names: pd.Index) -> pd.Index:
    return pd.Index([str(name).replace("_", " ").strip() for name in names.tolist()], dtype=object)


def read_tree(source: Any) -> Tree:
    """A tree from a path, Newick or NEXUS text, or a Biopython tree."""
    if isinstance(source, Tree):
        return source
    if hasattr(source, "root") and not isinstance(source, os.PathLike):
        return _flatten(source.root, {})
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
    text = re.sub(f"({_QUOTED})|{_COMMENT}", r"\1", text).strip().removeprefix("\ufeff")
    commands = [c for c in map(str.strip, re.findall(f"(?:{_QUOTED}|[^;'])+", text)) if c]
    translation: dict[str, str] = {}
    if text[:6].upper() == "#NEXUS":
        commands, translation = _nexus_trees(commands)
    if len(commands) != 1:
        raise SigmaError(f"Expected one tree, and found {len(commands)}. Pick one with Bio.Phylo.parse.")
    return _flatten(*_parse(commands[0], translation))


def _nexus_trees(commands: list[str]) -> tuple[list[str], dict[str, str]]:
    """The Newick text of the trees, for Biopython's Newick parser: its NEXUS one recurses."""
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
    return word[1:-1].replace("''", "'") if word.startswith("'") else word


def _parse(text: str, translation: dict[str, str]) -> tuple[Any, dict[str, str]]:
    """Parse Newick, with stand-ins for labels in quotes or with spaces, which the parser would mangle."""
    names = dict(translation)

    def stand_in(match: re.Match) -> str:
        key, name = f"label@{len(names)}", _unquote(match.group())
        names[key] = translation.get(name, name)
        return key

    text = re.sub(_QUOTED, stand_in, text)
    if re.search(r"\s", text):
        text = re.sub(r"(?<=[(,])\s*[^\s(),:]+(?: +[^\s(),:]+)+", stand_in, text)
        text = re.sub(r"\s+", "", text)
    if bad := re.search(r":(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?:[,)]|$))[^,()]*", text):
        raise SigmaError(f"The tree has a branch length that is not a number: {bad.group()!r}.")
    if not text.startswith("("):
        raise SigmaError(f"This is not a Newick or NEXUS tree: it starts with {text[:20]!r}.")
    newick = import_extra("Bio.Phylo.NewickIO", "phylo")
    try:
        return next(newick.parse(io.StringIO(text + ";"))).root, names
    except (newick.NewickError, ValueError) as error:
        raise SigmaError(f"Cannot read the tree: {error}") from error


def _flatten(root: Any, translation: dict[str, str]) -> Tree:
    """Walk with a stack, as Biopython's own walks recurse."""
    counts, lengths, labels, stack = [], [], [], [root]
    while stack:
        clade = stack.pop()
        stack += clade.clades
        counts.append(len(clade.clades))
        lengths.append(clade.branch_length)
        labels.append(clade.name)
    children, length, names = np.array(counts), np.array([0.0, *lengths[1:]], float), np.array(labels, object)
    if translation:
        names = np.array([translation.get(label, label) for label in labels], object)
    # Each node leaves the stack from a known height, and there the pushes and pops take turns.
    height = np.cumsum(children - 1) - (children - 1)
    pusher = np.repeat(np.arange(len(children)), children)
    pushed_to = height[pusher] + run_positions(run_starts(pusher))
    parent = np.zeros(len(children), np.intp)
    parent[1 + argsort([height[1:]], len(pusher))] = pusher[argsort([pushed_to], len(pusher))]
    tips = np.flatnonzero(children == 0)
    if not (length >= 0).all() or not length.any():
        bad = np.flatnonzero(~(length >= 0))
        fault = "negative branch lengths" if (length < 0).any() else "no branch lengths"
        where = [names[i] or "an inner node" for i in bad[:7]]
        raise SigmaError(
            f"The tree has {fault}{f' above {listing(where)}' * bool(where)}. Give every branch one."
        )
    depth, ancestor = length, parent
    while ancestor.any():
        depth, ancestor = depth + depth[ancestor], ancestor[ancestor]
    last = np.arange(len(parent))
    np.maximum.at(last, parent, last.copy())
    return Tree(parent, depth, follow(last) + 1, tips, pd.Index(names[tips], dtype=object))
