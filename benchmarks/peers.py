"""Side by side with the fastest peers, from DataFrame to coefficients and standard errors."""

import importlib
import os
import pkgutil
import subprocess
import sys

import numpy as np

from . import races
from .measure import best_time, header, row, seconds
from .race import Absent


def cases():
    for module in pkgutil.iter_modules(races.__path__):
        yield from importlib.import_module(f"{races.__name__}.{module.name}").CASES


def disagreement(own, other):
    """The largest difference in a coefficient or a standard error, in standard errors."""
    own, other = (a[:, np.argsort(a[0])] for a in (own, other))  # peers order their columns differently
    return abs((own - other) / own[1]).max()


def import_time(module):
    code = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    return min(float(subprocess.check_output([sys.executable, "-c", code], env=env)) for _ in range(9))


def main(wanted):
    header("Workload", "glsmodels", "Peer", "Its time", "Ratio", "Difference (SEs)")
    for race in (race for race in cases() if wanted(race.name)):
        workload = race.make()
        time, own = best_time(lambda race=race, workload=workload: race.ours(workload), budget=1)
        if not race.peers:
            row(race.name, seconds(time), "", "", "", "")
        for peer, run in race.peers.items():
            try:
                other_time, other = run(workload)
            except Absent as reason:
                row(race.name, seconds(time), peer, f"skipped: {reason}", "", "")
                continue
            ratio, difference = f"{other_time / time:.1f}×", f"{disagreement(own, other):.0e}"
            row(race.name, seconds(time), peer, seconds(other_time), ratio, difference)
    if wanted("Import"):
        time, other_time = import_time("glsmodels"), import_time("statsmodels.formula.api")
        row("Import", seconds(time), "statsmodels", seconds(other_time), f"{other_time / time:.1f}×", "")
