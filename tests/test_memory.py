"""Steps that do not fit in the memory that the process may use."""

import subprocess
import sys

import pytest

import glsmodels as gm
from glsmodels import errors


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no control groups")
@pytest.mark.parametrize(
    ("groups", "file"),
    [
        ("0::/", "memory.max"),
        ("0::/jobs/7", "jobs/memory.max"),
        ("3:cpu:/\n4:memory:/docker/abc", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_containers_limit_counts(monkeypatch, groups, file):
    files = {
        "/proc/self/cgroup": groups,
        "/sys/fs/cgroup/jobs/7/memory.max": "max",
        f"/sys/fs/cgroup/{file}": str(2**29),
    }
    monkeypatch.setattr(errors, "_text", lambda path: files.get(str(path), ""))
    errors.require_memory(2**25, "A step", "Do less.")
    with pytest.raises(gm.LimitError, match=r"1\.00 GiB.*this container leaves 0\.50 GiB\. Do less"):
        errors.require_memory(2**27, "A step", "Do less.")


CAPPED = """
import resource
import numpy as np
import glsmodels as gm
from glsmodels.errors import within_memory

points = dict(zip("xyz", np.random.default_rng(0).random((3, 7000))))
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**29, resource.getrlimit(resource.RLIMIT_AS)[1]))
for step in (
    lambda: gm.GLS.from_formula("z ~ 1", points, gm.Spatial(["x", "y"])).fit(),
    within_memory("A step")(lambda: np.ones(2**28)),
):
    try:
        step()
    except gm.LimitError as error:
        print(ascii(str(error)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_ulimit_counts():
    run = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, check=True)
    foreseen, unforeseen = run.stdout.splitlines()
    assert "ulimit leaves" in foreseen
    assert "neighbors=" in foreseen
    assert "A step needs more memory than ulimit allows" in unforeseen


def test_warnings_point_past_the_guard_to_the_caller():
    with pytest.warns(gm.EstimabilityWarning) as caught:
        gm.OLS.from_formula("y ~ x + I(2 * x)", {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}).fit()
    assert caught[0].filename == __file__
