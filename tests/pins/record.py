"""Records the pins again, after a change that is meant to move them. Run it from tests/, and commit the difference.

    python -m pins.record                  # every case that needs neither torch nor the vendor's compiler
    python -m pins.record iluvatar tle     # those with all these words in their names

A pin holds digests. To see which instruction or sentence changed, compare this output from before and after:

    python -m pins.record --show hivm-example-axpy
"""

import argparse
import sys
import time

from pins import store
from pins.cases import ROOT, SHARED, all_cases
from pins.observe import observe

_ONLY_BY_NAME = {"torch", "vendor"}


def observed(case):
    root = SHARED if "shared" in case.marks else ROOT
    return observe(case, root / case.folder)


def show(case):
    observation = observed(case)
    print(observation.pin)
    for lines in observation.details:
        print(*lines(), sep="\n")


def record(cases, words):
    # Without the reference data most cases are unknown, and their pins must stay.
    pins = {name: pin for name, pin in store.read().items() if name in cases or not SHARED.is_dir()}
    for name, case in cases.items():
        needs_asking = _ONLY_BY_NAME.intersection(case.marks).difference(words)
        if needs_asking or not all(word in name for word in words):
            continue
        started = time.process_time()
        pin = observed(case).pin
        changes = store.differences(pins[name], pin) if name in pins else ["new"]
        print(f"{time.process_time() - started:5.2f} s  {name}  {'; '.join(changes)}", file=sys.stderr)
        if changes:
            pins[name] = pin
            store.write(pins)
    store.write(pins)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--show", metavar="CASE", help="print one case's result and timeline, and record nothing")
    arguments = parser.parse_args()
    cases = all_cases()
    if arguments.show:
        show(cases[arguments.show])
    else:
        record(cases, arguments.words)


if __name__ == "__main__":
    main()
