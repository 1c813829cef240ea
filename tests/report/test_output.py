"""Tables and plots."""

import html
import io
import re
from contextlib import redirect_stdout
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.report.numbers import number

from ..catalogue import fitted, frame, public

NASTY = r"<b>a&b_c%|d\e</b>"


@pytest.fixture(scope="module", params=["summary", "table"])
def nasty(request):
    data = frame().replace({"arm": {"a": "!", "b": NASTY}})
    fit = gm.GLS.from_formula("y ~ arm", data, gm.VarIdent("arm")).fit()
    return fit.summary() if request.param == "summary" else gm.summary_table({NASTY: fit, "[x]": fit})


def test_text_stays_text_in_html(nasty):
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(nasty._repr_html_())
    assert "b" not in tags
    assert html.escape(f"arm[T.{NASTY}]") in nasty.as_html()


def test_text_stays_text_in_latex(nasty):
    latex = nasty.as_latex()
    assert r"\textless{}b\textgreater{}a\&b\_c\%\textbar{}d\textbackslash{}e" in latex
    assert latex.isascii()
    assert not re.search(r"(?<!\\)[%_]", latex)


def test_text_stays_text_in_markdown(nasty):
    assert r"&lt;b&gt;a&amp;b\_c%\|d\\e&lt;/b&gt;" in nasty.as_markdown()
    for table in re.findall(r"(?:^\|.*\n?)+", nasty.as_markdown(), re.MULTILINE):
        assert len({re.sub(r"\\.", "", line).count("|") for line in table.splitlines()}) == 1


def test_text_is_as_given(nasty):
    assert f"arm[T.{NASTY}]" in str(nasty) == nasty.as_text()


@pytest.mark.parametrize("value", [1.23456e-17, -0.000123456, 0.5, 9.99996, 123456.7, -1.23456e25])
def test_numbers_keep_their_digits(value):
    assert float(number(value)) == pytest.approx(value, rel=5e-4, abs=0)


def test_extreme_estimates_fit_the_width():
    data = frame().eval("tiny = x * 1e-14").eval("huge = v * 1e14").eval("y = y + 1e6")
    fit = gm.GLS.from_formula("y ~ tiny + huge + arm * C(visit)", data, gm.AR1("t")).fit()
    text = str(fit.summary())
    assert max(map(len, text.splitlines())) <= 80
    for name in ("Intercept", "tiny", "huge"):
        shown = float(re.search(rf"^{name}\s+(\S+)", text, re.MULTILINE).group(1))
        assert abs(shown - fit.params[name]) < min(0.1 * fit.bse[name], 1e-3 * abs(shown))


def test_a_precise_estimate_shows_the_digits_of_its_error():
    data = frame().eval("y = 10973731.56816 + 1e-4 * x")
    fit = gm.OLS.from_formula("y ~ 1", data).fit()
    row = re.search(r"^Intercept\s+(.*)", str(fit.summary()), re.MULTILINE).group(1).split()
    wanted = [fit.params.iloc[0], *fit.conf_int().iloc[0]]
    assert_allclose([float(row[i]) for i in (0, -2, -1)], wanted, rtol=0, atol=0.1 * fit.bse.iloc[0])
    shown = re.search(r"^Intercept\s+([\d.]+)", str(gm.summary_table([fit])), re.MULTILINE).group(1)
    assert abs(float(shown) - wanted[0]) < fit.bse.iloc[0]


@pytest.mark.filterwarnings("ignore::glsmodels.EstimabilityWarning")
def test_collinear_arrays():
    x = np.array([0.0, 0, 1, 1])
    summary = gm.OLS([1, 3, 6, 10], np.column_stack([np.ones(4), x, x**2])).fit().summary()
    assert re.search(r"^x1 \+ x2 +6.000 +2.236", str(summary), re.MULTILINE)
    assert summary.notes == ["X has rank 2 of 3. Not estimable: 'x1', 'x2'."]


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "cp932"])
def test_a_console_that_is_not_utf8(encoding):
    data = frame().replace({"arm": {"b": "żółć"}})
    fit = gm.GLS.from_formula("y ~ arm", data, gm.Known("v", exact=True) + gm.Identity()).fit()
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as console:
        print(fit.summary(), fit.summary().as_text(), gm.summary_table([fit]), flush=True)
    text = console.buffer.getvalue().decode(encoding)
    assert re.search(r"^Formula: y ~ arm\nSigma:   Known", text, re.MULTILINE)
    assert "tau^2" in text
    assert r"arm[T.\u017c" in text


def test_other_names_and_a_slim_summary():
    fit = fitted("ar1")
    summary = fit.summary(yname="Score", xname=["a", "b", "c"], title="Trial", slim=True)
    assert (summary.title, summary.tables[0].rows[0], len(summary.tables)) == (
        "Trial",
        ("Response", "Score"),
        2,
    )
    assert [line[0] for line in str(summary.tables[1]).splitlines()[2:]] == ["a", "b", "c"]
    with pytest.raises(gm.OptionError, match="3 coefficients"):
        fit.summary(xname=["a"])


def test_an_unstructured_sigma_reads_as_a_matrix():
    fit = gm.GLS.from_formula("y ~ x", frame(60, 12), gm.Unstructured("visit", "g")).fit()
    text, values = str(fit.summary()), fit.sigma_params
    assert max(map(len, text.splitlines())) <= 80
    assert re.search(rf"^1 +{number(values['sd[1]'])} +{values['corr[0, 1]']:.3f}$", text, re.MULTILINE)
    assert f"{values['corr[10, 11]']:.3f}\n" in text


def test_fits_side_by_side():
    small = gm.OLS.from_formula("y ~ x", frame()).fit()
    text = str(gm.summary_table([small, fitted("ar1")], ["OLS", "AR(1)"]))
    assert re.search(rf"^x +{number(small.params['x'], 3)}\*\*\* ", text, re.MULTILINE)
    assert len(re.search(r"^rho.*", text, re.MULTILINE).group().split()) == 2


@pytest.mark.parametrize(
    "name", ["identity", "power", "ar1", "car1", "unstructured", "spatial", "lambda", "nested", "kinship"]
)
def test_plots_draw_where_they_are_told(name):
    fit, figure, ax = fitted(name), Figure(), Figure().subplots()
    assert fit.plot_diagnostics(figure) is figure
    assert_allclose(
        figure.axes[0].collections[0].get_offsets(), np.column_stack([fit.fittedvalues, fit.resid_normalized])
    )
    assert fit.plot_sigma(ax) is ax
    assert ax.get_legend_handles_labels()[1] == ["Residuals", "Fitted Σ"]


def test_the_plot_of_means():
    means = gm.OLS.from_formula("y ~ arm * C(visit)", frame()).fit().marginal_means(["arm", "visit"])
    ax = means.plot(Figure().subplots())
    assert (ax.get_xlabel(), ax.get_legend().get_title().get_text()) == ("visit", "arm")
    assert_allclose(np.array(ax.containers[1].lines[0].get_ydata(), float), means.effect[5:])


def test_the_plot_of_means_on_the_scale_of_the_response():
    means = gm.OLS.from_formula("log(y) ~ arm", frame()).fit().marginal_means("arm")
    ax = means.plot(Figure().subplots(), scale="response")
    assert ax.get_ylabel() == "y"
    assert_allclose(np.array(ax.containers[0].lines[0].get_ydata(), float), np.exp(means.effect))


@pytest.fixture(scope="module")
def sleep():
    return gm.GLS.from_formula("Reaction ~ Days + (Days | Subject)", public("lme4", "sleepstudy")).fit()


def test_random_effects_read_as_in_lme4(sleep):
    text = " ".join(str(sleep.summary()).split())
    assert "Subject: Intercept 18 24.74 612.1 Subject: Days 5.922 35.07 0.066 Residual 25.59 654.9" in text


def test_the_caterpillar_plot(sleep):
    figure, table = Figure(), sleep.ranef().set_index(["term", "level"])
    assert sleep.plot_ranef(figure) is figure
    order = table.loc["Intercept"].sort_values("estimate").index
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == [*map(str, order)]
    for ax, term in zip(figure.axes, ["Intercept", "Days"], strict=True):
        own, lines = table.loc[term], np.array(ax.collections[0].get_segments())
        assert_allclose(lines[:, 1, 0], own["estimate"] + 1.959964 * own["se"], rtol=1e-5)
        assert_allclose(lines[:, 0, 1], order.get_indexer(own.index))
