"""A progress display for fits that take a while."""

import importlib.util
import sys
import time
from typing import Any

from ..errors import OptionError, import_extra

PATIENCE = 2.0  # seconds


class Progress:
    """Counts steps. With `show` None, it appears late, and only where it is seen."""

    def __init__(
        self, show: bool | None, label: str = "Fitting Σ", unit: str = "evaluations", total: int | None = None
    ) -> None:
        self.options = {"desc": label, "unit": f" {unit}", "total": total, "leave": False}
        if show not in (None, True, False):
            raise OptionError(f"Unknown progress={show!r}. Choose from None, True, False.")
        self.count, self.bar = 0, self._open(0) if show else None
        self.due = time.monotonic() + PATIENCE if show is None else None

    def tick(self) -> None:
        self.count += 1
        if self.bar is not None:
            self.bar.update()
        elif self.due is not None and time.monotonic() > self.due:
            self.due = None
            is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
            if is_watched and importlib.util.find_spec("tqdm"):
                self.bar = self._open(self.count)

    def _open(self, count: int) -> Any:
        return import_extra("tqdm", "progress").tqdm(initial=count, **self.options)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *details: object) -> None:
        if self.bar is not None:
            self.bar.close()
