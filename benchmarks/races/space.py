"""Maps of areas and fields on a grid."""

import contextlib
import io
from dataclasses import dataclass

import numpy as np
import scipy

import glsmodels as gm

from .. import workloads as w
from ..race import Race, in_python, in_r, with_tests

#: Builds spdep's list of neighbours before the clock starts.
LISTW = """
links <- read.csv("links.csv")
nb <- structure(unname(split(links$to, links$from)), class = "nb", region.id = seq_len(nrow(d)))
weights <- nb2listw(nb, style = "{style}")
"""


@dataclass
class Map(w.Workload):
    links: object = None


def on_map(links, model, standardize, rho):
    random, n = np.random.default_rng(21), links.shape[0]
    spread = scipy.sparse.eye_array(n) - rho * scipy.sparse.diags_array(1 / links.sum(axis=1)) @ links
    errors = scipy.sparse.linalg.bicgstab(spread, random.normal(size=n))[0]
    pairs = "\n".join(f"{i + 1},{j + 1}" for i, j in zip(*links.nonzero()))
    return Map(
        w.regression(errors, random),
        lambda: gm.Areal(links, model=model, standardize=standardize),
        "ml",
        extras={"links.csv": f"from,to\n{pairs}\n"},
        links=links,
    )


def areal(side=150):
    """A square lattice, on which each area has four neighbours."""
    path = scipy.sparse.diags_array([np.ones(side - 1)] * 2, offsets=[-1, 1])
    return on_map(scipy.sparse.csr_array(scipy.sparse.kronsum(path, path)), "sar", True, 0.6)


def counties(n=20_000, model="sar"):
    """The cells around random points, with three to a dozen neighbours each."""
    starts, others = scipy.spatial.Delaunay(np.random.default_rng(22).random((n, 2))).vertex_neighbor_vertices
    links = scipy.sparse.csr_array((np.ones(len(others)), others, starts)).sorted_indices()
    return on_map(links, model, model == "sar", 0.85 if model == "sar" else 0.4)


def field(side, missing=0.0):
    """AR(1) × AR(1) errors on a square field."""
    random = np.random.default_rng(23)
    rows = w.arma_errors(random, (side + 50, side), [0.4]).reshape(-1, side)
    errors = scipy.signal.lfilter([1], [1, -0.7], rows, axis=0)[50:].ravel()
    row, col = np.divmod(np.arange(side**2), side)
    data = w.regression(errors, random, row=row, col=col)
    return w.Workload(data[random.random(len(data)) >= missing], lambda: gm.AR1("row") * gm.AR1("col"))


def spautolm(family, style, method="Matrix"):
    # spatialreg's errors have no factor for small samples.
    call = f"""fit <- spautolm(f, d, weights, family = "{family}", method = "{method}")
               cbind(coef(fit)[1:5], sqrt(diag(fit$fit$imat) * fit$fit$s2 * nrow(d) / (nrow(d) - 5)))"""
    return in_r("spdep spatialreg", call, LISTW.format(style=style))


@in_python
def spreg(workload):
    import libpysal
    import spreg

    data, weights = workload.data, libpysal.weights.W.from_sparse(workload.links)
    weights.transform = "r"
    with contextlib.redirect_stdout(io.StringIO()):
        fit = spreg.ML_Error(data[["y"]].to_numpy(), data.filter(like="x").to_numpy(), weights, method="LU")
    return np.array([fit.betas[:5, 0], fit.std_err[:5] * np.sqrt(len(data) / (len(data) - 5))])


CASES = [
    Race("SAR, lattice of 22,500 areas", areal, {"spatialreg": spautolm("SAR", "W")}, with_tests()),
    # spreg's standard errors take dense n × n matrices.
    Race("SAR, lattice of 2,500 areas", lambda: areal(50), {"spreg": spreg}, with_tests()),
    Race("SAR, 20,000 irregular areas", counties, {"spatialreg": spautolm("SAR", "W")}, with_tests()),
    Race(
        "CAR, 2,000 irregular areas",
        lambda: counties(2000, "car"),
        {"spatialreg": spautolm("CAR", "B", "eigen")},  # its sparse method misses the optimum here
        with_tests(),
    ),
    Race("SAR, lattice of 250,000 areas", lambda: areal(500), {}, with_tests()),
    Race("AR(1) × AR(1), 40 × 40", lambda: field(40), {}, with_tests()),
    Race("AR(1) × AR(1), 200 × 200, 0.5% missing", lambda: field(200, 0.005), {}, with_tests()),
]
