"""Covariance among species that share a history."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from ...data.trees import read_tree
from ...errors import OptionError, SigmaError, choose, listing
from ...linalg.arrays import Array
from ...linalg.factor import Factor
from ...linalg.tree import TreeFactor, TreeLayout, follow
from ..parameters import Log, Parameter, Value, column, share
from ..rows import Rows
from ..structure import Refuse, Report, Sources, Structure, learnt


@dataclass(frozen=True)
class Phylogenetic(Structure):
    """The covariance of a trait that evolved along a tree, in time and memory linear in the tips.

    Parameters
    ----------
    tree : path, str or Biopython tree
        A Newick or NEXUS file or text, with branch lengths. It need not be ultrametric or binary,
        and tips without data are ignored. A branch above the root is ignored too.
    tip : str, default "species"
        The column of tip names. Underscores match spaces.
    model : {"brownian", "lambda", "ou"}
        The shared path length; the same with covariances between species multiplied by Pagel's λ;
        or a stationary Ornstein-Uhlenbeck process, exp(−α · path distance).
    lambda_, alpha : float, optional
        Fix λ or α.
    by : str or list of str, optional
        Gives each level its own parameters and variance.
    """

    tree: Any
    tip: str = column("species")
    model: str = "brownian"
    _: KW_ONLY
    lambda_: Value = None
    alpha: Value = None
    height: float = learnt()

    has_smoother = True

    def __post_init__(self) -> None:
        vars(self).update(
            model=choose("model", self.model, ("brownian", "lambda", "ou")), tree=read_tree(self.tree)
        )
        for name, model in (("lambda_", "lambda"), ("alpha", "ou")):
            if getattr(self, name) is not None and self.model != model:
                raise OptionError(f"{name}= belongs to model={model!r}.")

    def cov(self, a: Rows, b: Rows) -> Array:
        if self.model == "ou":
            return np.exp(-self.alpha * self.distance(a, b))
        shared = self._shared(a, b)
        return shared if self.model == "brownian" else np.where(a.same(b, "tip"), 1, self.lambda_) * shared

    def distance(self, a: Rows, b: Rows) -> Array:
        """The length of the path between rows."""
        return self.tree.depth[a.tip] + self.tree.depth[b.tip] - 2 * self._shared(a, b)

    def _shared(self, a: Rows, b: Rows) -> Array:
        if a is b:
            return self.tree.depth[a.tip]
        return a.remember(b, "shared", lambda a, b: self.tree.shared_depth(a.tip, b.tip))

    def learn(self, columns: Sources) -> Self:
        return self.replace(height=float(self.tree.depth.max()))

    def features(self, columns: Sources) -> dict[str, Array]:
        names = columns["tip"]
        return {"tip": self.tree.find(names.used_levels())[names.codes()]}

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        if not is_alone:
            return
        refuse(rows.tip, "A repeated species makes Σ singular. Add + Identity(), or average its rows.")
        if self.model == "lambda" and self.lambda_ != 1:
            return
        depth, parent = self.tree.depth, self.tree.parent
        place = follow(np.where(depth - depth[parent] <= 1e-13 * self.height, parent, np.arange(len(depth))))
        place = place[rows.tip]
        twins = (np.bincount(place)[place] > 1) | ((place == 0) & (self.model != "ou"))
        if twins.any():
            names = self.tree.names[np.searchsorted(self.tree.tips, rows.tip[twins])]
            raise SigmaError(
                f"Branches of length zero make Σ singular: {listing(names)} lie at no distance from one "
                "another or from the root. Add + Identity(), or lengthen those branches."
            )

    def parameters(self) -> dict[str, Parameter]:
        if self.model == "ou":
            return {
                "alpha": Parameter(
                    Log(1 / self.height), 0.0, (-10.0, 16.0), tries=(-3, -1, 0.5, 2, 3.5, 5, 8)
                )
            }
        return {"lambda_": share(0.5, (0.1, 0.6, 0.95))} if self.model == "lambda" else {}

    @property
    def searches(self) -> int:
        return 2

    def report(self, variance: float) -> Report:
        return {name.removesuffix("_"): entry for name, entry in super().report(variance).items()}

    def prepare(self, rows: Rows, noisy: bool) -> TreeLayout:
        return TreeLayout(self.tree.parent, self.tree.end, rows.tip)

    def fast_factor(self, prepared: TreeLayout, noise: Array | None) -> Factor:
        depth = self.tree.depth[prepared.node]
        if self.model == "lambda":
            depth = np.where(prepared.is_row, depth, self.lambda_ * depth)
        length = np.maximum(depth - np.append(depth, -np.inf if self.model == "ou" else 0)[prepared.above], 0)
        # A trace of noise makes a row's information finite, and changes no digit.
        trace = np.full(len(prepared.row_items), 1e-40 * (1 if self.model == "ou" else self.height))
        noise = trace if noise is None else noise + trace
        if self.model == "ou":
            return TreeFactor(
                prepared, np.exp(-self.alpha * length), -np.expm1(-2 * self.alpha * length), noise
            )
        return TreeFactor(prepared, np.ones(len(length)), length, noise)
