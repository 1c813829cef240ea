"""Correlation that falls with distance."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
import scipy

from ...data.columns import Names, name_list
from ...errors import DataError, OptionError, choose, require_whole
from ...linalg.arrays import Array
from ...linalg.grouping import argsort, group_spans
from ...linalg.neighbors import nearest
from ..forms.entries import Entries, Form
from ..forms.neighbors import Neighbors
from ..parameters import Log, Parameter, Value, column, share
from ..rows import Rows
from ..structure import Correlation, Description, Refuse, Sources, group_codes, learnt

EARTH_RADIUS = 6371.0088  # the mean radius, in km


def _exponential(u: Array) -> Array:
    return np.exp(np.negative(u, out=u), out=u)


def _spherical(u: Array) -> Array:
    u = np.minimum(u, 1, out=u)
    return 1 - u * (1.5 - 0.5 * u * u)


def _matern(u: Array, smoothness: float) -> Array:
    if smoothness == 0.5:
        return _exponential(u)
    u *= np.sqrt(2 * smoothness)
    if smoothness in (1.5, 2.5):
        return (1 + u + (smoothness == 2.5) / 3 * u * u) * _exponential(u)

    def log_kernel(u: Array) -> Array:
        constant = (1 - smoothness) * np.log(2) - scipy.special.gammaln(smoothness)
        return np.minimum(constant + smoothness * np.log(u) + np.log(scipy.special.kve(smoothness, u)), u)

    apart = u > 0
    u = np.clip(u, u.min(where=apart, initial=1.0), 1e3)
    if u.size < 20_000:
        return np.where(apart, np.exp(log_kernel(u) - u), 1.0)
    return np.where(apart, np.exp(_tabulated(log_kernel, u) - u), 1.0)


def _tabulated(function: Callable[[Array], Array], u: Array) -> Array:
    """A slow function that is smooth in log u, by cubic interpolation to about 1e-12."""
    place = np.log(u) * 512
    first = np.floor(place.min())
    place -= first
    cell = place.astype(np.intp)
    place -= cell
    values = function(np.exp((first + np.arange(-1, cell.max() + 3)) / 512))
    a, b, c, d = values[:-3], values[1:-2], values[2:-1], values[3:]
    out = ((d - a) / 6 + (b - c) / 2)[cell]
    for coefficients in ((a + c) / 2 - b, c - b / 2 - a / 3 - d / 6, b):
        out *= place
        out += coefficients[cell]
    return out


#: Each takes distances in units of the range, and may overwrite them.
KERNELS: dict[str, Callable[..., Array]] = {
    "exponential": _exponential,
    "gaussian": lambda u: _exponential(np.square(u, out=u)),
    "spherical": _spherical,
    "linear": lambda u: np.maximum(1 - u, 0),
    "rational_quadratic": lambda u: 1 / (1 + u * u),
    "matern": _matern,
}


@dataclass(frozen=True)
class Spatial(Correlation):
    """Correlation as a function of the distance d between rows, with u = d / range.

    Parameters
    ----------
    coords : str or list of str
        The coordinates, any number of them.
    kernel : str, default "exponential"
        ``"exponential"``, exp(−u); ``"gaussian"``, exp(−u²); ``"spherical"``, 1 − 1.5u + 0.5u³ up to
        u = 1; ``"linear"``, 1 − u up to u = 1; ``"rational_quadratic"``, 1 / (1 + u²); or
        ``"matern"``, in √(2ν)·u, so that ν = ½ is the exponential.
    nugget : bool or float, default False
        The share of a row's variance that is its own. True estimates it.
    group : str or list of str, optional
        Independent fields with common parameters.
    metric : {"euclidean", "haversine"}
        ``"haversine"`` takes longitude and latitude in degrees, and measures great circles in km.
    neighbors : int, optional
        Use Vecchia's approximation, which conditions each point on this many others and takes time
        linear in n. By default the fit is exact.
    range, smoothness : float, optional
        Fix the range, and the Matérn kernel's ν.
    by : str or list of str, optional
        Gives each level its own parameters and variance.
    """

    coords: Names = column()
    kernel: str = "exponential"
    nugget: Value = False
    group: Names | None = None
    metric: str = "euclidean"
    neighbors: int | None = None
    _: KW_ONLY
    range: Value = None
    smoothness: Value = None
    extent: float = learnt()
    #: The distance between neighbours, and across most points: less than the extent if they lie in clumps.
    spacing: float = learnt()
    bulk: float = learnt()

    def __post_init__(self) -> None:
        vars(self).update(
            kernel=choose("kernel", self.kernel, KERNELS),
            metric=choose("metric", self.metric, ("euclidean", "haversine")),
            coords=tuple(name_list(self.coords)),
        )
        if self.smoothness is not None and self.kernel != "matern":
            raise OptionError("smoothness= belongs to kernel='matern'.")
        if self.metric == "haversine" and len(name_list(self.coords)) != 2:
            raise OptionError("metric='haversine' takes two coordinates: longitude, then latitude.")
        if self.neighbors is not None:
            require_whole("neighbors", self.neighbors, least=1)

    def form(self) -> Form:
        return Neighbors(self.cov, count=self.neighbors) if self.neighbors else Entries(self.cov)

    def cov(self, a: Rows, b: Rows) -> Array:
        shape = (self.smoothness,) if self.kernel == "matern" else ()
        correlation = KERNELS[self.kernel](self.distance(a, b) * (1 / self.range), *shape)
        if self.nugget:
            correlation *= 1 - self.nugget
            np.copyto(correlation, 1.0, where=a.same(b))
        return correlation

    def distance(self, a: Rows, b: Rows) -> Array:
        """The distance between rows."""
        return a.remember(b, "distance", self._distance)

    def _distance(self, a: Rows, b: Rows) -> Array:
        left, right = a.coords, b.coords
        squares = np.square(left[..., 0] - right[..., 0])
        for axis in np.arange(1, left.shape[-1]):
            squares += np.square(left[..., axis] - right[..., axis])
        chord = np.sqrt(squares, out=squares)
        if self.metric == "euclidean":
            return chord
        return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS), 1))

    def features(self, columns: Sources) -> dict[str, Array]:
        coords = columns["coords"].numbers()
        if self.metric == "euclidean":
            return {"coords": coords}
        if (abs(coords).max(axis=0) > (360, 90)).any():
            raise DataError(
                "metric='haversine' takes longitude, then latitude, in degrees, and "
                f"{columns['coords'].name} reach {abs(coords[:, 0]).max():g} and {abs(coords[:, 1]).max():g}."
            )
        longitude, latitude = np.radians(coords[:, 0] % 360), np.radians(coords[:, 1])
        ring = np.where(abs(coords[:, 1]) == 90, 0, np.cos(latitude))
        sphere = [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
        return {"coords": EARTH_RADIUS * np.column_stack(sphere)}

    def learn(self, columns: Sources) -> Self:
        coords, groups = self.features(columns)["coords"], group_codes(columns)
        extent = float(np.linalg.norm([group_spans(groups, axis) for axis in coords.T], axis=0).max()) or 1.0
        probes = argsort([*coords.T], len(coords))[:: len(coords) // 1000 + 1]
        near = nearest(coords, groups, coords[probes], groups[probes], 5)
        apart = np.linalg.norm(coords[near] - coords[probes, None], axis=2)[near >= 0]
        spacing = float(np.median(apart[apart > 0])) if apart.any() else extent
        bulk = min(
            extent, 1.5 * spacing * np.bincount(groups).max() ** (1 / columns["coords"].values.shape[1])
        )
        nugget = None if self.nugget is True or self.nugget is np.True_ else self.nugget
        return self._replace(extent=extent, spacing=spacing, bulk=bulk, nugget=nugget)

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        if is_alone and self.nugget is not None and not self.nugget:
            refuse(rows.coords, "Two rows at one place make Σ singular. Pass nugget=True.")

    @property
    def has_kinks(self) -> bool:
        return self.kernel in ("spherical", "linear")  # finite support puts a kink at every distance

    def parameters(self) -> dict[str, Parameter]:
        shortest, widest = np.log(self.spacing / self.extent), np.log(self.bulk / self.extent)
        tries = (
            np.linspace(shortest - 1, widest + 0.7, 40)
            if self.has_kinks
            else np.linspace(shortest - 2, widest, 7)
        )
        tries = np.append(
            tries, np.linspace(widest, 0, min(int(-widest * (4 if self.has_kinks else 1)), 10) + 1)[1:]
        )
        # Many short series can show a range far beyond their own length; one field cannot.
        edges = (shortest - 12, np.log(100 if self.group is None else 10_000))
        searches = 8 if self.has_kinks else 2
        out = {
            "range": Parameter(
                Log(self.extent),
                shortest - 1,
                edges,
                tuple(tries),
                searches=searches,
                has_kinks=self.has_kinks,
            )
        }
        if self.nugget is not False:
            out["nugget"] = share(0.2, (0.02, 0.15, 0.4, 0.7) if self.has_kinks else (0.05, 0.3, 0.7))
        if self.kernel == "matern":
            out["smoothness"] = Parameter(Log(), 0.0, (np.log(0.02), np.log(30)))
        return out

    def describe(self) -> Description:
        notes = {"Distance": "great circle, km"} if self.metric == "haversine" else {}
        notes |= {"Approximation": f"Vecchia, {self.neighbors} neighbors"} if self.neighbors else {}
        return Description("Spatial", notes)
