"""The columns that terms expand to. patsy chooses the contrasts; filling them in is vectorised here."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ..errors import FormulaError, listing
from ..linalg.arrays import Array
from .formula import Term


@dataclass(frozen=True)
class Shape:
    """What patsy needs to know of a factor: its number of columns, or its levels and contrast."""

    width: int = 1
    levels: tuple | None = None
    contrast: Any = None
    #: Tells apart levels that compare equal and print differently, such as 1 and 1.0.
    level_type: str = ""

    def __reduce__(self) -> tuple:
        # Once coded, the contrast lives on as a matrix in its `Block`; patsy's own do not pickle.
        return Shape, (self.width, self.levels, None, self.level_type)


@dataclass(frozen=True)
class Block:
    """A run of columns: all products of one column from each factor, the first varying fastest."""

    term: Term
    columns: slice
    contrasts: dict[str, Array | None] = field(hash=False)  # None for a numeric factor


@dataclass(frozen=True)
class Coding:
    """The names and blocks of a design matrix. Unlike patsy's `DesignInfo`, it pickles."""

    names: tuple[str, ...]
    blocks: tuple[Block, ...]
    #: Whether factors are coded beside an intercept that has no column, since it is absorbed.
    implies_intercept: bool = False

    def only(self, term: Term) -> tuple[slice, Coding]:
        """Where a term's columns are, and their coding on their own."""
        blocks = [block for block in self.blocks if block.term == term]
        start, stop = (blocks[0].columns.start, blocks[-1].columns.stop) if blocks else (0, 0)
        return slice(start, stop), Coding(self.names[start:stop], _moved(blocks, start))

    def without_intercept(self) -> Coding:
        """The same columns but for the first, which is the intercept."""
        return Coding(self.names[1:], _moved(self.blocks[1:], 1), implies_intercept=True)

    def fill(self, values: Mapping[str, Array], out: Array) -> Array:
        """Write the design into `out`, from level codes and from numbers with a column each."""
        for block in self.blocks:
            if len(block.term) == 1 and block.contrasts.get(block.term[0], ()) is None:
                out[:, block.columns] = values[block.term[0]]
                continue
            choices = [_columns(values[code], contrast) for code, contrast in block.contrasts.items()]
            for column, parts in zip(out.T[block.columns], itertools.product(*reversed(choices))):
                if not parts:
                    column[:] = 1
                for i, (source, codes) in enumerate(parts):
                    if i:
                        column *= source if codes is None else source.take(codes)
                    elif codes is None:
                        column[:] = source
                    else:
                        source.take(codes, out=column, mode="clip")
        return out


def _moved(blocks: Iterable[Block], by: int) -> tuple[Block, ...]:
    return tuple(Block(b.term, slice(b.columns.start - by, b.columns.stop - by), b.contrasts) for b in blocks)


def _columns(value: Array, contrast: Array | None) -> list[tuple[Array, Array | None]]:
    if contrast is None:
        return [(column, None) for column in value.T]
    if value.ndim == 2:  # a mixture of levels
        return [(column, None) for column in (value @ contrast).T]
    return [(column, value) for column in contrast.T]


class _Stand:
    """Stands in for a factor, by patsy's factor protocol, so that patsy need not scan the data."""

    origin = None

    def __init__(self, code: str, shape: Shape) -> None:
        self.code, self.shape = code, shape

    def name(self) -> str:
        return self.code

    def memorize_passes_needed(self, state: dict, eval_env: Any) -> int:
        return 0

    def eval(self, state: dict, data: Any) -> Any:
        if self.shape.levels is None:
            return np.zeros((1, self.shape.width))
        return patsy.builtins.C([], self.shape.contrast, self.shape.levels)


def categorical_shape(levels: pd.Index, contrast: Any = None) -> Shape:
    """The shape of a factor with these levels."""
    return Shape(levels=tuple(levels.tolist()), contrast=contrast, level_type=str(levels.dtype))


def recounted(contrast: Any, every: pd.Index, used: pd.Index, code: str) -> Any:
    """A contrast that counts to its reference among `every` level, for a factor with only those `used`."""
    attribute = {patsy.Treatment: "reference", patsy.Sum: "omit"}.get(type(contrast))
    level = getattr(contrast, attribute) if attribute else None
    if level is None or len(used) == len(every):
        return contrast
    if level not in every.tolist() and isinstance(level, int) and -len(every) <= level < len(every):
        level = every.tolist()[level]
    if level not in used.tolist():
        raise FormulaError(
            f"The reference level of {code}, {level!r}, is in none of the rows that are fitted. "
            f"Choose one of {listing(used)}."
        )
    return type(contrast)(level)


def code_terms(terms: tuple[Term, ...], shapes: Mapping[str, Shape]) -> Coding:
    """Let patsy code the terms."""
    reusable = all(shape.contrast is None and len(shape.levels or ()) < 100 for shape in shapes.values())
    return (_cached_coding if reusable else _coding)(terms, tuple(shapes.items()))


def _coding(terms: tuple[Term, ...], shapes: tuple[tuple[str, Shape], ...]) -> Coding:
    stands = {code: _Stand(code, shape) for code, shape in shapes}
    termlist = [patsy.Term([stands[code] for code in term]) for term in terms]
    try:
        (info,) = patsy.design_matrix_builders([termlist], lambda: iter([{}]), patsy.EvalEnvironment([]))
    except patsy.PatsyError as error:
        raise FormulaError(f"Cannot code the formula's categories: {error.message}.") from error
    blocks, start = [], 0
    for term, subterms in info.term_codings.items():
        for subterm in subterms:
            coded = subterm.contrast_matrices
            contrasts = {
                f.code: coded[f].matrix.astype(float) if f in coded else None for f in subterm.factors
            }
            columns = slice(start, start + subterm.num_columns)
            blocks.append(Block(tuple(factor.code for factor in term.factors), columns, contrasts))
            start = columns.stop
    return Coding(tuple(info.column_names), tuple(blocks))


_cached_coding = lru_cache(maxsize=256)(_coding)


def neutral_recoding(coding: Coding, shapes: Mapping[str, Shape]) -> Array:
    """M such that XM codes every factor as differences from its first level, centred over the levels.

    Hypotheses built on XM are the same whatever contrasts the formula chose. Columns are linear in
    each factor, so M follows from both codings of a few random mixtures of levels.
    """
    p = len(coding.names)
    random = np.random.default_rng(0)
    values = {}
    for code, shape in shapes.items():
        draws = random.standard_normal((2 * p + 10, len(shape.levels) if shape.levels else shape.width))
        values[code] = (
            draws + (1 - draws.sum(axis=1, keepdims=True)) / draws.shape[1] if shape.levels else draws
        )
    blocks = [
        Block(b.term, b.columns, {f: _neutral(c) for f, c in b.contrasts.items()}) for b in coding.blocks
    ]
    given = coding.fill(values, np.empty((2 * p + 10, p)))
    neutral = Coding(coding.names, tuple(blocks)).fill(values, np.empty_like(given))
    if coding.implies_intercept:
        given, neutral = given - given.mean(axis=0), neutral - neutral.mean(axis=0)
    recoding = np.linalg.lstsq(given, neutral)[0]
    return np.where(abs(recoding) > 1e-11, recoding, 0)


def _neutral(contrast: Array | None) -> Array | None:
    if contrast is None:
        return None
    levels, columns = contrast.shape
    if columns == levels:
        return np.eye(levels)
    differences = np.eye(levels)[:, 1:] if columns == levels - 1 else contrast
    return differences - differences.mean(axis=0)
