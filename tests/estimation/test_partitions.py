"""A Dask frame gives what pandas gives."""

import threading

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.data.hashes import group_hashes
from glsmodels.estimation import partitioned, progress

from ..catalogue import GROUPED, frame

FORMULA = "y ~ center(x) + arm + C(rater)"


def panel():
    """Shuffled, so that most groups straddle partitions, with missing rows and a level that comes late."""
    data = frame(48).reset_index(drop=True)
    data.loc[data.index[::17], "x"] = np.nan
    data.loc[data.index[-3:], "rater"] = 9
    return data


def split(data):
    return dd.from_map(lambda part: part, [data[:70], data[:0], data[70:150], data[150:]], meta=data[:0])


def assert_same(fit, expected):
    assert fit.nobs == expected.nobs
    assert fit.llf == pytest.approx(expected.llf, abs=1e-6)
    assert_allclose(fit.params, expected.params, rtol=1e-6, atol=1e-7)
    assert_allclose(fit.bse, expected.bse, rtol=1e-6)
    assert_allclose(fit.sigma_params, expected.sigma_params, rtol=1e-6, atol=1e-6)
    assert_allclose(fit.summary_frame()["df"], expected.summary_frame()["df"], rtol=1e-4)


def both(sigma, data=None, formula=FORMULA, **options):
    data = panel() if data is None else data
    return [gm.GLS.from_formula(formula, source, sigma).fit(**options) for source in (split(data), data)]


class TestOnACluster:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls):
        options = {
            "n_workers": 2,
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
        }
        with LocalCluster(**options) as cluster, Client(cluster) as client:
            yield client

    @pytest.mark.filterwarnings("ignore:Ran away to a limit. 'period'")
    @pytest.mark.parametrize("name", GROUPED)
    def test_equals_pandas(self, client, name):
        assert_same(*both(GROUPED[name], formula="y ~ x + arm + C(rater)"))

    def test_survives_the_loss_of_a_worker(self, client, monkeypatch):
        monkeypatch.setattr(partitioned, "LOCAL_WORK", 0)
        workers, lost = list(client.nthreads()), threading.Event()

        def tick(self):
            self.count += 1
            if self.count == 3 and not lost.is_set():
                lost.set()
                client.sync(client.cluster.workers[0].close)

        monkeypatch.setattr(progress.Progress, "tick", tick)
        assert_same(*both(GROUPED["ar1-scaled"]))
        assert lost.is_set()
        assert len(client.nthreads()) == len(workers) - 1


@pytest.mark.parametrize("name", ["power", "unstructured", "nested"])
def test_pieces_that_stay_remote(name, monkeypatch):
    monkeypatch.setattr(partitioned, "LOCAL_WORK", 0)
    assert_same(*both(GROUPED[name], method="ml"))


def test_row_order_within_groups_survives_the_shuffle():
    assert_same(*both(gm.AR1(group="site")))


def test_the_time_step_and_transforms_are_global():
    data = panel().sort_values("g")
    data["visit"] = np.where(data["g"] < 24, 2 * data["visit"], data["visit"]) * 5
    data["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data["visit"], "D")
    fit, expected = both(gm.AR1("when", "g"), data, "y ~ bs(standardize(east), df=4) + center(x)")
    assert_same(fit, expected)
    assert "5 days" in str(fit.summary())


def test_categories_that_differ_between_partitions(tmp_path):
    data = panel().assign(place=lambda d: "p" + (d.index // 40).astype(str))
    data.to_csv(tmp_path / "all.csv", index=False)
    lazy = dd.read_csv(tmp_path / "all.csv", blocksize=6000, dtype={"place": "category"})
    fit, expected = (
        gm.GLS.from_formula("y ~ place + x", d, gm.AR1("visit", "g")).fit() for d in (lazy, data)
    )
    assert list(fit.params.index) == list(expected.params.index)
    assert_same(fit, expected)


def test_the_analysis_after_the_fit():
    fit, expected = both(GROUPED["ar1-intercept"], df="kenward-roger")
    assert str(fit.summary()) == str(expected.summary())
    assert_allclose(fit.anova(), expected.anova(), rtol=1e-4)
    assert_allclose(fit.marginal_means("arm").sd, expected.marginal_means("arm").sd, rtol=1e-5)
    new = panel()[1:9].assign(visit=6, g=[0, 1, 2, 3, 3, 99, 98, 7]).drop_duplicates("g")
    tables = (f.get_prediction(new, conditional=True).summary_frame() for f in (fit, expected))
    assert_allclose(*tables, rtol=1e-4)
    for name in ("resid", "fittedvalues", "resid_normalized"):
        lazy = getattr(fit, name)
        assert isinstance(lazy, dd.Series)
        assert_allclose(lazy.compute().sort_index(), getattr(expected, name), atol=1e-5)
    assert fit.resid.compute().index.equals(expected.resid.index)
    assert_allclose(fit.predict(split(panel())).compute(), expected.predict(panel()), rtol=1e-6)
    small = both(GROUPED["ar1-intercept"], formula="y ~ center(x)")
    assert_allclose(gm.compare(small[0], fit)["pvalue"], gm.compare(small[1], expected)["pvalue"], rtol=1e-5)


@pytest.mark.parametrize(
    ("cov_type", "keywords"),
    [
        ("HC3", {}),
        ("HAC", {"maxlags": 2}),
        ("cluster", {}),
        ("cluster", {"groups": "site"}),
        ("CR2", {"groups": "site"}),
    ],
)
def test_robust_errors(cov_type, keywords):
    assert_same(*both(gm.AR1("visit", "g"), cov_type=cov_type, cov_kwds=keywords))


def test_a_model_that_compresses_reads_the_data_a_few_times():
    reads, data = [], panel().sort_values("g")
    lazy = dd.from_map(lambda part: reads.append(1) or part, [data[:101], data[101:]], meta=data[:0])
    gm.GLS.from_formula("y ~ x + arm", lazy, gm.AR1("visit", "g")).fit().summary_frame()
    assert len(reads) <= 2 * 3


@pytest.mark.parametrize(
    ("formula", "sigma", "message"),
    [
        ("y ~ x", gm.AR1("t"), "group="),
        ("y ~ x", np.ones(5), "column"),
        ("y ~ x", gm.Identity() + gm.RandomIntercept("g") + gm.RandomIntercept("rater"), "share no column"),
        ("y ~ x.shift(1)", None, "other rows"),
        ("y ~ x + (x.shift(1) | g)", None, "as a column"),
        ("y ~ x.rank()", None, "other rows"),
        ("y ~ I(x - x.mean())", None, "center"),
        ("y ~ x", gm.AR1("tim", "g"), "no column 'tim'"),
    ],
)
def test_what_cannot_be_partitioned_says_why(formula, sigma, message):
    with pytest.raises(gm.GLSError, match=message):
        gm.GLS.from_formula(formula, split(panel()), sigma)


def test_methods_that_need_all_rows_say_so():
    fit = both(gm.AR1("visit", "g"))[0]
    for method in (fit.sigma_matrix, fit.get_influence, fit.diagnostics, fit.simulate):
        with pytest.raises(gm.LimitError, match="partitions"):
            method()
    with pytest.raises(gm.GLSError, match="cut through"):
        fit.model.fit(cov_type="cluster", cov_kwds={"groups": "rater"})


def both_with(sigma, parts, subset=lambda data: None, formula="y ~ x"):
    lazy, data = (
        dd.from_map(lambda part: part, parts, meta=parts[0][:0], enforce_metadata=False),
        pd.concat(parts),
    )
    return [
        gm.GLS.from_formula(formula, source, sigma, subset=subset(source)).fit() for source in (lazy, data)
    ]


@pytest.mark.parametrize("sigma", [gm.AR1(group="g"), gm.AR1("week", "g"), gm.Toeplitz("week", "g")], ids=str)
def test_rows_outside_the_subset_leave_gaps(sigma):
    data = panel().sort_values(["g", "visit"]).assign(week=lambda d: "Week " + d["visit"].astype(str))
    fit, expected = both_with(sigma, [data[:101], data[101:]], lambda data: data["visit"] != 2)
    assert_same(fit, expected)
    assert str(fit.summary()) == str(expected.summary())
    assert fit.resid.compute().index.equals(expected.resid.index)


def test_a_visit_without_responses_in_the_last_partition():
    data = panel().assign(week=lambda d: "Week " + d["visit"].astype(str))
    empty = data.query("visit == 2").assign(y=np.nan)
    assert_same(*both_with(gm.AR1("week", "g"), [data.drop(empty.index), empty]))


@pytest.mark.parametrize(
    ("ids", "dtypes"),
    [
        (lambda g: g, ["int64", "float64", "object", "category", "Int16", "int64[pyarrow]"]),
        (lambda g: g + 10**18, ["int64", "object", "uint64", "category", "Int64"]),
        (lambda g: "s" + g.astype(str), ["object", "string", "category"]),
        (lambda g: pd.to_datetime(g, unit="D"), ["M8[s]", "M8[ns]", "object", "category"]),
    ],
)
def test_a_group_has_one_hash_whatever_the_dtype(ids, dtypes):
    labels = ids(pd.Series(range(50)))
    first, *others = (group_hashes(labels.astype(dtype).to_frame("g"), ["g"]) for dtype in dtypes)
    assert len(set(first)) == 50
    assert all((first == other).all() for other in others)


def test_partitions_of_different_dtypes():
    data = panel()
    parts = [data[:70], data[70:150].astype({"g": "Int64"}), data[150:].astype({"g": float})]
    assert_same(*both_with(gm.AR1("visit", "g"), parts))
    with pytest.raises(gm.DataError, match="g holds both numbers and text in the partitions"):
        both_with(gm.AR1("visit", "g"), [data[:70], data[70:].astype({"g": str})])


def test_a_fitted_id_in_another_type_is_no_new_group():
    fit = both(gm.AR1("visit", "g"), panel().astype({"g": str}), "y ~ 1")[0]
    with pytest.raises(gm.DataError, match="one type"):
        fit.predict({"g": [7], "visit": [6]}, conditional=True)


@pytest.mark.parametrize("sigma", [None, gm.AR1("visit", "g")], ids=str)
@pytest.mark.parametrize(
    "change",
    [
        lambda part: part[1:],
        lambda part: part.assign(y=part["y"] + 1e-4 * (part.index == 5)),
        lambda part: part.assign(y=part["y"].to_numpy()[::-1]),
        lambda part: part.assign(arm=part["arm"].to_numpy()[::-1]),
    ],
)
def test_a_frame_that_changes_between_passes(request, sigma, change):
    data, changes = panel(), []
    lazy = dd.from_map(
        lambda part, name: changes[-1](part) if changes and 5 in part.index else part,
        [data[:100], data[100:]],
        name=request.node.name,  # or Dask takes it for the frame of another case
        meta=data[:0],
    )
    model = gm.GLS.from_formula("y ~ x + arm", lazy, sigma)
    changes.append(lambda part: part[::-1].assign(x=part["x"] * (1 + 1e-15)))  # as a shuffle or a sum may
    fit = model.fit()
    changes.append(change)
    for step in (model.fit, fit.resid.compute):
        with pytest.raises(gm.DataError, match=r"other rows.*persist"):
            step()


@pytest.mark.parametrize(("sigma", "method"), [(None, "reml"), (gm.AR1("visit", "g"), "two-step")])
def test_absorbed_effects(sigma, method):
    assert_same(*both(sigma, formula="y ~ x | site + rater", method=method, df="residual"))
