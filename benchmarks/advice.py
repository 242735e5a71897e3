"""Each example's stated gain against its pair's simulated ratio, and `advise`'s CPU time against `run`'s."""

import time
from pathlib import Path

import tiletick

EXAMPLES = Path(__file__).parents[1] / "examples" / "advice"


def main() -> None:
    tiletick.advise(next(EXAMPLES.glob("09_*_slow.py")))  # pays for the imports
    print("point  stated  the pair's  time of advise / run")
    for point in range(1, 14):
        improved, slow = sorted(EXAMPLES.glob(f"{point:02}_*.py"))
        start = time.process_time()
        tiletick.simulate(slow)
        between = time.process_time()
        result = tiletick.advise(slow)
        cost = (time.process_time() - between) / (between - start)
        [advice] = [each for each in result.advice if each.point == point]
        print(f"{point:5}  {advice.gain:>6}  {result.time_us / tiletick.simulate(improved).time_us:9.2f}x  {cost:.1f}")


if __name__ == "__main__":
    main()
