"""Covariance among species that share a history."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import scipy

from ...data.newick import read_tree
from ...data.trees import Tree
from ...errors import OptionError, SigmaError, choose, listing
from ...linalg.arrays import Array
from ...linalg.tree import follow, path_sums
from ..forms.entries import Form
from ..forms.tree import Brownian, Reverting, path_length
from ..parameters import Log, Logit, Parameter, Value, column
from ..rows import Rows
from ..structure import Refuse, Report, Sources, Structure, learnt

#: The field that holds each model's parameter.
FIELDS = {
    "brownian": "",
    "lambda": "lambda_",
    "ou": "alpha",
    "kappa": "kappa",
    "delta": "delta",
    "eb": "rate",
}
#: The values that make sense, and within them the range that phylolm searches. Rates are per mean depth.
DOMAINS = {"lambda_": (0, 1), "kappa": (0, np.inf), "delta": (1e-300, np.inf), "rate": (-np.inf, np.inf)}
BOUNDS = {"lambda_": (0.0, 1.0), "kappa": (0.0, 1.0), "delta": (1e-5, 3.0), "rate": (-3.0, 0.0)}


@dataclass(frozen=True)
class Phylogenetic(Structure):
    """The covariance of a trait that evolved along a tree, in time and memory linear in the tips.

    Parameters
    ----------
    tree : path, str or Biopython tree
        A Newick or NEXUS file or text, with branch lengths. It need not be ultrametric or binary.
        The fit is that of the tree pruned to the species with data, rooted at their common ancestor.
    tip : str, default "species"
        The column of tip names. Underscores match spaces.
    model : {"brownian", "lambda", "ou", "kappa", "delta", "eb"}
        The shared path length; the same with covariances between species multiplied by Pagel's λ; a
        stationary Ornstein-Uhlenbeck process, exp(−α · path distance); branch lengths to the power κ;
        depths to the power δ; or an early burst, whose variance accrues as exp(rate · depth).
    lambda_, alpha, kappa, delta, rate : float, optional
        Fix the model's parameter.
    bounds : (float, float), optional
        The range in which λ, κ, δ or the rate is estimated. The defaults are phylolm's: 0 to 1 for λ and
        κ, up to 3 for δ, and from −3 over the mean depth of the tips to 0 for the rate.
    by : str or list of str, optional
        Gives each level its own parameters and variance.
    """

    tree: Any
    tip: str = column("species")
    model: str = "brownian"
    _: KW_ONLY
    lambda_: Value = None
    alpha: Value = None
    kappa: Value = None
    delta: Value = None
    rate: Value = None
    bounds: tuple[float, float] | None = None
    clade: Tree = learnt()
    height: float = learnt()
    limits: tuple[float, float] = learnt()

    def __post_init__(self) -> None:
        vars(self).update(model=choose("model", self.model, FIELDS), tree=read_tree(self.tree))
        for model, name in FIELDS.items():
            if name and getattr(self, name) is not None and self.model != model:
                raise OptionError(f"{name}= belongs to model={model!r}.")
        if self.bounds is not None:
            if FIELDS[self.model] not in BOUNDS:
                raise OptionError("bounds= belongs to the models 'lambda', 'kappa', 'delta' and 'eb'.")
            if not (self._is_valid(self.bounds, (2,)) and self.bounds[0] < self.bounds[1]):
                raise OptionError(f"bounds must be a low and a high valid value, not {self.bounds!r}.")

    def _is_valid(self, values: Any, shape: tuple[int, ...]) -> bool:
        values, (low, high) = np.asarray(values), DOMAINS[FIELDS[self.model]]
        is_numeric = values.shape == shape and values.dtype.kind in "iuf"
        return is_numeric and bool((np.isfinite(values) & (low <= values) & (values <= high)).all())

    def form(self) -> Form:
        return Reverting(self.clade, self.alpha) if self.model == "ou" else Brownian(self.clade, self._depths)

    def _depths(self, nodes: Array) -> Array:
        """The depths of nodes once the model has stretched the branches."""
        tree = self.clade
        depth = tree.depth[nodes]
        match self.model:
            case "lambda":
                return np.where(tree.end[nodes] == nodes + 1, depth, self.lambda_ * depth)
            case "delta":
                return self.height * (depth / self.height) ** self.delta
            case "eb":
                return depth * scipy.special.exprel(self.rate * depth)
            case "kappa":
                whole = np.where(tree.length > 0, tree.pruned_length, 1)
                return path_sums(tree.parent, tree.length * whole ** (self.kappa - 1))[nodes]
        return depth

    def distance(self, a: Rows, b: Rows) -> Array:
        """The length of the path between rows."""
        return path_length(self.clade, a, b)

    def learn(self, columns: Sources) -> Self:
        species = columns["tip"].used_levels()
        clade = self.tree.around(self.tree.find(species[species.astype(str).argsort()]))
        depths = clade.depth[clade.tips[clade.sampled[clade.tips] > 0]]
        if not depths.any():
            raise SigmaError(
                f"A tree needs data on species that lie apart on it, and there are only {listing(species)}."
            )
        return self._replace(clade=clade, height=float(depths.max()), limits=self._limits(depths.mean()))

    def _limits(self, mean_depth: float) -> tuple[float, float] | None:
        """The range of the parameter, widened to hold a fixed value that is valid."""
        name = FIELDS[self.model]
        if name not in BOUNDS:
            return None
        low, high = self.bounds or np.divide(BOUNDS[name], mean_depth if name == "rate" else 1)
        fixed = getattr(self, name) if self._is_valid(getattr(self, name), ()) else low
        return float(min(low, fixed)), float(max(high, fixed))

    def features(self, columns: Sources) -> dict[str, Array]:
        names = columns["tip"]
        return {"tip": self.clade.find(names.used_levels())[names.codes()]}

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        if not is_alone:
            return
        refuse(rows.tip, "A repeated species makes Σ singular. Add + Identity(), or average its rows.")
        if self.model == "lambda" and self.lambda_ != 1:
            return
        tree = self.clade
        place = follow(np.where(tree.length <= 1e-13 * self.height, tree.parent, np.arange(len(tree.parent))))
        place = place[rows.tip]
        twins = (np.bincount(place)[place] > 1) | ((place == 0) & (self.model != "ou"))
        if twins.any():
            names = tree.labels[rows.tip[twins]]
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
        if self.model == "brownian":
            return {}
        tries = Logit().theta(np.array([0.1, 0.6, 0.95]))
        return {
            FIELDS[self.model]: Parameter(
                Logit(*self.limits), 0.0, (-np.inf, np.inf), tuple(tries), searches=2
            )
        }

    def report(self, variance: float) -> Report:
        return {name.removesuffix("_"): entry for name, entry in super().report(variance).items()}
