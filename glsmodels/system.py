"""Systems of equations."""

from collections.abc import Mapping
from typing import Any, Self

from .data.equations import SystemDesign
from .data.evaluator import caller_namespace
from .data.frames import as_frame
from .data.partitions import is_partitioned
from .data.revisions import revised
from .errors import FormulaError, LimitError, OptionError, choose, within_memory
from .estimation.stacked import Stacked
from .model import Model
from .results.systems import SystemResults
from .sigma.families.effects import with_designs
from .sigma.families.known import as_structure


class SUR(Model):
    """Seemingly unrelated regressions: equations on the same rows, with a free covariance among them.

    Build it with `from_formula`. Coefficients are called ``name_term``, and ``nobs`` is rows × equations.
    Its results are `Results`, with ``equations()``, ``resid_cov`` and ``breusch_pagan()`` besides.

    Examples
    --------
    >>> import glsmodels as gm
    >>> data = {"x": [1, 2, 3, 4, 5], "a": [1.2, 1.9, 3.2, 3.9, 5.3], "b": [2.0, 1.1, 2.2, 1.3, 2.1]}
    >>> fit = gm.SUR.from_formula({"first": "a ~ x", "second": "b ~ 1"}, data).fit("two-step")
    >>> fit.params.index.tolist()
    ['first_Intercept', 'first_x', 'second_Intercept']
    """

    _results = SystemResults

    def __init__(self, *arguments: Any, **options: Any) -> None:
        raise OptionError("Build a system from formulas: SUR.from_formula({'name': 'y ~ x', ...}, data).")

    @classmethod
    def from_formula(  # type: ignore[override]
        cls,
        formula: Mapping[str, str],
        data: Any,
        sigma: Any = None,
        *,
        subset: Any = None,
        missing: str = "drop",
        eval_env: Any = 0,
    ) -> Self:
        """Build a system from a formula for each equation.

        Parameters
        ----------
        formula : dict
            Each equation's formula, by its name.
        data : DataFrame or dict
            A row that is incomplete in one equation goes from all.
        sigma : optional
            The covariance among the rows, in any form that `GLS` takes. It multiplies that among the
            equations, so they all share its parameters.
        subset, missing, eval_env
            As for `Model.from_formula`.

        Returns
        -------
        SUR
        """
        if is_partitioned(data):
            raise LimitError(
                "A system needs its rows in memory. Call .compute() on the columns that it uses."
            )
        data, namespace, model = as_frame(data), caller_namespace(eval_env, depth=1), cls.__new__(cls)
        model._build(SystemDesign(formula, data, namespace), data, sigma, subset, missing, namespace)
        return model

    @property
    def k_constant(self) -> int:
        """The number of equations that have an intercept."""
        return len(self._design.intercepts)  # type: ignore[attr-defined]

    @within_memory("Reading the data")
    def _build(
        self, design: Any, data: Any, sigma: Any, subset: Any, missing: str, namespace: Mapping[str, Any]
    ) -> None:
        self._design, self.formula, self.sigma = design, design.formula, sigma
        self.structure = as_structure(sigma)
        structure = with_designs(self.structure, data, namespace)
        missing = choose("missing", missing, ("drop", "raise"))
        self._missing = missing
        self._data = Stacked.from_system(design, structure, data, subset, missing)

    def _redesign(self, formula: Any, columns: Any, namespace: Mapping[str, Any]) -> Any:
        """A dict revises or adds the equations that it names."""
        if not isinstance(formula, Mapping | None):
            raise FormulaError("A system is updated by equation, as in update({'demand': '. ~ . + x'}).")
        design: Any = self._design
        old = {name: str(own.formula) for name, own in zip(design.equations, design.designs)}
        new = {name: revised(old.get(name) or text, text) for name, text in (formula or {}).items()}
        return SystemDesign(old | new, columns, namespace)
