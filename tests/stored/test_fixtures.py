"""Files of each released format open, and give the numbers that they gave when they were written."""

import json

import pytest
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.stored.archive import VERSION

from .fixtures import FOLDER, OWN, answers

FILES = sorted(FOLDER.glob("version*/*.gls"))


def test_each_version_has_files():
    assert {path.parent.name for path in FILES} == {f"version{number + 1}" for number in range(VERSION)}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_fit_gives_its_numbers(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    found = answers(gm.load(path, OWN))
    for name, numbers in expected.items():
        assert_allclose(found[name], numbers, 1e-3 if name == "pvalues" else 1e-5, 1e-9, err_msg=name)
