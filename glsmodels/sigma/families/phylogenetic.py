"""Covariance among species that share a history."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from ...data.trees import read_tree
from ...errors import OptionError, SigmaError, choose, listing
from ...linalg.arrays import Array
from ...linalg.tree import follow
from ..forms.entries import Form
from ..forms.tree import Brownian, Reverting, path_length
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

    def __post_init__(self) -> None:
        vars(self).update(
            model=choose("model", self.model, ("brownian", "lambda", "ou")), tree=read_tree(self.tree)
        )
        for name, model in (("lambda_", "lambda"), ("alpha", "ou")):
            if getattr(self, name) is not None and self.model != model:
                raise OptionError(f"{name}= belongs to model={model!r}.")

    def form(self) -> Form:
        if self.model == "ou":
            return Reverting(self.tree, self.alpha)
        return Brownian(self.tree, self.lambda_ if self.model == "lambda" else 1.0)

    def distance(self, a: Rows, b: Rows) -> Array:
        """The length of the path between rows."""
        return path_length(self.tree, a, b)

    def learn(self, columns: Sources) -> Self:
        return self._replace(height=float(self.tree.depth.max()))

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
                    Log(1 / self.height), 0.0, (-10.0, 16.0), tries=(-3, -1, 0.5, 2, 3.5, 5, 8), searches=2
                )
            }
        return (
            {"lambda_": replace(share(0.5, (0.1, 0.6, 0.95)), searches=2)} if self.model == "lambda" else {}
        )

    def report(self, variance: float) -> Report:
        return {name.removesuffix("_"): entry for name, entry in super().report(variance).items()}
