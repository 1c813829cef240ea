"""Correlation that falls with distance."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Self

import numpy as np

from ...data.columns import Names, name_list
from ...errors import DataError, OptionError, choose, require_whole
from ...linalg.arrays import Array
from ...linalg.grouping import argsort, group_spans
from ...linalg.latest import latest
from ...linalg.neighbors import nearest
from ..forms.entries import Entries, Form
from ..forms.neighbors import Neighbors
from ..kernels import KERNELS
from ..parameters import Linear, Log, Parameter, Value, column, share
from ..rows import Rows
from ..structure import Correlation, Description, Refuse, Report, Sources, group_codes, learnt

EARTH_RADIUS = 6371.0088  # the mean radius, in km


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
    anisotropy : bool, default False
        In two dimensions, let the range depend on the direction. It is longest, `range`, at `angle`
        degrees anticlockwise from the first coordinate's axis, and `ratio` times that across.
    range, smoothness, ratio, angle : float, optional
        Fix the range, the Matérn kernel's ν, and the anisotropy. If `range` or `angle` is fixed,
        the ratio may exceed 1.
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
    anisotropy: bool = False
    range: Value = None
    smoothness: Value = None
    ratio: Value = None
    angle: Value = None
    extent: float = learnt()
    #: The distance between neighbours, and across most points: less than the extent if they lie in clumps.
    spacing: float = learnt()
    bulk: float = learnt()
    #: Whether the two axes of anisotropy can trade places, as none of their parameters is fixed.
    can_turn: bool = learnt()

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
        if not self.anisotropy and (self.ratio is not None or self.angle is not None):
            raise OptionError("ratio= and angle= belong to anisotropy=True.")
        if self.anisotropy and (self.metric == "haversine" or len(name_list(self.coords)) != 2):
            raise OptionError(
                "anisotropy=True needs two coordinates on a plane, in the same units. "
                "Project longitude and latitude first."
            )
        if self.neighbors is not None:
            require_whole("neighbors", self.neighbors, least=1)

    def form(self) -> Form:
        correlation = _Correlation(self)
        cov, slopes = partial(self._cov, correlation), partial(self._slopes, correlation)
        if self.neighbors:
            return Neighbors(cov, slopes, count=self.neighbors, points=self._points)
        return Entries(cov, slopes)

    def _cov(self, correlation: Callable, a: Rows, b: Rows) -> Array:
        if not self.nugget:
            return correlation(a, b)
        entries = correlation(a, b) * (1 - self.nugget)
        np.copyto(entries, 1.0, where=a.same(b))
        return entries

    def _slopes(self, correlation: Callable, name: str, tangents: Array, a: Rows, b: Rows) -> Array | None:
        if name == "smoothness":
            return None
        if name == "nugget":
            slopes = np.multiply.outer(-tangents, correlation(a, b))
            np.copyto(slopes, 0.0, where=a.same(b))
            return slopes
        stretch = KERNELS[self.kernel].slope(self._in_ranges(a, b), correlation(a, b), *self._shape)
        if stretch is None:
            return None
        factor = 1 - (self.nugget or 0.0)
        if name == "range":
            stretch *= factor / self.range * tangents[0]
            return stretch[None]
        along, across = self._turned(*_offsets(a, b))
        stretch *= across / np.maximum(along * along + across * across, 1e-300)
        if name == "ratio":
            return np.multiply.outer(factor / self.ratio * tangents, stretch * across)
        return np.multiply.outer(factor * np.radians(1 / self.ratio - self.ratio) * tangents, stretch * along)

    @property
    def _shape(self) -> tuple[float, ...]:
        return (self.smoothness,) if self.kernel == "matern" else ()

    def _in_ranges(self, a: Rows, b: Rows) -> Array:
        """The distance between rows, in units of the range in their direction."""
        if not self.anisotropy:
            return self.distance(a, b) * (1 / self.range)
        along, across = self._turned(*_offsets(a, b))
        along *= along
        along += np.square(across, out=across)
        return np.sqrt(along, out=along)

    def _turned(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Coordinates along `angle` and across it, each in units of its range."""
        cos, sin = np.cos(np.radians(self.angle)) / self.range, np.sin(np.radians(self.angle)) / self.range
        return cos * x + sin * y, cos / self.ratio * y - sin / self.ratio * x

    def _points(self, rows: Rows) -> Array:
        return np.column_stack(self._turned(*rows.coords.T)) if self.anisotropy else rows.coords

    def distance(self, a: Rows, b: Rows) -> Array:
        """The distance between rows, in the data's units."""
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
        can_turn = self.anisotropy and all(value is None for value in (self.range, self.ratio, self.angle))
        return self._replace(extent=extent, spacing=spacing, bulk=bulk, nugget=nugget, can_turn=can_turn)

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        if is_alone and self.nugget is not None and not self.nugget:
            refuse(rows.coords, "Two rows at one place make Σ singular. Pass nugget=True.")

    @property
    def _has_kinks(self) -> bool:
        return KERNELS[self.kernel].has_kinks

    def parameters(self) -> dict[str, Parameter]:
        shortest, widest = np.log(self.spacing / self.extent), np.log(self.bulk / self.extent)
        tries = (
            np.linspace(shortest - 1, widest + 0.7, 40)
            if self._has_kinks
            else np.linspace(shortest - 2, widest, 7)
        )
        tries = np.append(
            tries, np.linspace(widest, 0, min(int(-widest * (4 if self._has_kinks else 1)), 10) + 1)[1:]
        )
        # Many short series can show a range far beyond their own length; one field cannot.
        edges = (shortest - 12, np.log(100 if self.group is None else 10_000))
        searches = 8 if self._has_kinks else 2
        out = {
            "range": Parameter(
                Log(self.extent),
                shortest - 1,
                edges,
                tuple(tries),
                searches=searches,
                has_kinks=self._has_kinks,
            )
        }
        if self.nugget is not False:
            out["nugget"] = share(0.2, (0.02, 0.15, 0.4, 0.7) if self._has_kinks else (0.05, 0.3, 0.7))
        if self.kernel == "matern":
            out["smoothness"] = Parameter(Log(), 0.0, (np.log(0.02), np.log(30)))
        if self.anisotropy:
            # The ratio may pass through 1, where the angle has no effect and a search would stall.
            turns = np.pi / 4 * np.arange(4)
            out["ratio"] = Parameter(Log(), 0.0, (-7.0, 7.0), (-0.7,) if self.angle is None else (-0.7, 0.7))
            out["angle"] = Parameter(Linear(180 / np.pi), 0.0, (-1e6, 1e6), tuple(turns))
        return out

    def report(self, variance: float) -> Report:
        if not self.anisotropy:
            return super().report(variance)
        shown = self
        if self.can_turn and self.ratio > 1:
            shown = self._replace(range=self.range * self.ratio, ratio=1 / self.ratio, angle=self.angle + 90)
        return Correlation.report(shown._replace(angle=shown.angle % 180), variance)

    def describe(self) -> Description:
        notes = {"Distance": "great circle, km"} if self.metric == "haversine" else {}
        notes |= {"Approximation": f"Vecchia, {self.neighbors} neighbors"} if self.neighbors else {}
        return Description("Spatial", notes)


@dataclass
class _Correlation:
    """Without the nugget. One evaluation serves the entries and all their slopes."""

    field: Spatial

    @latest
    def __call__(self, a: Rows, b: Rows) -> Array:
        correlation = KERNELS[self.field.kernel].value(self.field._in_ranges(a, b), *self.field._shape)
        correlation.flags.writeable = False
        return correlation


def _offsets(a: Rows, b: Rows) -> tuple[Array, Array]:
    x, y = a.remember(b, "offsets", lambda a, b: np.moveaxis(a.coords - b.coords, -1, 0).copy())
    return x, y
