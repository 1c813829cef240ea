"""Time and peak memory at the usual size and at ten times it. Linear means a ratio near 10."""

from . import workloads as w
from .measure import best_time, header, peak_bytes, row, seconds

CASES = w.LARGE | {
    "CAR1, irregular times": w.irregular,
    "ARMA(2,1), 10% gaps": lambda size: w.arma(size, kept=0.9),
    "AR(1) + noise": w.noisy_series,
    "AR(1) panel × VarPower": w.scaled_panel,
    "Unstructured, 15 visits, 30% missed": lambda size: w.trial(size, visits=15, missed=0.3),
    "One huge exchangeable group": w.huge_group,
    "Crossed intercepts": w.crossed,
    "Pagel's λ on a ladder": lambda size: w.pagel(size / 4, ladder=True),
}


def measure(workload):
    def fit():
        return workload.fit().bse

    return len(workload.data), best_time(fit)[0], peak_bytes(fit) / 2**20


def main(wanted):
    header("Workload", "Rows", "Time", "Memory", "10× rows: time", "Memory", "Time ratio", "Memory ratio")
    for name, make in CASES.items():
        if wanted(name):
            (n, time, memory), (_, long, large) = measure(make(1)), measure(make(10))
            sizes = seconds(time), f"{memory:.3g} MiB", seconds(long), f"{large:,.0f} MiB"
            row(name, f"{n:,}", *sizes, f"{long / time:.1f}", f"{large / memory:.1f}")
    if wanted("Copies"):
        tall, square = w.weighted(1_000_000, factor=True), w.dense()
        print(f"\nVariance column: {peak_bytes(tall.fit) / tall.fit().model.exog.nbytes:.2f} copies of X")
        print(f"Dense Σ: {peak_bytes(square.fit) / square.sigma().nbytes:.2f} copies of Σ")
