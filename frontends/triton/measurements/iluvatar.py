"""The FFT and TopK tables of Iluvatar's ivcore11, by our examples."""

from pathlib import Path

from tiletick.sim.protocols import Bench, Measurement, NotModelled, Prediction

TARGET = "ivcore11"
VARIANTS = {
    "fft": {"Triton": "triton", "TLE": "tle", "TLE-CoreX": "corex"},
    "topk": {"Triton-RadixSelect": "radix", "Triton-RadixSelect-CoreX": "corex", "Triton-TopK": "triton"},
}
FITTED_SIZES = {"fft": (64, 1024), "topk": (128, 32768)}
"""The smallest and the largest N of each table."""
_SHARED_OUT = ("sm.count", "l2.bytes", "l2.bandwidth", "hbm.bandwidth")


def example(row: Measurement, bench: Bench) -> Prediction:
    """Unless whole runs are asked for, one SM stands for all, with its share of the rows, the L2 and the bandwidth."""
    name, target = "topk" if "K" in row.cells else "fft", bench.target(TARGET)
    if not (variant := VARIANTS[name].get(row["variant"])):
        raise NotModelled("the kernel is torch's, and not ours to run")
    sizes = {key.lower(): int(row.number(key)) for key in "MNK" if key in row.cells}
    case, measured = f"{variant} {'x'.join(map(str, sizes.values()))}", row.number("time_ms") * 1000
    if not bench.whole and sizes["m"] % (sms := int(target.figures["sm.count"])) == 0:
        target = bench.target(TARGET, {key: target.figures[key] / sms for key in _SHARED_OUT})
        sizes["m"] //= sms
    flags = ["--variant", variant, *(f"--{key}={size}" for key, size in sizes.items())]
    script = Path(__file__).with_name(f"{name}.triton").read_text(encoding="utf-8")  # a link to examples/tle
    result = bench.simulate(f"{name}.py", script, target, values=True, arguments=flags)
    if not result.ok:
        raise NotModelled("our kernel fails at that size")
    family = {"fft": "FFT", "topk": "TopK"}[name]
    return Prediction(TARGET, family, case, measured, result.time_us, "us", sizes["n"] in FITTED_SIZES[name])
