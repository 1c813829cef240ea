"""One form with a factor of its own, scaled by variance functions, plus diagonal terms."""

from functools import cached_property
from typing import Any

import numpy as np

from ..linalg.arrays import Array
from ..linalg.factor import Diagonal, Factor, Scaled
from ..linalg.grouping import argsort
from ..sigma.forms.entries import Smoothed
from .conditioning import Conditioned, Targets
from .limits import LONG_BLOCK
from .solver import Problem, Solver

#: The noise of a row that tells nothing.
SILENCE = 1e100


class OwnFactor(Solver):
    """Sorted rows with one correlated `term`. Without a `layout`, the form cannot serve them."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        (self.term,) = problem.correlated
        (self.leaf,) = self.term.kernels
        self.part = self.covariance.leaves[self.leaf].part
        self.others = [other for other in self.covariance.terms if other is not self.term]

    @cached_property
    def layout(self) -> Any:
        return self.problem.forms[self.leaf].layout(self.rows.parts[self.part], bool(self.others))

    def factor(self, theta: Array) -> Factor:
        kernel = self.covariance.at(theta)
        form, weight = kernel.form(self.leaf), kernel.weight(self.term)
        if weight == 1 and not self.others and not self.term.scalings:
            return form.factor(self.layout, None)
        noise = kernel.variance(self.rows, self.others)
        if weight == 0:
            return Diagonal(noise)
        scaling = np.broadcast_to(weight * kernel.scaling(self.term, self.rows), noise.shape)
        return Scaled(scaling, form.factor(self.layout, noise / scaling if self.others else None))

    def condition(self, targets: Targets) -> Conditioned:
        if isinstance(self.problem.forms[self.leaf], Smoothed) and self.problem.sizes.max() > LONG_BLOCK:
            return self._smooth(targets)
        return super().condition(targets)

    def _smooth(self, targets: Targets) -> Conditioned:
        """Factor old and new rows together, the new ones with so much noise that they tell nothing."""
        joint, n, term = targets.joint, len(self.rows), self.term
        order = argsort([targets.blocks, *targets.linked.keys(joint)], len(joint))
        new = np.argsort(order)[n:]
        layout = self.problem.forms[self.leaf].layout(joint.take(order).parts[self.part], noisy=True)
        explained, carried = answer = targets.nothing()
        for i, theta in enumerate(targets.thetas):
            kernel = self.covariance.at(theta)
            if not kernel.weight(term):
                continue
            scaling = np.broadcast_to(kernel.weight(term) * kernel.scaling(term, joint), len(joint))
            noise = np.append(
                kernel.variance(self.rows, self.others) / scaling[:n], np.full(len(new), SILENCE)
            )
            factor = kernel.form(self.leaf).factor(layout, noise[order])
            explained[i] = kernel.variance(joint[n:], [term]) - scaling[n:] * factor.signal_variance()[new]
            if i == 0:
                sd = np.sqrt(scaling)[:, None]
                solved = factor.solve(np.vstack([targets.data / sd[:n], carried])[order])
                carried[:] = -SILENCE * sd[n:] * solved[new]
        return answer


def own_factor(problem: Problem) -> Solver | None:
    """The form's own factor, if it serves these rows."""
    solver = OwnFactor(problem)
    return None if solver.layout is None else solver
