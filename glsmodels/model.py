"""Models: a mean, a Σ, and the rows to fit them to."""

import copy
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, Self

import pandas as pd

from .attributes import Attributes
from .data.arrays import ArrayDesign
from .data.design import Design
from .data.evaluator import caller_namespace
from .data.formula import parse, parse_hypothesis
from .data.frames import as_frame
from .data.partitions import is_partitioned, schema
from .errors import OptionError, choose, within_memory
from .estimation.estimators import estimate
from .estimation.partitioned import Partitions
from .estimation.progress import Progress
from .estimation.sample import Dataset, Sample
from .estimation.warnings import warn_of_faults
from .inference.options import Options
from .linalg.arrays import Array
from .results import Results
from .sigma.families.effects import with_designs, with_terms
from .sigma.families.known import Weights, as_structure
from .variants import Variants

_index = lru_cache(maxsize=256)(pd.Index)  # building one is a tenth of a small fit


class Model(Attributes, Variants):
    """The linear model y = Xβ + u, with Var[u] = Σ. It copies what it needs of the data.

    Parameters
    ----------
    endog : vector
        The response.
    exog : matrix
        The design. No intercept is added.
    sigma : optional
        Σ, up to a scale: None; a number; the name of a column of variances, or a vector of them; a
        matrix (array, DataFrame or SciPy sparse); or a `Structure`.
    data : DataFrame, optional
        The columns that `sigma` names.
    absorb : str, list or frame, optional
        Factors whose fixed effects are absorbed: names of columns of `data`, or their labels.
    missing : {"drop", "raise"}
        What to do with rows that lack a value which the model uses.
    hasconst : bool, optional
        Whether R², `df_model` and the F test take X as having a constant. By default they look for one.

    Attributes
    ----------
    formula : str or None
    sigma
        As given.
    structure : Structure
        `sigma` as a structure.
    """

    #: (R, q) of Rβ = q, on the copy that `fit_constrained` makes.
    _constraints: tuple[Array, Array] | None = None
    _results: type[Results] = Results

    def __init__(
        self,
        endog: Any,
        exog: Any,
        sigma: Any = None,
        *,
        data: Any = None,
        absorb: Any = None,
        missing: str = "drop",
        hasconst: bool | None = None,
    ) -> None:
        design, self.hasconst = ArrayDesign(endog, exog, data, absorb), hasconst
        self._build(design, design.data, sigma, None, missing, {})

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        sigma: Any = None,
        *,
        subset: Any = None,
        missing: str = "drop",
        eval_env: Any = 0,
    ) -> Self:
        """Build a model from an R-style formula.

        Parameters
        ----------
        formula : str
            In patsy's language, such as ``"log(y) ~ x + C(site)"``.
        data : DataFrame or dict
            A pandas, Polars or Dask frame, or a dict of columns.
        sigma : optional
            As for `Model`. A vector or matrix has a row for each row of `data`.
        subset : vector, optional
            A boolean for each row, or index labels: the rows to use.
        missing : {"drop", "raise"}
            What to do with rows that lack a value which the model uses.
        eval_env : int or patsy.EvalEnvironment, default 0
            How many frames above the caller to look for names that are not columns.

        Returns
        -------
        Model
        """
        return cls._from_formula(formula, data, sigma, subset, missing, eval_env)

    @classmethod
    def _from_formula(
        cls, formula: str, data: Any, sigma: Any, subset: Any, missing: str, eval_env: Any
    ) -> Self:
        data = data if is_partitioned(data) else as_frame(data)
        columns = schema(data)
        namespace, model = caller_namespace(eval_env, depth=2), cls.__new__(cls)
        design = Design(parse(formula, columns.columns), columns, namespace)
        model._build(design, data, sigma, subset, missing, namespace)
        return model

    @within_memory("Reading the data")
    def _build(
        self, design: Design, data: Any, sigma: Any, subset: Any, missing: str, namespace: Mapping[str, Any]
    ) -> None:
        self._design, self.formula, self.sigma = design, design.formula, sigma
        self.structure = with_terms(as_structure(sigma), design.random)
        structure = with_designs(self.structure, schema(data), namespace)
        source = Partitions if is_partitioned(data) else Sample
        missing = "raise" if missing == "none" else missing  # statsmodels' promise that nothing is missing
        self._missing = choose("missing", missing, ("drop", "raise"))
        self._data: Dataset = source.read(design, structure, data, subset, self._missing)

    @property
    def exog_names(self) -> list[str]:
        """The names of the coefficients."""
        return self._design.names

    @cached_property
    def _names(self) -> pd.Index:
        return _index(tuple(self.exog_names)).view()

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self._design.response

    @property
    def exog(self) -> Array:
        """X for the rows that are used, read-only."""
        return self._data.whole("exog").z[:, :-1]

    @property
    def endog(self) -> Array:
        """y for the rows that are used, read-only."""
        return self._data.whole("endog").z[:, -1]

    @within_memory("The fit")
    def fit(
        self,
        method: str = "reml",
        *,
        df: str = "auto",
        information: str = "observed",
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        start: Mapping[str, float] | None = None,
        progress: bool | None = None,
    ) -> Results:
        """Estimate β, and whatever is free in Σ.

        Parameters
        ----------
        method : {"reml", "ml", "two-step"}
            Restricted or full maximum likelihood; or feasible GLS, with Σ fitted to the OLS residuals.
        df : {"auto", "satterthwaite", "kenward-roger", "knapp-hartung", "residual", "normal"}
            The distribution of tests and intervals. The default is exactly t or z where Σ has no free
            parameters, uses Satterthwaite's df where they are reliable, and else integrates those out.
        information : {"observed", "expected"}
            The information on Σ's parameters that Satterthwaite's and Kenward and Roger's df use.
        cov_type : str, default "nonrobust"
            A sandwich covariance on top of Σ: ``"HC0"`` to ``"HC3"``, ``"HAC"``, ``"cluster"``, ``"CR2"``,
            ``"PCSE"``, ``"driscoll-kraay"``, or one of statsmodels' other names. It brings its own
            degrees of freedom unless `df` is ``"residual"`` or ``"normal"``.
        cov_kwds : dict, optional
            Its options, such as ``groups`` (columns, ``"firm + year"`` or a vector), ``time`` and
            ``maxlags``. Groups and time are Σ's own by default.
        start : dict or Series, optional
            Starting values by their names in ``sigma_params``. They replace the search for the best optimum.
        progress : bool, optional
            Whether to show progress. By default it appears after two seconds in a terminal or
            notebook, if tqdm is installed.

        Returns
        -------
        Results
        """
        method = "reml" if method in ("qr", "pinv") else method  # statsmodels' names for its solvers
        method = choose("method", method, ("reml", "ml", "two-step"))
        options = Options(df, information, cov_type, cov_kwds, use_t)
        options.require_method(method == "reml")
        if start is not None and not hasattr(start, "keys"):
            raise OptionError("start must give values by name, as in start={'rho': 0.5}.")
        named = {} if start is None else dict(start)
        with Progress(progress) as display:
            fit = estimate(self._data, method, named or None, display, self._constraints)
        warn_of_faults(fit, self._names)
        return self._results(self, fit, options)

    def fit_constrained(self, constraints: Any, **options: Any) -> Results:
        """Fit under linear constraints Rβ = q.

        Parameters
        ----------
        constraints : str, list of str, matrix or tuple
            Text such as ``"a = b, c + d = 1"``, a matrix R for Rβ = 0, or (R, q).
        **options
            As for `fit`.

        Returns
        -------
        Results
        """
        model = copy.copy(self)
        model._constraints = parse_hypothesis(constraints, self.exog_names)
        return model.fit(**options)

    def _general(self) -> type:
        return GLS if isinstance(self, OLS | WLS) else type(self)

    def __repr__(self) -> str:
        mean = repr(self.formula) if self.formula else f"{len(self.exog_names)} columns"
        return f"{type(self).__name__}({mean}, {self._data.nobs:,} rows, sigma={self.structure})"


class GLS(Model):
    """Generalized least squares, with a Σ that is supplied or estimated. It takes the arguments of `Model`.

    Examples
    --------
    >>> import glsmodels as gm
    >>> data = {"x": [1, 2, 3, 4], "y": [1.1, 1.9, 3.2, 3.9], "v": [1, 1, 2, 2]}
    >>> gm.GLS.from_formula("y ~ x", data, sigma="v").fit().params.round(3).tolist()
    [0.085, 0.968]
    """


class WLS(Model):
    """Weighted least squares.

    Parameters
    ----------
    endog, exog, data, absorb, missing, hasconst
        As for `Model`.
    weights : float, str or vector, default 1
        Inverse variances, up to a scale, or the name of their column. Rows of weight 0 are left out.
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        weights: Any = 1.0,
        *,
        data: Any = None,
        absorb: Any = None,
        missing: str = "drop",
        hasconst: bool | None = None,
    ) -> None:
        super().__init__(
            endog,
            exog,
            None if weights is None else Weights(weights),
            data=data,
            absorb=absorb,
            missing=missing,
            hasconst=hasconst,
        )

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        weights: Any = 1.0,
        *,
        subset: Any = None,
        missing: str = "drop",
        eval_env: Any = 0,
    ) -> Self:
        """Build a model from a formula: as `Model.from_formula`, with `weights` in place of ``sigma``."""
        return cls._from_formula(
            formula, data, None if weights is None else Weights(weights), subset, missing, eval_env
        )


class OLS(Model):
    """Ordinary least squares.

    Parameters
    ----------
    endog, exog, data, absorb, missing, hasconst
        As for `Model`.
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        data: Any = None,
        absorb: Any = None,
        missing: str = "drop",
        hasconst: bool | None = None,
    ) -> None:
        super().__init__(endog, exog, data=data, absorb=absorb, missing=missing, hasconst=hasconst)

    @classmethod
    def from_formula(  # type: ignore[override]
        cls, formula: str, data: Any, *, subset: Any = None, missing: str = "drop", eval_env: Any = 0
    ) -> Self:
        """Build a model from a formula: as `Model.from_formula`, without ``sigma``."""
        return cls._from_formula(formula, data, None, subset, missing, eval_env)
