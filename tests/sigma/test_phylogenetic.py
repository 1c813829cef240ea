"""Trees, as text and as covariances."""

import io

import numpy as np
import pandas as pd
import pytest
from Bio import Phylo
from numpy.testing import assert_allclose

import glsmodels as gm
from benchmarks.workloads import random_tree
from glsmodels.testing import check_structure

TREE = "((Homo_sapiens:1,Pan:2,Gorilla:1.5):1,((Mus:0.5,Rattus:0):2,unused:1):0.5,Bos:4);"
SPECIES = ["Pan", "Mus", "Homo sapiens", "Bos", "Rattus", "Gorilla"]
SHARED = np.array(
    [
        [3, 0, 1, 0, 0, 1],
        [0, 3, 0, 0, 2.5, 0],
        [1, 0, 2, 0, 0, 1],
        [0, 0, 0, 4, 0, 0],
        [0, 2.5, 0, 0, 2.5, 0],
        [1, 0, 1, 0, 0, 2.5],
    ]
)
DATA = pd.DataFrame({"species": SPECIES, "y": [1.0, 3.0, 2.0, 7.0, 3.5, 0.5]})
NEXUS = """#NEXUS
[written by hand; with a comment]
BEGIN TAXA; DIMENSIONS NTAX=7; END;
begin trees;
  translate 1 'Homo sapiens', 2 Pan, 3 Gorilla,
     4 Mus, 5 Rattus, 6 unused, 7 Bos;
  TREE * best = [&R] ((1:1,2:2,3:1.5)[&posterior=0.9,x={1,2}]:1,((4:0.5,5:0):2,6:1):0.5,7:4);
end;"""


def fit(sigma, data=DATA, method="reml"):
    return gm.GLS.from_formula("y ~ 1", data, sigma).fit(method)


@pytest.mark.parametrize(
    "text",
    [
        TREE,
        TREE[:-1],
        "\ufeff" + TREE.replace(",", ",\r\n  ") + "\r\n",
        TREE.replace("Homo_sapiens", "'Homo sapiens'").replace("unused", "'it''s (not; used): here'"),
        TREE.replace("Homo_sapiens", "Homo sapiens"),
        TREE.replace("unused", "O'Hara").replace(";", "d'Orbigny;"),
        "\n".join(TREE[i : i + 7] for i in range(0, len(TREE), 7)),
        "[&R] " + TREE.replace("):1,", ")95[a, comment]:1e0,").replace(";", "root:9;"),
        NEXUS,
    ],
)
def test_ways_to_write_a_tree(text, tmp_path):
    (tmp_path / "tree").write_text(text, encoding="utf-8", newline="")
    for source in (text, tmp_path / "tree", str(tmp_path / "tree")):
        result = fit(gm.Phylogenetic(source))
        assert_allclose(result.sigma_matrix() / result.scale, SHARED)


def test_models():
    tree, depth = Phylo.read(io.StringIO(TREE), "newick"), SHARED.diagonal()
    for sigma, expected in [
        (gm.Phylogenetic(tree, model="lambda", lambda_=0.3), 0.3 * SHARED + 0.7 * np.diag(depth)),
        (gm.Phylogenetic(tree, model="ou", alpha=0.4), np.exp(-0.4 * (depth + depth[:, None] - 2 * SHARED))),
        (gm.Phylogenetic(tree, model="ou", alpha=900), np.exp(-900 * (depth + depth[:, None] - 2 * SHARED))),
    ]:
        result = fit(sigma)
        assert_allclose(result.sigma_matrix() / result.scale, expected)
        assert result.llf == pytest.approx(fit(expected).llf)


@pytest.mark.parametrize("model", ["brownian", "lambda", "ou"])
def test_a_ladder(model):
    random = np.random.default_rng(0)
    check_structure(gm.Phylogenetic(random_tree(60, random, ladder=True)[0], model=model))
    text, trait = random_tree(5000, random, ladder=True)
    data = pd.DataFrame({"species": [f"t{i}" for i in range(5000)], "y": trait})
    result = gm.GLS.from_formula(
        "y ~ 1", data, gm.Phylogenetic(f"#NEXUS\nbegin trees; tree a = {text} end;", model=model)
    ).fit("ml")
    assert result.converged
    assert result.resid_normalized.std() == pytest.approx(1, abs=0.01)
    assert result.get_prediction(data[:3], conditional=True).se_obs.max() < 1e-6


@pytest.mark.parametrize(
    ("tree", "species", "message"),
    [
        (TREE, "Felis", "not in the tree: 'Felis'"),
        (TREE, "Pan", r"both have species = 'Pan'.*Identity"),
        (TREE.replace("Mus:0.5", "Mus:0"), "Gorilla", "'Mus', 'Rattus'"),
        (TREE.replace("Bos:4", "Bos:0"), "Gorilla", "'Bos'"),
        (TREE.replace("unused", "Pan"), "Gorilla", "several tips called 'Pan'"),
        ("((Homo_sapiens,Pan,Gorilla),(Mus,Rattus),Bos);", "Gorilla", "no branch lengths"),
        (TREE.replace("Pan:2", "Pan"), "Gorilla", "no branch lengths above 'Pan'"),
        (TREE.replace("Pan:2", "Pan:-2"), "Gorilla", "negative"),
        (TREE.replace("Pan:2", "Pan:two"), "Gorilla", "not a number"),
        (TREE.replace("1.5", "1,5"), "Gorilla", "no branch lengths above '5'"),
        (TREE + TREE, "Gorilla", "found 2"),
        (TREE[1:], "Gorilla", "Cannot read"),
        (TREE.replace(",Pan", " Pan"), "Gorilla", "a comma is missing"),
        ("no/such/file.nwk", "Gorilla", "Cannot read"),
    ],
)
def test_faults_are_named(tree, species, message):
    with pytest.raises(gm.SigmaError, match=message):
        fit(gm.Phylogenetic(tree), DATA.assign(species=[*SPECIES[:-1], species]))


def test_lambda_reaches_both_ends_exactly():
    tree = "(" + ",".join(f"(a{i}:1,b{i}:1):1" for i in range(10)) + ");"
    level = np.random.default_rng(0).normal(size=10)
    for sign, end in ((1, 1.0), (-1, 0.0)):
        data = pd.DataFrame(
            {"species": [f"{s}{i}" for s in "ab" for i in range(10)], "y": [*level, *(sign * level + 0.01)]}
        )
        result = fit(gm.Phylogenetic(tree, model="lambda"), data)
        assert result.sigma_params["lambda"] == end
        assert "on the boundary" in str(result.summary())
