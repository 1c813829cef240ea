"""A workload, the peers that it is raced against, and how they are run."""

import inspect
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from . import measure

#: Prints the best time, then the coefficients, then their standard errors.
SCRIPT = """
for (package in strsplit("{packages}", " ")[[1]])
  if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) quit(status = 3)
d <- read.csv("data.csv", stringsAsFactors = TRUE)
f <- y ~ x1 + x2 + x3 + x4
x <- function() as.matrix(d[paste0("x", 1:4)])
wald <- function(fit) cbind(coef(fit), sqrt(diag(vcov(fit))))
{setup}
times <- c()
while (sum(times) < 1.5 && length(times) < 200) {{
  start <- Sys.time()
  table <- {{ {call} }}
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}}
cat("\\n", format(c(min(times), table[, 1], table[, 2]), digits = 15), "\\n")
"""
OWN_SCRIPT = """
import numpy as np, pandas as pd
from measure import best_time
{setup}
d = pd.read_csv("data.csv", float_precision="round_trip")
time, rows = best_time(lambda: {call})
print(time, *np.ravel(rows))
"""


class Absent(Exception):
    """A peer is not installed."""


def answers(fit):
    return np.array([fit.params, fit.bse])


@dataclass
class Race:
    name: str
    #: Makes the workload, which has `data`, and `extras` for R: the text of further files, by name.
    make: Callable
    #: Each takes the workload, and gives its time and its rows of coefficients and standard errors.
    peers: dict[str, Callable]
    #: From the workload to our own two rows.
    ours: Callable = lambda workload: answers(workload.fit())


def in_r(packages, call, setup=""):
    """A peer whose `call` gives columns of coefficients and standard errors from the frame `d`."""

    def run(workload):
        return _in_process(["Rscript"], SCRIPT.format(packages=packages, setup=setup, call=call), workload)

    return run


def in_own_environment(package, setup, call):
    """A Python peer that needs other versions of our libraries. Its `call` gives the two rows."""

    def run(workload):
        script = OWN_SCRIPT.format(setup=setup, call=call)
        workload = replace(workload, extras={"measure.py": inspect.getsource(measure)})
        return _in_process(
            ["uv", "run", "--no-project", "--isolated", "--with", package, "python"], script, workload
        )

    return run


def _in_process(command, script, workload):
    if not shutil.which(command[0]):
        raise Absent(f"{command[0]} is not on the path")
    with tempfile.TemporaryDirectory() as folder:
        workload.data.to_csv(Path(folder, "data.csv"), index=False)
        for file, text in (workload.extras | {"peer": script}).items():
            Path(folder, file).write_text(text)
        done = subprocess.run([*command, "peer"], capture_output=True, text=True, cwd=folder)
    if done.returncode == 3:
        raise Absent("its package is not installed")
    if done.returncode:
        raise RuntimeError(done.stderr)
    time, *values = map(float, done.stdout.splitlines()[-1].replace("NA", "nan").split())
    return time, np.reshape(values, (2, -1))


def in_python(function):
    """A peer that is a function of the workload. It imports its package itself."""

    def run(workload):
        try:
            return measure.best_time(lambda: function(workload), budget=1.5)
        except ModuleNotFoundError as error:
            raise Absent(f"{error.name} is not installed") from error

    return run


def with_tests(**options):
    """Our fit, and its p-values too."""

    def run(workload):
        fit = workload.fit(**options)
        assert np.isfinite(fit.pvalues).all()
        return answers(fit)

    return run
