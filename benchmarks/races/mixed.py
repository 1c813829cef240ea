"""Random effects."""

import numpy as np
import pandas as pd

import glsmodels as gm

from .. import workloads as w
from ..race import Race, in_python, in_r, with_tests


def growth(subjects, visits=10, ar=None):
    """Lines of their own for each subject, at irregular times unless the errors are autoregressive."""
    random = np.random.default_rng(20)
    g, t = np.divmod(np.arange(subjects * visits), visits)
    t = t if ar else t + random.uniform(-0.3, 0.3, len(t))
    level, slope = random.multivariate_normal([0, 0], [[1, 0.1], [0.1, 0.1]], subjects)[g].T
    errors = level + slope * t + w.arma_errors(random, (subjects, visits), [ar or 0])
    data = w.regression(errors, random, g=g, t=t)[random.random(len(t)) < 0.9]
    return w.Workload(data, lambda: ar and gm.AR1("t", "g"), formula=f"{w.FORMULA} + t + (t | g)")


def ratings(n=75_000, raters=3000, things=1100):
    """Crossed intercepts. Some things are rated far more often than others."""
    random = np.random.default_rng(21)
    a, b = random.integers(raters, size=n), (things * random.random(n) ** 2).astype(int)
    errors = random.normal(0, 0.35, raters)[a] + random.normal(0, 0.5, things)[b] + random.normal(0, 1.2, n)
    return w.Workload(
        w.regression(errors, random, a=a, b=b), lambda: None, formula=f"{w.FORMULA} + (1 | a) + (1 | b)"
    )


def experiment(subjects=100, items=120):
    """Two correlated slopes by subject, and two by item."""
    random = np.random.default_rng(22)
    a, b = np.divmod(np.arange(subjects * items), items)
    data = w.regression(random.normal(size=len(a)), random, a=a, b=b)
    cov = [[0.36, 0.06, 0], [0.06, 0.1, 0.03], [0, 0.03, 0.05]]
    for codes in (a, b):
        level, first, second = random.multivariate_normal([0, 0, 0], cov, codes.max() + 1)[codes].T
        data["y"] += level + first * data["x1"] + second * data["x2"]
    formula = f"{w.FORMULA} + (x1 + x2 | a) + (x1 + x2 | b)"
    return w.Workload(data[random.random(len(a)) < 0.9], lambda: None, formula=formula)


def clinics(count=150):
    """Slopes by clinic and by patient within it, with very unequal clinics."""
    random = np.random.default_rng(23)
    clinic = np.repeat(np.arange(count), random.geometric(1 / 30, count))
    patient = np.repeat(np.arange(len(clinic)), random.integers(1, 9, len(clinic)))
    t, errors = random.uniform(0, 5, len(patient)), random.normal(size=len(patient))
    for codes in (patient, clinic[patient]):
        errors += (
            random.normal(0, 0.8, codes.max() + 1)[codes] + random.normal(0, 0.3, codes.max() + 1)[codes] * t
        )
    data = w.regression(errors, random, a=clinic[patient], b=patient, t=t)
    return w.Workload(data, lambda: None, formula=f"{w.FORMULA} + t + (t | a) + (t | b)")


def schools():
    data = w.nested().data
    data = data.assign(room=pd.factorize(pd.MultiIndex.from_frame(data[["school", "room"]]))[0])
    return w.Workload(data, lambda: None, formula=f"{w.FORMULA} + (1 | school) + (1 | room)")


FIXED = "cbind(fixef(fit), sqrt(diag(as.matrix(vcov(fit)))))"


def lme4(workload):
    call = f"fit <- lmer({workload.formula}, d, control = lmerControl(calc.derivs = FALSE)); {FIXED}"
    return in_r("lme4", call)(workload)


def lme(arguments):
    return in_r(
        "nlme", f"fit <- lme({arguments}, control = lmeControl(returnObject = TRUE, apVar = FALSE)); {FIXED}"
    )


@in_python
def mixedlm(workload):
    from mixedlm import lmer

    fit = lmer(workload.formula, workload.data)
    return np.array([fit.beta, np.sqrt(np.diag(fit.vcov()))])


@in_python
def gpboost(workload):
    from gpboost import GPModel

    data = workload.data
    model = GPModel(group_data=data[["a", "b"]].to_numpy())
    model.fit(data["y"].to_numpy(), np.column_stack([np.ones(len(data)), data[["x1", "x2", "x3", "x4"]]]))
    return np.asarray(model.get_coef(std_err=True))


BOTH = {"lme4": lme4, "mixedlm": mixedlm}
FITS = [
    Race("Slopes, 20,000 subjects", lambda: growth(20_000), BOTH),
    Race("Slopes, 20 subjects", lambda: growth(20), BOTH),
    Race(
        "Slopes and AR(1), 2,000 subjects",
        lambda: growth(2000, ar=0.4),
        {"nlme": lme("update(f, ~ . + t), d, ~ t | g, corAR1(form = ~ t | g)")},
    ),
    Race("Crossed intercepts, 75,000 rows", ratings, {"lme4": lme4, "GPBoost": gpboost}),
    Race("Slopes by subject and by item", experiment, BOTH),
    Race("Slopes by clinic and by patient", clinics, {"lme4": lme4}),
    Race("Nested intercepts, 200,000 rows", schools, BOTH | {"nlme": lme("f, d, ~ 1 | school / room")}),
]
CASES = [
    *FITS,
    *(Race(f"{race.name}, with p-values", race.make, {}, with_tests(df="satterthwaite")) for race in FITS),
    Race("Slopes, 200,000 subjects", lambda: growth(200_000), {}),
    Race("Crossed intercepts, 750,000 rows", lambda: ratings(750_000, 30_000), {}),
]
