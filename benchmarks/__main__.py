"""Measures Oddsmith beside its peers, in one run, and prints the figures of docs/reference/performance.md."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import deployment, encoding, exports, files, fitting, growth, responsiveness, serving
from benchmarks.estimator import estimator
from benchmarks.harness import Bench
from benchmarks.sparse import libsvm, more_indices

BENCHMARKS = {
    each.__name__: each
    for each in (
        files.upload,
        files.file_to_model,
        libsvm,
        fitting.naive_bayes_on_numbers,
        fitting.naive_bayes_on_text,
        fitting.logistic_on_numbers,
        fitting.logistic_on_census,
        fitting.softmax_on_text,
        fitting.softmax_on_counts,
        fitting.leave_one_out,
        fitting.outside_scores,
        fitting.segments,
        estimator,
        serving.predictions,
        serving.large_prediction,
        exports.exports,
        serving.recording,
        serving.small_job,
        responsiveness.beside_heavy_requests,
        growth.growth,
        growth.beyond_memory,
        more_indices,
        deployment.append,
        deployment.daily_appends,
        deployment.retrain,
        deployment.join,
        deployment.idle_monitors,
        encoding.training_with_an_encoder,
        encoding.learning_from_a_pool,
        encoding.serving_with_an_encoder,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(BENCHMARKS)}")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the table of numbers")
    parser.add_argument("--repeats", type=int, default=3, help="the least time of so many runs counts")
    parser.add_argument("--census", metavar="CSV:TARGET", help="a real table of numbers and categories")
    parser.add_argument("--credit", metavar="CSV:TARGET", help="a second such table, to export")
    parser.add_argument("--articles", metavar="CSV:TARGET", help="a real table with a column named text")
    parser.add_argument("--tickets", metavar="CSV:TARGET", help="the same, of short texts in many classes")
    parser.add_argument("--messages", metavar="CSV:TARGET", help="the same, in two classes")
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    real = {name: getattr(options, name) for name in ("census", "credit", "articles", "tickets", "messages")}
    with (
        tempfile.TemporaryDirectory() as folder,
        Bench(Path(folder), options.rows, options.repeats, real) as bench,
    ):
        print("| Work | Oddsmith | Against | Ratio | Goal |\n|---|---|---|---|---|")
        for name in options.names or BENCHMARKS:
            for result in BENCHMARKS[name](bench):
                print(result, flush=True)


if __name__ == "__main__":
    main()
