"""What the tests of solvers on maps and grids share."""

import pickle

import pytest
from numpy.testing import assert_allclose

from glsmodels.solvers.parts import Parts


def innermost(result):
    """The solver of a fit, or of its first part."""
    solver = result._fit.data.head.solver
    while isinstance(solver, Parts):
        solver = solver.parts[0][1]
    return solver


def assert_same_fit(fast, plain, new):
    """Two solvers give one likelihood, one table and, after pickling, the same predictions."""
    assert type(innermost(fast)) is not type(innermost(plain))
    assert fast.llf == pytest.approx(plain.llf, abs=1e-6)
    assert_allclose(fast.summary_frame(), plain.summary_frame(), rtol=2e-3, atol=1e-6)
    ours, theirs = (
        result.get_prediction(new, conditional=True) for result in (pickle.loads(pickle.dumps(fast)), plain)
    )
    assert_allclose(ours.predicted_mean, theirs.predicted_mean, atol=2e-4)
    assert_allclose(ours.se_obs, theirs.se_obs, atol=2e-4)
