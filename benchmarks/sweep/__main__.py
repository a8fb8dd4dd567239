"""python -m benchmarks.sweep [PATTERN] [--skip PATTERN] [--size usual|tenfold] [--cache DIRECTORY] [--list]"""

import argparse
import re
import sys
from collections import defaultdict
from pathlib import Path

from django.conf import settings

from benchmarks import installation  # noqa: F401
from benchmarks.resource_usage import Usage
from benchmarks.sweep.inputs import SIZES
from benchmarks.sweep.inventory import list_cases
from benchmarks.sweep.ranking import format_rankings, format_usage
from benchmarks.sweep.runner import run_cases


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep")
    parser.add_argument("pattern", nargs="?", default="", type=re.compile, help="select cases by regular expression")
    parser.add_argument("--skip", type=re.compile, metavar="PATTERN", help="omit the cases that match")
    parser.add_argument("--size", choices=[size.name for size in SIZES], help="default: both")
    parser.add_argument("--cache", type=Path, metavar="DIRECTORY", help="keep the populated installations here")
    parser.add_argument("--top", type=int, default=15, metavar="N", help="the number of rows in each ranking")
    parser.add_argument("--list", action="store_true", help="only print the names of the selected cases")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    cases = [case for case in list_cases() if arguments.pattern.search(case.name)]
    if not (cases := [case for case in cases if not (arguments.skip and arguments.skip.search(case.name))]):
        sys.exit(f"No case matches {arguments.pattern.pattern!r}. Run with only --list to see their names.")
    if arguments.list:
        return print(*(case.name for case in cases), sep="\n")
    settings.ALLOWED_HOSTS.append("testserver")
    results, failed_names = defaultdict(list), []
    for size in (size for size in SIZES if arguments.size in (None, size.name)):
        print(f"\nAt the {size.name} size", flush=True)
        for case, outcome in run_cases(cases, size, arguments.cache):
            if isinstance(outcome, Usage):
                results[case.name].append(outcome)
                print(f"{case.name:52}{format_usage(outcome)}", flush=True)
            else:
                failed_names.append(case.name)
                print(f"{case.name:52}FAILED\n{outcome}", flush=True)
    complete_results = {name: usages for name, usages in results.items() if name not in failed_names}
    print(*format_rankings(complete_results, arguments.top), sep="\n")
    if failed_names:
        sys.exit(f"\nThese cases failed: {', '.join(dict.fromkeys(failed_names))}.")


if __name__ == "__main__":
    main()
