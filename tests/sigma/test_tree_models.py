"""Models of evolution, on trees that are pruned and rotated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.data.newick import read_tree
from glsmodels.sigma.rows import Rows
from glsmodels.testing import check_structure

from .. import dense
from ..trees import grow, newick, pruned, rotated, traits

RANDOM = np.random.default_rng(3)
CLADE = grow(70, RANDOM)
EVERY = traits(CLADE, RANDOM)
WHOLE = ([CLADE, ("outgroup", 4.0)], 0.0)
DATA = EVERY[EVERY.index % 7 != 3]
PRUNED = pruned(WHOLE, set(DATA["species"]))
TREE = read_tree(newick(PRUNED))
DATA = DATA.assign(
    w=DATA["y"] + 1.5 * np.sin(9 * DATA["x"]), z=DATA["y"] / TREE.depth[TREE.find(pd.Index(DATA["species"]))]
)
FIXED = {
    "brownian": {},
    "lambda": {"lambda_": 0.6},
    "ou": {"alpha": 0.4},
    "kappa": {"kappa": 0.3},
    "delta": {"delta": 1.7},
    "eb": {"rate": -0.2},
}


def fit(formula, sigma, data=DATA, method="ml", **options):
    return gm.GLS.from_formula(formula, data, sigma).fit(method, **options)


# phylolm 2.6 on keep.tip(tree, species): the parameter, logLik, coefficients, standard errors and sigma2.
PHYLOLM = {
    ("brownian", "y", "ml"): [-99.355627, 0.28094329, 0.67308054, 0.75831628, 0.13827943, 1.1880289],
    ("brownian", "y", "reml"): [-99.796109, 0.28094329, 0.67308054, 0.75831628, 0.13827943, 1.2289954],
    ("lambda", "w", "ml"): [0.810966, -123.7818, -0.2172315, 0.7326172, 0.8669523, 0.1925594, 1.762239],
    ("lambda", "w", "reml"): [0.8435183, -123.7333, -0.2545401, 0.7269987, 0.9015703, 0.1950917, 1.923639],
    ("ou", "w", "ml"): [0.3886969, -124.811, 0.9265157, 0.8350745, 0.8636968, 0.1873495, 4.417299],
    ("ou", "w", "reml"): [0.1946461, -124.619, 1.182473, 0.7664234, 1.520393, 0.2016199, 3.637309],
    ("kappa", "y", "ml"): [1, -99.355627, 0.28094329, 0.67308054, 0.75831628, 0.13827943, 1.1880289],
    ("kappa", "z", "ml"): [0.3310488, -28.27356, -0.09908217, 0.2182749, 0.2383726, 0.04101711, 0.07789692],
    ("kappa", "z", "reml"): [0.3369027, -31.08625, -0.09883212, 0.2182683, 0.2383366, 0.04103201, 0.08085365],
    ("delta", "y", "ml"): [1.5649025, -98.167648, 0.26248249, 0.687261, 0.45787758, 0.12582103, 1.1253969],
    ("delta", "y", "reml"): [1.4275019, -99.150117, 0.26781718, 0.68473943, 0.5096973, 0.12893304, 1.1528718],
    ("eb", "y", "ml"): [0, -99.355627, 0.28094329, 0.67308054, 0.75831628, 0.13827943, 1.1880289],
    ("eb", "z", "ml"): [-0.3548712, -26.0377, -0.08235739, 0.1655542, 0.3559127, 0.0408692, 0.3206241],
    ("eb", "z", "reml"): [-0.375559, -28.43758, -0.08343505, 0.1625394, 0.3658711, 0.04072909, 0.3543446],
}


@pytest.mark.parametrize(("model", "response", "method"), PHYLOLM)
def test_phylolm(model, response, method):
    result = fit(f"{response} ~ x", gm.Phylogenetic(newick(WHOLE), model=model), method=method)
    llf = result.llf if method == "ml" else result.llf_reml
    rate = result.scale * (2 * result.sigma_params["alpha"] if model == "ou" else 1)
    numbers = [*result.sigma_params, llf, *result.params, *result.bse, rate]
    assert_allclose(numbers, PHYLOLM[model, response, method], rtol=1e-4)


def test_phylolm_with_measurement_error_and_other_bounds():
    result = fit("w ~ x", gm.Phylogenetic(TREE, model="delta") + gm.Identity())
    assert_allclose(result.sigma_params.sort_values(), [0.654593, 1.611225, 1.97069], rtol=1e-3)
    assert result.llf == pytest.approx(-123.5169, abs=1e-4)
    late = fit("y ~ x", gm.Phylogenetic(TREE, model="eb", bounds=(-1, 2)))
    assert_allclose([late.sigma_params["rate"], late.llf, late.scale], [0.208435, -98.03052, 0.5799254], 1e-4)


@pytest.mark.parametrize("model", FIXED)
def test_as_on_the_pruned_tree_however_it_is_written(model):
    random = np.random.default_rng(0)
    expected = fit("w ~ x", gm.Phylogenetic(TREE, model=model, **FIXED[model]), cov_type="HC3")
    for tree in (WHOLE, rotated(WHOLE, random), rotated(PRUNED, random)):
        sigma = gm.Phylogenetic(newick(tree), model=model, **FIXED[model])
        result = fit("w ~ x", sigma, DATA.sample(frac=1, random_state=random), cov_type="HC3")
        assert_allclose(result.bse, expected.bse, rtol=1e-9)
        assert_allclose(result.resid_normalized.sort_index(), expected.resid_normalized, atol=1e-9)


@pytest.mark.parametrize("model", ["kappa", "delta", "eb"])
def test_the_fast_factor_is_the_dense_one(model):
    check_structure(gm.Phylogenetic(newick(WHOLE), model=model))


def test_transformations_by_hand():
    tree, data = "((a:1,(b:1,x:1):1):2,c:4);", pd.DataFrame({"species": list("abc"), "y": [1.0, 2, 4]})
    for options, (shared, a, b, c) in [
        ({"model": "kappa", "kappa": 0}, (1, 2, 2, 1)),
        ({"model": "kappa", "kappa": 2}, (4, 5, 8, 16)),
        ({"model": "delta", "delta": 4}, np.array([2, 3, 4, 4]) ** 4 / 4**3),
        ({"model": "eb", "rate": 0.5}, np.expm1(0.5 * np.array([2, 3, 4, 4])) / 0.5),
    ]:
        result = fit("y ~ 1", gm.Phylogenetic(tree, **options), data)
        assert_allclose(result.sigma_matrix() / result.scale, [[a, shared, 0], [shared, b, 0], [0, 0, c]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "kappa", "kappa": -1}, "kappa must be"),
        ({"model": "delta", "delta": 0}, "delta must be"),
        ({"model": "lambda", "lambda_": 1.2}, "lambda_ must be"),
        ({"model": "delta", "kappa": 1}, "belongs to model='kappa'"),
        ({"model": "ou", "bounds": (1, 2)}, "belongs to the models"),
        ({"model": "kappa", "bounds": (-1, 2)}, "a low and a high"),
        ({"model": "eb", "bounds": 3}, "a low and a high"),
    ],
)
def test_values_that_make_no_model(options, message):
    with pytest.raises(gm.GLSError, match=message):
        fit("y ~ x", gm.Phylogenetic(TREE, **options))


def test_species_without_data_are_predicted_as_on_the_whole_tree():
    new = pd.concat([EVERY.drop(DATA.index), pd.DataFrame({"species": ["outgroup"], "x": [0.3]})])
    both, whole = pd.concat([DATA, new]), read_tree(newick(WHOLE))
    tips = whole.find(pd.Index(both["species"]))
    result = fit("y ~ x", gm.Phylogenetic(whole), method="reml")
    sigma = result.scale * whole.depth[whole.common_ancestor(tips[:, None], tips)]
    x = np.column_stack([np.ones(len(both)), both["x"]])
    means, variances = dense.blup(x[: len(DATA)], DATA["y"].to_numpy(), sigma, x[len(DATA) :])
    prediction = result.get_prediction(new, conditional=True)
    assert_allclose(prediction.predicted_mean, means)
    assert_allclose(prediction.se_obs**2, variances)


def test_one_species_is_no_tree():
    with pytest.raises(gm.SigmaError, match="only 't1'"):
        fit("y ~ x", gm.Phylogenetic(TREE) + gm.Identity(), DATA.assign(species="t1"))


def test_names_in_double_quotes():
    nexus = """#NEXUS
    begin trees;
      translate 1 "Homo sapiens", 2 "Darwin's finch", 3 "a; b, (c)";
      tree best = ((1:1,2:2):1,(3:1,"Mus ""x"" mus":1):2);
    end;"""
    assert read_tree(nexus).names.tolist() == ["Homo sapiens", "Darwin's finch", "a; b, (c)", 'Mus "x" mus']


def test_ancestral_states_are_the_means_of_the_tree_rooted_at_each():
    tree = "((((a:1,b:2):1,c:1.5)left:0.5,((d:0.5,(e:0.5,x:1):0.5):2,f:1):1):3,outgroup:1);"
    data = pd.DataFrame({"species": list("abcdef"), "y": [1, 3, 2, 7, 5.5, 4]})
    result = fit("y ~ 1", gm.Phylogenetic(tree), data, "reml")
    states = result.ancestral_states()
    # ape: ace(y, multi2di(root(tree, node = node)), method = "pic")$ace[1]
    assert_allclose(states["estimate"], [3.0963908, 2.6100352, 2.0440141, 4.0691021, 6.1527289])
    assert states.index.tolist() == [7, "left", 9, 10, 11]
    assert states["se"][7] == pytest.approx(result.bse["Intercept"])
    assert states.loc[10, ["depth", "species", "first", "last"]].tolist() == [1, 3, "d", "f"]


@pytest.mark.parametrize("model", FIXED)
@pytest.mark.parametrize("added", [None, gm.Identity(), gm.Identity() + gm.RandomIntercept("lab")], ids=str)
def test_ancestral_states_are_the_dense_prediction(model, added):
    random = np.random.default_rng(1)
    data = traits(tree := grow(150, random), random).assign(lab=np.arange(150) % 5)
    data["y"] += random.normal(size=150) + data["lab"]
    sigma = gm.Phylogenetic(newick(tree), model=model, **FIXED[model])
    result = fit("y ~ 1", sigma if added is None else sigma + added, data, "reml")
    states, kernel = result.ancestral_states(), result._rows.kernel
    form, weight = kernel.form(0), result.scale * kernel.weight(kernel.covariance.terms[0])
    forks = form.tree.common_ancestor(*(form.tree.find(pd.Index(states[end])) for end in ("first", "last")))
    nodes = Rows({"tip": np.append(form.tree.find(pd.Index(data["species"])), forks)})
    joint = weight * form.cov(nodes[:, None], nodes[None, :])
    joint[:150, :150] = result.sigma_matrix()
    means, variances = dense.blup(np.ones((150, 1)), data["y"].to_numpy(), joint, np.ones((len(forks), 1)))
    assert_allclose(states["estimate"], means, rtol=1e-7)
    assert_allclose(states["se"] ** 2, variances, rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "sigma", "message"),
    [
        ("y ~ x", gm.Phylogenetic(TREE), "intercept alone"),
        ("y ~ 1", None, "one Phylogenetic"),
        ("y ~ 1", gm.Phylogenetic(TREE) * gm.VarExp("x"), "multiplied"),
    ],
)
def test_ancestral_states_that_have_no_meaning(formula, sigma, message):
    with pytest.raises(gm.OptionError, match=message):
        fit(formula, sigma).ancestral_states()
