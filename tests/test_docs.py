"""The manual, the README, the docstrings and the examples run as written."""

import doctest
import os
import re
import runpy
import subprocess
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import glsmodels as gm

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if blocks(page.read_text("utf-8"), "python")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, monkeypatch, capsys):
    text, module = page.read_text(encoding="utf-8"), types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    exec(compile("\n".join(blocks(text, "python")), page.name, "exec"), vars(module))
    printed = capsys.readouterr().out
    assert "gm" in vars(module)
    for shown in blocks(text, "text"):
        assert shown in printed


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_examples(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert "Intercept" in capsys.readouterr().out
    assert Path(f"{script.stem}.png").exists() == ("savefig" in script.read_text(encoding="utf-8"))


@pytest.mark.parametrize("module", [gm.model, gm.sigma.structure])
def test_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert (failed, attempted > 0) == (0, True)


def test_ci_runs_the_readmes_commands():
    ci = (ROOT / ".ci" / "run").read_text(encoding="utf-8")
    assert "sed -n '/^```sh/,/^```/p' README.md" in ci
    assert [block.split()[-1] for block in blocks(README, "sh")] == ["examples/quickstart.py", "pytest"]


def test_every_public_name_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for name in gm.__all__:
        assert f"::: glsmodels.{name}" in reference
        assert getattr(gm, name).__doc__


def test_without_extras_a_feature_names_its_extra():
    program = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "Bio", "tqdm", "dask"]))
import glsmodels as gm
assert not {"scipy.stats", "scipy.optimize", "scipy.signal"} & set(sys.modules)
model = gm.OLS.from_formula("y ~ 1", {"y": [1, 2, 4]})
plot = model.fit().plot_sigma
gm.Phylogenetic("(a:1,b:1);")
for feature in (plot, lambda: model.fit(progress=True)):
    try:
        feature()
    except ImportError as error:
        print(error)
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program], text=True, env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    assert re.findall(r'pip install "\.\[(\w+)\]"', output) == ["plot", "progress"]
