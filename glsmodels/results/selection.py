"""Ranking fits of one mean under several Σ's."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import GLSError, GLSWarning, OptionError, choose, warn
from ..estimation.progress import Progress

MEASURES = ("llf", "aic", "aicc", "bic")
CRITERIA = ("aicc", "aic", "bic", "aic_reml", "bic_reml")


def ranking(
    fit: Callable[[Any], Any], candidates: Any, criterion: str, progress: bool | None
) -> pd.DataFrame:
    """A row for each candidate, best first. Only the best one's warnings are raised."""
    criterion = choose("criterion", criterion, CRITERIA)
    is_list = isinstance(candidates, Iterable) and not isinstance(candidates, str | np.ndarray | pd.DataFrame)
    sigmas = list(candidates.values() if isinstance(candidates, Mapping) else candidates) if is_list else []
    if not sigmas:
        raise OptionError(
            "candidates must be a list or a dict of Σ's, such as [None, AR1('t'), ARMA(1, 1, 't')]."
        )
    outcomes = []
    with Progress(progress, "Selecting Σ", "fits", len(sigmas)) as display:
        for sigma in sigmas:
            outcomes.append(_attempt(fit, sigma))
            display.tick()
    if all(results is None for results, _ in outcomes):
        raise outcomes[0][1][0]
    table = pd.DataFrame({"sigma": pd.Series(sigmas, dtype=object)})
    for name in dict.fromkeys([*MEASURES, criterion]):
        table[name] = [np.nan if results is None else getattr(results, name) for results, _ in outcomes]
    relative = np.exp((table[criterion].min() - table[criterion]) / 2)
    table["weight"] = relative / relative.sum()
    table["results"] = pd.Series([results for results, _ in outcomes], dtype=object)
    table["reason"] = [" ".join(map(str, faults)) for _, faults in outcomes]
    table = table.sort_values(criterion, kind="stable")
    for fault in outcomes[table.index[0]][1]:
        warn(f"The best fit, with {sigmas[table.index[0]]}: {fault}", type(fault))
    if isinstance(candidates, Mapping):
        return table.set_axis(pd.Index(list(candidates))[table.index])
    return table.reset_index(drop=True)


def _attempt(fit: Callable[[Any], Any], sigma: Any) -> tuple[Any, list[Any]]:
    """The results and their warnings, or None and the error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GLSWarning)
        try:
            return fit(sigma), [
                warning.message for warning in caught if issubclass(warning.category, GLSWarning)
            ]
        except GLSError as error:
            return None, [error]
