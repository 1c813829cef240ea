"""Errors on a map of areas."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ...data.areas import Areas, read_areas
from ...data.columns import Column, Names
from ...data.frames import has_labels
from ...errors import DataError, OptionError, SigmaError, choose, listing
from ...linalg.arrays import Array, Sparse
from ...linalg.spectrum import Spectrum
from ..forms.precision import Conditional, Precision, Simultaneous
from ..parameters import Logit, Parameter, Value
from ..rows import Rows
from ..structure import Description, Refuse, Sources, Structure, learnt

FEW_AREAS = 2000  # beyond this many areas the guess is close, and each other start costs a factorisation


@dataclass(frozen=True, eq=False, repr=False)
class Areal(Structure):
    """Errors that lean on those of neighbouring areas, with weights W.

    Parameters
    ----------
    neighbors : dict, matrix, or libpysal W or Graph
        A dict gives each area a list of its neighbours, or a dict of their weights. A matrix is an
        array, a SciPy sparse matrix or a labelled DataFrame. Areas without data stay on the map,
        and can be predicted.
    on : str, optional
        The column that holds each row's area; a plain matrix numbers its areas from 0. By default
        labels are matched to the data's index, and a plain matrix to the rows in their order.
    model : {"sar", "car"}
        Simultaneous autoregression, V⁻¹ = (I − ρW)ᵀ(I − ρW); or conditional autoregression,
        V⁻¹ = I − ρW, which needs symmetric weights.
    standardize : bool, default True
        Divide each row of W by its sum. For ``"car"``, V⁻¹ is then D − ρW, with the sums in the
        diagonal D, and 1 for an island.
    rho : float, optional
        Fix ρ. It lies between the reciprocals of W's smallest and largest eigenvalues.
    group : str or list of str, optional
        Independent copies of the map with a common ρ, such as years.
    by : str or list of str, optional
        Gives each level its own ρ and variance.
    """

    neighbors: Any
    on: str | None = None
    model: str = "sar"
    standardize: bool = True
    rho: Value = None
    _: KW_ONLY
    group: Names | None = None
    #: W, as it is scaled.
    weights: Sparse = learnt()
    spectrum: Spectrum = learnt()
    variances: dict[float, Array] = learnt()
    unobserved: int = learnt()

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __post_init__(self) -> None:
        if not isinstance(self.standardize, bool | np.bool_):
            raise OptionError(f"standardize must be True or False, not {self.standardize!r}.")
        vars(self).update(
            model=choose("model", self.model, ("sar", "car")), neighbors=read_areas(self.neighbors)
        )
        if self.model == "car" and (pairs := self.areas.one_sided_pairs()):
            raise SigmaError(
                f"model='car' needs symmetric weights, and they differ within the pairs {listing(pairs, 3)}. "
                "Pass weights that are not standardised yet, make them symmetric, or use model='sar'."
            )

    @property
    def areas(self) -> Areas:
        """The map, with its weights as they were given."""
        return self.neighbors

    def form(self) -> Precision:
        if self.model == "sar":
            return Simultaneous(self.weights, self.spectrum, self.rho, self.variances)
        return Conditional(self.weights, self.spectrum, self.rho, self.variances, self._totals())

    def _totals(self) -> Array:
        return self.areas.totals() if self.standardize else np.ones(len(self.areas))

    def roles(self) -> dict[str, Names]:
        return super().roles() | ({} if self.on is None else {"area": self.on})

    def sources(self, data: pd.DataFrame, new: bool = False) -> dict[str, Column]:
        if self.on is not None:
            return super().sources(data, new)
        if new and not (self.areas.is_labelled and has_labels(data)):
            raise DataError(
                "The areas of new rows are unknown. Fit with Areal(..., on=), naming their column."
            )
        return super().sources(data, new) | {"area": self.areas.of_rows(data, None)}

    def learn(self, columns: Sources) -> Self:
        areas = self.areas.sorted()
        weights = areas.standardized() if self.standardize else areas.weights
        unobserved = len(areas) - np.count_nonzero(np.bincount(areas.locate(columns["area"])))
        return self._replace(
            neighbors=areas, weights=weights, spectrum=Spectrum(weights), variances={}, unobserved=unobserved
        )

    def features(self, columns: Sources) -> dict[str, Array]:
        return {"area": self.areas.locate(columns["area"])}

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        if is_alone:
            refuse(
                rows.area,
                "Two rows in one area make Σ singular. Add + Identity(), or for repeated maps, group= or "
                "* AR1(time).",
            )

    def parameters(self) -> dict[str, Parameter]:
        link = Logit(self.spectrum.low, self.spectrum.high)
        start = link.theta(0.0)
        tries = tuple(start + np.array([-1.5, 0, 1.5, 3.5])) if len(self.areas) <= FEW_AREAS else ()
        edge = 12.0 if self.model == "sar" else 16.0  # SAR's precision squares the distance to the end
        return {"rho": Parameter(link, start, (-edge, edge), tries)}

    def guess(self, rows: Rows, residual: Array) -> dict[str, Any]:
        """The ρ at which what is left of each area's error is uncorrelated with its neighbours'."""
        counts = np.bincount(rows.area, minlength=len(self.areas))
        error = np.bincount(rows.area, residual, len(counts)) / np.maximum(counts, 1)
        lag = self.weights @ error
        if self.model == "car":
            weighted = self._totals() * lag * (counts > 0)
            rho = weighted @ error / (weighted @ lag)
        else:
            second = self.weights @ lag
            a, b, c = lag @ second, lag @ lag + error @ second, error @ lag
            rho = 2 * c / (b + np.sqrt(max(b * b - 4 * a * c, 0)))
        return {"rho": np.clip(rho, 0.98 * self.spectrum.low, 0.98 * self.spectrum.high)}

    def describe(self) -> Description:
        areas = f"{len(self.areas):,}" + (f" ({self.unobserved:,} without data)" if self.unobserved else "")
        scaling = "row-standardized" if self.standardize else "as given, not standardized"
        islands = {"Islands": f"{self.areas.islands:,}"} if self.areas.islands else {}
        return Description(
            "Areal", {"Areas": areas, **islands, "Weights": f"{self.model.upper()}, {scaling}"}
        )

    __repr__ = Structure.__str__
