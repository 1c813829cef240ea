"""Random terms and absorbed factors in a formula."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from glsmodels.data.arrays import ArrayDesign
from glsmodels.data.bars import RandomTerm
from glsmodels.data.design import Design
from glsmodels.data.formula import parse
from glsmodels.data.selection import Selection

from ..catalogue import frame


@pytest.mark.parametrize(
    ("text", "mean", "random"),
    [
        ("(1|g)", "1", [("1", ("g",))]),
        ("(1|g) + x - 1", "0 + x", [("1", ("g",))]),
        ("0 + x + (0 + x | g) + z", "0 + x + z", [("0 + x", ("g",))]),
        ("x + (x || C(g))", "x", [("x", ("g",), False)]),
        ("(1 | a/b) + (log(x) | b:c)", "1", [("1", ("a",)), ("1", ("a", "b")), ("log(x)", ("b", "c"))]),
        ("I(a | b) + Q('a|b') + (I(a | b) | Q('my (|'))", "I(a | b) + Q('a|b')", [("I(a | b)", ("my (|",))]),
        ("(a + b)**2 + (1 | g)", "a * b", [("1", ("g",))]),
    ],
)
def test_random_terms_leave_the_mean(text, mean, random):
    formula = parse(f"y ~ {text}", [])
    assert formula.terms == parse(f"y ~ {mean}", []).terms
    assert formula.random == tuple(RandomTerm(*term) for term in random)
    assert not formula.absorbed


@pytest.mark.parametrize("terms", ["1", "x * arm", "0 + arm"])
def test_absorbed_factors_stand_in_for_the_intercept(terms):
    data = frame().astype({"arm": object, "g": float})
    data.loc[data.index[3], "g"] = np.nan
    design = Design(parse(f"y ~ {terms} + (1 | rater) | g + visit:arm", []), data, {})
    selection = Selection.of(design, [], data, None, "drop")
    expected = patsy.dmatrix(f"{terms} + 1", data.dropna())
    assert design.absorbed == (("g",), ("visit", "arm"))
    assert_allclose(design.matrix(selection.variables, selection.index)[:, :-1], expected[:, 1:])
    assert design.names == expected.design_info.column_names[1:]
    assert_array_equal(design.absorbed_labels(selection.variables)[0].labels(), data["g"].dropna())


def test_arrays_take_absorbed_factors_in_any_form():
    data = frame()
    both = data[["g", "visit"]]
    vectors = [data["g"].sort_index(), list(data["visit"])]
    for absorb in ("g + visit", ["g", "visit"], both.sort_index(), both.to_numpy(), vectors):
        design = ArrayDesign(data["y"], data[["x"]], data, absorb)
        labels = design.absorbed_labels(design.snapshot(design.read(design.data)))
        assert_array_equal(np.transpose([column.labels() for column in labels]), both)


@pytest.mark.parametrize("terms", ["1", "0 + arm", "center(x) + arm"])
def test_a_right_hand_side_alone(terms):
    data = frame().astype({"arm": object})
    design, expected = Design.of_terms(terms, data, {}), patsy.dmatrix(terms, data)
    assert_allclose(design.matrix(design.read(data), data.index, response=False), expected)
    new = pd.DataFrame(data[:2])
    assert_allclose(design.matrix(design.read(new, new=True), new.index, response=False), expected[:2])
