"""Reading a tree with Biopython, and flattening it into arrays."""

import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import SigmaError, import_extra, listing
from ..linalg.grouping import argsort, run_positions, run_starts
from ..linalg.tree import follow, subtree_sums
from .trees import Tree

_QUOTED = r"""(?:'(?:[^']|'')*'|"(?:[^"]|"")*")"""
_COMMENT = r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]"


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
    commands = [c for c in map(str.strip, re.findall(f"(?:{_QUOTED}|[^;'\"])+", text)) if c]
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
    quote = word[:1]
    return word[1:-1].replace(2 * quote, quote) if quote in ("'", '"') else word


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
        stack += clade.clades[::-1]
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
    nodes = np.arange(len(parent))
    last = nodes.copy()
    np.maximum.at(last, parent, nodes)
    end = follow(last) + 1
    sampled = subtree_sums(end, children == 0)
    return Tree(parent, length, end, names, nodes, sampled, tips, pd.Index(names[tips], dtype=object))
