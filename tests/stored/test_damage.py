"""A file that is damaged or crafted gives an error or the right fit, and runs nothing."""

import io
import json
import random
import time
import tracemalloc
import warnings
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.stored.archive import checksum

from ..catalogue import frame


@pytest.fixture(scope="module")
def result():
    return gm.GLS.from_formula("y ~ center(x) + arm", frame(6), gm.AR1("visit", "g") * gm.Known("v")).fit()


@pytest.fixture
def path(result, tmp_path):
    result.save(tmp_path / "fit.gls")
    return tmp_path / "fit.gls"


def unpack(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(path, members, description=None, is_signed=True):
    members = members | ({} if description is None else {"fit.json": json.dumps(description).encode()})
    if is_signed:
        members["sha256"] = checksum({name: data for name, data in members.items() if name != "sha256"})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def is_refused(path, result):
    """Otherwise it is the right fit. Either way, the answer takes little memory and time."""
    start = time.process_time()
    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore"):
            assert_allclose(gm.load(path).params, result.params, atol=1e-3)
        return False
    except gm.GLSError:
        return True
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 50e6
        assert time.process_time() - start < 5


def test_each_fault_is_named(path):
    content, members = path.read_bytes(), unpack(path)
    description = json.loads(members["fit.json"])
    for spoil, message in (
        (lambda: path.write_bytes(content[:-40]), "cut short"),
        (lambda: path.write_bytes(b""), "cut short"),
        (lambda: path.write_bytes(content.replace(b"center", b"centre")), "altered"),
        (lambda: pack(path, members | {"0.npy": members["1.npy"]}, is_signed=False), "altered"),
        (lambda: pack(path, members, description | {"version": 2}, is_signed=False), "later version"),
        (lambda: pack(path, {"other": b""}, is_signed=False), "not a fit"),
        (lambda: path.write_bytes(b"y,x\n1,2\n"), "not a fit"),
        (lambda: pack(path, members | {"9.npy": bytes(10**7)}), "altered"),
    ):
        spoil()
        with pytest.raises(gm.StorageError, match=message):
            gm.load(path)


def test_cut_and_altered_bytes(path, result):
    content, draw = path.read_bytes(), random.Random(0)
    for _ in range(100):
        path.write_bytes(content[: draw.randrange(len(content))])
        assert is_refused(path, result)
    refused = 0
    for _ in range(300):
        altered = bytearray(content)
        place = draw.randrange(draw.choice([0, len(content) - 800]), len(content))  # often in the directory
        altered[place : place + draw.randrange(1, 5)] = draw.randbytes(draw.randrange(5))
        path.write_bytes(altered)
        refused += is_refused(path, result)
    assert refused > 200


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def test_altered_descriptions_with_a_right_checksum(path, result):
    members, draw = unpack(path), random.Random(0)
    values = [None, True, -1, 10**12, 1e300, "", "x", [], {}, {"array": ["0.npy"]}, {"range": [0, 10**12, 1]}]
    refused = 0
    for _ in range(80):
        description = json.loads(members["fit.json"])
        parent, key = draw.choice(list(places(description)))
        parent[key] = draw.choice(values)
        pack(path, members, description)
        refused += is_refused(path, result)
    assert refused > 50


def test_arrays_hold_only_the_numbers_that_they_state(path):
    members, pickled, huge = unpack(path), io.BytesIO(), io.BytesIO()
    np.save(pickled, np.array([print], object))
    np.lib.format.write_array_header_1_0(huge, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    for array in (pickled, huge):
        pack(path, members | {"0.npy": array.getvalue()})
        with pytest.raises(gm.StorageError, match="array that cannot be read"):
            gm.load(path)


@pytest.mark.parametrize(
    "term",
    [
        "open(PATH, 'w')",
        "np.savetxt(PATH, x)",
        "x.to_csv(PATH)",
        "x.agg('to_csv', 0, PATH)",
        "x.apply('to_csv', args=(PATH,))",
        "x.transform(arm.iloc[0])",
        "x.map(lambda u: open(PATH, 'w'))",
        "x.map(lambda u=open(PATH, 'w'): u)",
        "x.map(lambda log: log(PATH))",
        "arm.map(eval)",
        "arm.map(Q('eval'))",
        "x.map(x.to_csv)",
        "I([open(PATH, 'w') for u in x])",
        "__import__('os').mkdir(PATH)",
        "x.__class__",
        "np.lib.npyio.savetxt(PATH, x)",
        "np.mean.__globals__",
        "I(f'{x.to_csv(PATH)}')",
    ],
)
@pytest.mark.parametrize("place", ["y ~ x + {}", "y ~ x + ({} | g)"])
def test_calls_off_the_list_are_refused_unevaluated(path, term, place):
    members, mark = unpack(path), path.with_name("mark")
    description = json.loads(members["fit.json"])
    description["model"]["formula"] = place.format(term.replace("PATH", repr(str(mark))))
    pack(path, members, description)
    with pytest.raises(gm.StorageError, match=r"only the listed functions|Cannot read"):
        gm.load(path)
    assert not mark.exists()
