"""The mean of a model: what constraints and absorbed factors make of X, and its rank."""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import DataError, FormulaError, OptionError, listing
from ..linalg.arrays import Array
from ..linalg.constraints import eliminate
from ..linalg.lstsq import (
    RANK_TOLERANCE,
    ROUNDING,
    Solution,
    column_norms,
    independent_columns,
    stacked,
    triangle,
)
from ..solvers.singular import Singular
from .absorption import Absorbed, absorb
from .factors import Factors
from .sample import Dataset, Sample

#: R and q in Rβ = q.
type Constraints = tuple[Array, Array]


@dataclass(frozen=True)
class Mean:
    """Xβ plus absorbed effects, with β held to the user's constraints and to those of a singular Σ."""

    constraints: Constraints | None = None
    factors: Factors | None = None
    #: [X y] times this is the model with all constraints substituted in.
    substitution: Array | None = None
    #: The rows that a singular Σ makes exact, and what they add to log|V|.
    nullity: int = 0
    logdet: float = 0.0

    @classmethod
    def of(cls, data: Dataset, constraints: Constraints | None = None) -> Mean:
        factors = Factors(data) if data.head.absorbed else None
        exact = data.map(_exact_rows) if data.head.may_be_singular else []
        nullity = sum(len(rows.labels) for rows in exact)
        if nullity and factors:
            raise OptionError(
                "A singular Σ puts constraints on every effect, so none can be absorbed. Make "
                f"{listing(factors.names)} ordinary terms, with C()."
            )
        if constraints is None and not nullity:
            return cls(factors=factors)
        substitution = _substitution(column_norms(data.head.z[:, :-1]), constraints, exact)
        return cls(constraints, factors, substitution, nullity, sum(rows.logdet for rows in exact))

    @property
    def is_constrained(self) -> bool:
        return self.substitution is not None

    @property
    def absorbed_rank(self) -> int:
        return self.factors.rank if self.factors else 0

    def substitute(self, z: Array) -> Array:
        return z if self.substitution is None else z @ self.substitution

    def ordinary(self, data: Dataset) -> tuple[Solution, Absorbed | None]:
        """The least-squares fit that ignores Σ."""
        if self.factors:
            return self.absorbing(data, None)
        solution = self._solution(stacked(data.map(_raw_triangle)))
        if (head := data.head).records is not None:
            # In a system, the rounding errors of an equation in large units swamp one in small units.
            for _ in range(3):
                step = solution.root @ (head.residual(solution.coefficients) @ head.z[:, :-1] @ solution.root)
                solution = replace(solution, coefficients=solution.coefficients + step)
        return solution, None

    def absorbing(self, data: Dataset, theta: Array | None) -> tuple[Solution, Absorbed]:
        """The fit under V(θ), with the factors absorbed."""
        assert self.factors is not None
        absorbed = absorb(data, self.factors, theta)
        return self._solution(absorbed.root, absorbed.sizes), absorbed

    def solve(self, data: Dataset, root: Array) -> Solution:
        """The fit from the triangle of the whitened [X y]."""
        solution = self._solution(root)
        if solution.is_deficient:  # extreme weights can mimic collinearity, and rank belongs to X alone
            kept = self.ordinary(data)[0].kept
            if len(kept) > solution.rank:
                return Solution.of(self.substitute(root), kept).substituted(self.substitution)
        return solution

    def _solution(self, root: Array, sizes: Array | None = None) -> Solution:
        """What is left of a column is judged against its size before anything was taken from it."""
        if sizes is None and self.substitution is None:
            return Solution.of(root, independent_columns(root[:, :-1]))
        sizes = np.hypot.reduce(root, axis=0) if sizes is None else sizes
        if self.substitution is not None:
            root, sizes = root @ self.substitution, sizes @ abs(self.substitution)
        x, x_sizes = root[:, :-1], np.where(sizes[:-1] > 0, sizes[:-1], 1)
        x = x * (np.hypot.reduce(x, axis=0) > RANK_TOLERANCE * x_sizes)
        solution = Solution.of(np.column_stack([x, root[:, -1]]), independent_columns(x, x_sizes))
        if np.sqrt(solution.rss) <= ROUNDING * (np.append(abs(solution.coefficients), 1) @ sizes):
            solution = replace(solution, rss=0.0)
        return solution.substituted(self.substitution)


def _raw_triangle(sample: Sample) -> Array:
    return triangle(sample.z)


@dataclass(frozen=True)
class Fitted:
    """A mean with its coefficients and absorbed effects filled in: a function of rows."""

    coefficients: Array
    effects: Array
    factors: Factors | None

    @classmethod
    def of(cls, solution: Solution, absorbed: Absorbed | None) -> Fitted:
        if absorbed is None:
            return cls(solution.coefficients, np.zeros(0), None)
        return cls(solution.coefficients, absorbed.effects(solution.coefficients), absorbed.factors)

    def __call__(self, sample: Sample) -> Array:
        fitted = sample.z[:, :-1] @ self.coefficients
        if self.factors:
            fitted += self.factors.dummies(self.factors.codes(sample)).spread(self.effects)
        return fitted

    def towards(self, other: Fitted, pace: float) -> Fitted:
        return Fitted(
            self.coefficients + pace * (other.coefficients - self.coefficients),
            self.effects + pace * (other.effects - self.effects),
            self.factors,
        )


@dataclass(frozen=True)
class _ExactRows:
    """Nᵀ[X y] for the null space N of a singular Σ, its rounding error, and a row's label for each."""

    system: Array
    noise: Array
    labels: list
    logdet: float


def _exact_rows(sample: Sample) -> _ExactRows:
    solver, z = sample.solver, sample.z
    assert isinstance(solver, Singular)
    weights = abs(solver.null)
    noise = solver.error[:, None] * (weights @ abs(z))
    # Errors drawn with the root of a computed Σ leave its range in their eighth digit.
    noise[:, -1] += 1e-9 * z[:, -1].std() * weights.sum(axis=1)
    return _ExactRows(
        solver.null @ z, noise, sample.selection.index[solver.dependent].tolist(), solver.logdet
    )


def _substitution(norms: Array, constraints: Constraints | None, exact: list[_ExactRows]) -> Array:
    systems, noises = [rows.system for rows in exact], [rows.noise for rows in exact]
    labels = [*rows.labels for rows in exact]
    if labels and len(broken := eliminate(np.vstack(systems), np.vstack(noises), norms)[1]):
        raise DataError(
            f"The data contradict the singular Σ: it makes the errors of rows "
            f"{listing(labels[i] for i in broken)} zero, or exact combinations of other rows' errors, and no "
            "coefficients give such residuals. Check the mean for a missing term, or add + Identity()."
        )
    if constraints is not None:
        system = np.column_stack(constraints)
        if not np.isfinite(system).all():
            raise FormulaError("The constraints hold NaN or infinite numbers.")
        # An entry is rounding error if it is negligible in its row, both as given and in X's units.
        size = abs(system[:, :-1])
        floor = np.minimum(size.max(axis=1)[:, None], np.outer((size / norms).max(axis=1), norms))
        systems.append(system)
        noises.append(1e-13 * np.column_stack([floor, abs(system[:, -1])]))
    substitution, broken = eliminate(np.vstack(systems), np.vstack(noises), norms)
    if len(broken):
        others = "one another, or the exact relations of the singular Σ" if labels else "one another"
        raise FormulaError(f"The constraints contradict {others}: no coefficients meet them all. Drop one.")
    return substitution
