"""Tables and plots."""

import html
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.report.numbers import number

from ..catalogue import fitted, frame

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
