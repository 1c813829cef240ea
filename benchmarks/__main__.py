"""Run a suite, and print its table in Markdown."""

import argparse
import importlib

SUITES = {
    "peers": "time against statsmodels, R and GPBoost, with the same answers",
    "scaling": "time and memory at ten times the size, and on cases that do not compress",
    "followups": "summaries, tests, diagnostics and predictions against the cost of the fit",
    "sweep": "every method on every structure at three sizes, and on wide designs",
    "optima": "how often the best optimum is missed",
    "orders": "every ARMA order up to (3, 3) against arima and lower orders",
    "vecchia": "the coefficients and kriging of an approximate spatial fit against the exact ones",
    "slopes": "small random-slope fits against lme4 and their submodels",
    "coverage": "coverage and width of the default intervals",
    "partitions": "an AR(1) panel from Parquet on a Dask cluster",
}

if __name__ == "__main__":
    epilog = "\n".join(f"{name:12}{purpose}" for name, purpose in SUITES.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=epilog,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("suite", nargs="?", default="peers", choices=SUITES)
    parser.add_argument("only", nargs="*", help="run only the cases whose names contain one of these")
    arguments = parser.parse_args()
    suite = importlib.import_module(f"benchmarks.{arguments.suite}")
    suite.main(lambda name: not arguments.only or any(part in name for part in arguments.only))
