"""A scan of genetic markers under a kinship matrix.

Both sides start from the markers and the kinship, and fit the model without a marker. We then hold its
heritability; gaston's Wald test estimates it again for each marker, so the answers differ a little.
"""

import io
from dataclasses import dataclass

import numpy as np

import glsmodels as gm

from .. import workloads as w
from ..race import Race, in_r


@dataclass
class Scan(w.Workload):
    markers: np.ndarray | None = None


def as_text(matrix, style):
    text = io.StringIO()
    np.savetxt(text, matrix, style)
    return text.getvalue()


def genotypes(n, count, family=5):
    """Families of full siblings, and a trait with many small effects."""
    random = np.random.default_rng(16)
    parents = random.binomial(2, random.uniform(0.1, 0.9, count), (2, n // family, count))
    markers = random.binomial(1, parents.repeat(family, axis=1) / 2).sum(axis=0).astype(np.int8)
    standard = (markers - markers.mean(axis=0)) / markers.std(axis=0)
    kinship = standard @ standard.T / count
    data = w.regression(standard @ random.normal(size=count) / np.sqrt(count) + random.normal(size=n), random)
    extras = {"markers.txt": as_text(markers, "%d"), "kinship.txt": as_text(kinship, "%.12g")}
    return Scan(data, lambda: gm.Known(kinship) + gm.Identity(), extras=extras, markers=markers)


def ours(workload):
    return workload.fit().scan(workload.markers)[["estimate", "se"]].to_numpy().T


GASTON = in_r(
    "gaston",
    """association.test(bed, d$y, cbind(1, x()), method = "lmm", test = "wald", eigenK = eigen(K, TRUE),
                        verbose = FALSE)[c("beta", "sd")]""",
    """read <- function(file) matrix(scan(file, quiet = TRUE), nrow(d), byrow = TRUE)
       bed <- as.bed.matrix(read("markers.txt")); K <- read("kinship.txt")""",
)

CASES = [
    Race("Scan of 5,000 markers, 500 individuals", lambda: genotypes(500, 5000), {"gaston": GASTON}, ours),
    Race("Scan of 2,000 markers, 1,500 individuals", lambda: genotypes(1500, 2000), {"gaston": GASTON}, ours),
]
