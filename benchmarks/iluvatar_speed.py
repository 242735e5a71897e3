"""How long each row of the published FFT and TopK tables takes at its full size, with values and checks.

    python benchmarks/iluvatar_speed.py MEASUREMENTS

The time is given in bare SimPy timeouts. A row may take as long as 60 M.
"""

import contextlib
import io
import sys
import time
from pathlib import Path

from yardstick import timeouts_a_second

import tiletick
from tiletick.frontends.triton.measurements.iluvatar import TARGET, VARIANTS
from tiletick.tools.accuracy.rows import read_table

EXAMPLES = Path(__file__).parents[1] / "examples/tle"


def main(folder: Path) -> None:
    rate = timeouts_a_second()
    for example, variants in VARIANTS.items():
        for row in (row for row in read_table(folder / f"iluvatar_{example}.csv") if row["variant"] in variants):
            flags = [f"--{key.lower()}={row[key]}" for key in "MNK" if key in row.cells]
            flags.append(f"--variant={variants[row['variant']]}")
            began = time.process_time()
            with contextlib.redirect_stdout(io.StringIO()):
                result = tiletick.simulate(EXAMPLES / f"{example}.py", target=TARGET, script_arguments=flags)
            timeouts = (time.process_time() - began) * rate
            print(f"{timeouts / 1e6:6.1f} M  {example} {' '.join(flags)}{'' if result.ok else '  WRONG'}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
