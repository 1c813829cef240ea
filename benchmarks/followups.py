"""What each step after a fit costs, in fits. Each is timed on a fresh fit, so nothing is cached."""

import time

from . import workloads as w
from .measure import best_time, header, row, seconds

CASES = w.LARGE | {
    "Dense Σ": w.dense,
    "Block-diagonal Σ": lambda: w.dense(block=10),
    "Exponential + nugget": w.spatial,
}


def prediction(fit, new):
    """The best prediction that the structure allows."""
    if hasattr(fit.model.sigma, "shape"):
        return fit.get_prediction(new, sigma=1.0)
    return fit.get_prediction(new, conditional=True)


STEPS = {
    "summary()": lambda fit, new: str(fit.summary()),
    "anova()": lambda fit, new: fit.anova(),
    "diagnostics()": lambda fit, new: fit.diagnostics(),
    "1,000 predictions and errors": lambda fit, new: prediction(fit, new).se_obs,
    "with intervals": lambda fit, new: prediction(fit, new).summary_frame(),
}


def first_use(workload, step):
    fit = workload.fit()
    start = time.perf_counter()
    step(fit, workload.new)
    return time.perf_counter() - start


def main(wanted):
    header("Workload", "Fit", *STEPS)
    for name, make in CASES.items():
        if wanted(name):
            workload = make()
            fit = best_time(workload.fit)[0]
            costs = [
                min(first_use(workload, step) for _ in range(3 if fit < 1 else 1)) for step in STEPS.values()
            ]
            row(name, seconds(fit), *(f"{cost / fit:.2f}" for cost in costs))
