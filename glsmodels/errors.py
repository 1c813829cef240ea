"""Errors and warnings, and the helpers that word them."""

import contextlib
import importlib
import inspect
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from numbers import Integral
from pathlib import Path
from types import ModuleType
from typing import Literal

#: A step smaller than this is not worth asking the operating system about.
_TRIFLING_BYTES = 2**24


class GLSError(ValueError):
    """Base class of every error that bad input raises."""


class FormulaError(GLSError):
    """A formula or hypothesis cannot be read, or would not mean what it seems to."""


class DataError(GLSError):
    """The data cannot be used as they are."""


class SigmaError(GLSError):
    """Σ is not a valid covariance for these rows."""


class OptionError(GLSError):
    """An option has a value that is unknown or does not apply."""


class LimitError(GLSError):
    """A step needs more memory than there is, or cannot be partitioned."""


class StorageError(GLSError):
    """A fit cannot be saved, or a file is not an intact stored fit."""


class GLSWarning(UserWarning):
    """Base class of every warning."""


class EstimabilityWarning(GLSWarning):
    """The data do not determine something that was asked for."""


class ConvergenceWarning(GLSWarning):
    """The optimiser did not reach an optimum."""


class BoundaryWarning(GLSWarning):
    """A parameter of Σ ran towards a limit that it cannot reach."""


def warn(message: str, category: type[GLSWarning]) -> None:
    """Warn at the user's own line, however deep the call."""
    ours = str(Path(__file__).parent), contextlib.__file__  # it wraps what `within_memory` decorates
    frame, level = inspect.currentframe(), 1
    while frame and (frame.f_code.co_filename.startswith(ours) or frame.f_code.co_name == "__get__"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[object], most: int = 6) -> str:
    """Name the first few items for a message."""
    shown = [repr(str(item)) if isinstance(item, str) else str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def choose(option: str, value: object, valid: Collection[str]) -> str:
    """Return the valid spelling of `value`, ignoring letter case."""
    for name in valid:
        if isinstance(value, str) and value.lower() == name.lower():
            return name
    raise OptionError(f"Unknown {option}={value!r}. Choose from {listing(valid, len(valid))}.")


def require_whole(option: str, value: object, least: Literal[0, 1]) -> None:
    """Refuse a count that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or value < least:
        kind = "a positive whole number" if least else "a whole number, 0 or more"
        raise OptionError(f"{option} must be {kind}, not {value!r}.")


def require_memory(numbers: float, step: str, remedy: str) -> None:
    """Refuse at once a step that holds more float64 `numbers` than there is room for."""
    if 8 * numbers < _TRIFLING_BYTES:
        return
    room, limit = min(_memory_left())
    if 8 * numbers > room:
        raise LimitError(
            f"{step} needs about {8 * numbers / 2**30:,.2f} GiB of memory, "
            f"and {limit} leaves {max(room, 0) / 2**30:,.2f} GiB. {remedy}"
        )


@contextlib.contextmanager
def within_memory(step: str) -> Iterator[None]:
    """Explain a shortage of memory that `require_memory` did not foresee. It is a decorator too."""
    try:
        yield
    except MemoryError as error:
        raise LimitError(
            f"{step} needs more memory than {min(_memory_left())[1]} allows. {error} "
            "Use fewer rows or columns, a Σ with groups, or a Dask frame."
        ) from None


def machine_memory() -> float:
    """Physical memory in bytes; a generous guess on Windows, which has no `sysconf`."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**36


def _memory_left() -> Iterator[tuple[float, str]]:
    """The bytes that each limit leaves to this process, and its name."""
    yield machine_memory(), "this machine"
    if sys.platform == "win32":
        return
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    pages = _text("/proc/self/statm").split() or ["0"] * 7
    mapped, resident, data = (page * int(pages[i]) for i in (0, 1, 5))
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit - used, "ulimit"
    for line in _text("/proc/self/cgroup").splitlines():
        _, controller, path = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            own = Path(path.lstrip("/"))
            caps = (_text(Path("/sys/fs/cgroup", controller, group, name)) for group in (own, *own.parents))
            yield from ((int(cap) - resident, "this container") for cap in caps if cap.isdigit())


def _text(path: str | Path) -> str:
    """What a file of the operating system says, if this system has it."""
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, from the {extra!r} extra. "
            f'In the glsmodels folder, run: pip install ".[{extra}]"'
        ) from error
