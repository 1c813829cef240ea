"""Coverage and mean width of 95% intervals in seeded simulations."""

import warnings

import numpy as np
import pandas as pd
import scipy

import glsmodels as gm

from .measure import header, row

REPLICATES = 2000
METHODS = ("satterthwaite", "kenward-roger", "residual")


def draw(covariance, random):
    return np.linalg.cholesky(covariance) @ random.normal(size=len(covariance))


def autoregressive(n, rho):
    return scipy.linalg.toeplitz(rho ** np.arange(n))


def trend(random):
    data = pd.DataFrame({"t": np.arange(30), "y": draw(autoregressive(30, 0.8), random)})
    return gm.GLS.from_formula("y ~ t", data, gm.AR1("t")), lambda fit: fit.conf_int().loc["t"], 0.0


def trial(random):
    subject, visit = np.divmod(np.arange(120), 6)
    sd = 1 + 0.1 * np.arange(6)
    y = draw(np.kron(np.eye(20), (0.3 + 0.7 * autoregressive(6, 0.6)) * np.outer(sd, sd)), random)
    data = pd.DataFrame({"y": y, "subject": subject, "visit": visit, "arm": subject % 2})
    data = data[visit < random.geometric(0.06, 20)[subject]]  # about a quarter drop out
    model = gm.GLS.from_formula("y ~ C(visit) * arm", data, gm.Unstructured("visit", "subject"))
    return model, lambda fit: fit.t_test("arm + C(visit)[T.5]:arm").conf_int()[0], 0.0


def last_row(formula, data, sigma):
    def interval(fit):
        return fit.get_prediction(data[-1:], conditional=True).conf_int(obs=True)[0]

    return gm.GLS.from_formula(formula, data[:-1], sigma), interval, data["y"].iloc[-1]


def forecast(random):
    data = pd.DataFrame({"t": np.arange(103), "y": draw(autoregressive(103, 0.7), random)})
    return last_row("y ~ t", data.drop([100, 101]), gm.AR1("t"))


def kriging(random):
    points = random.random((101, 2))
    covariance = 0.8 * np.exp(-scipy.spatial.distance.cdist(points, points) / 0.2) + 0.2 * np.eye(101)
    data = pd.DataFrame({"a": points[:, 0], "b": points[:, 1], "y": draw(covariance, random)})
    return last_row("y ~ a", data, gm.Spatial(["a", "b"], nugget=True))


def meta_regression(random):
    v = random.uniform(0.02, 0.3, 8)
    data = pd.DataFrame({"v": v, "x": random.normal(size=8), "y": np.sqrt(v + 0.1) * random.normal(size=8)})
    model = gm.GLS.from_formula("y ~ x", data, gm.Known("v", exact=True) + gm.Identity())
    return model, lambda fit: fit.conf_int().loc["x"], 0.0


STUDIES = {
    "AR(1) trend, ρ = 0.8, n = 30": trend,
    "Last visit, 20 subjects × 6 visits": trial,
    "Forecast 3 steps ahead, n = 100": forecast,
    "Kriging, n = 100": kriging,
    "Meta-regression, 8 studies": meta_regression,
}


def replicate(study, seed):
    """Whether each method's interval covers, and its width; None if the fit is refused."""
    model, interval, truth = study(np.random.default_rng(seed))
    try:
        limits = np.array([interval(model.fit(df=df)) for df in METHODS])
    except gm.SigmaError:
        return None
    return (limits[:, 0] <= truth) & (truth <= limits[:, 1]), limits[:, 1] - limits[:, 0]


def main(wanted):
    warnings.simplefilter("ignore", gm.GLSWarning)
    header(
        "Study",
        "Fits",
        "Default",
        "Median width",
        "Kenward–Roger",
        "Median width",
        "Residual df",
        "Median width",
    )
    for name, study in STUDIES.items():
        if wanted(name):
            results = np.array([r for seed in range(REPLICATES) if (r := replicate(study, seed)) is not None])
            columns = zip(results[:, 0].mean(axis=0), np.median(results[:, 1], axis=0))
            row(
                name,
                f"{len(results):,}",
                *(cell for share, width in columns for cell in (f"{share:.1%}", f"{width:.3g}")),
            )
