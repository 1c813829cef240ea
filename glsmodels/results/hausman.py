"""A test of one fit against another."""

from ..errors import OptionError
from ..inference.hypotheses.contrasts import JointTest
from ..inference.sandwiches.hausman import hausman_test
from . import Results


def hausman(fixed: Results, random: Results) -> JointTest:
    """Hausman's test that two fits of the same rows estimate the same coefficients.

    It compares the estimable coefficients that have the same name in both, but for the intercept.

    Parameters
    ----------
    fixed : Results
        The fit that is consistent either way, such as one with absorbed effects.
    random : Results
        The fit that is efficient if the null hypothesis holds, such as one with a random intercept.

    Returns
    -------
    JointTest
        A χ² test. Combinations on which the two estimators always agree are not counted.

    Notes
    -----
    The covariance of the difference is the difference of the covariances. If that is not positive
    definite, both are taken under the Σ of `random`, with a warning. If either fit has
    ``cov_type="cluster"``, it is the cluster sandwich of the difference.
    """
    fits = fixed, random
    if not all(isinstance(fit, Results) for fit in fits):
        raise OptionError("hausman takes two fits: hausman(fixed, random).")
    if other := {fit.cov_type for fit in fits} - {"nonrobust", "cluster"}:
        raise OptionError(f"hausman has no form for cov_type={other.pop()!r}. Use 'nonrobust' or 'cluster'.")
    groups = [fit._options.cov_kwds.get("groups") for fit in fits if fit.cov_type == "cluster"]
    named = next((own for own in groups if own is not None), None)
    return hausman_test(
        (fixed._fit, random._fit), (fixed.model._names, random.model._names), bool(groups), named
    )
