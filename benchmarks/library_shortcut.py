"""The library's shortcut against --exact, on seeded shapes: python benchmarks/library_shortcut.py [COUNT [TARGET]]"""

import random
import sys
import time
from statistics import median

from tiletick.driver.simulation import Simulation
from tiletick.frontends import library
from tiletick.plugins import Plugins
from tiletick.sim.dtypes import BF16, F32
from tiletick.sim.engine.settings import Settings

KINDS = ("add", "rms_norm", "matmul", "skinny", "glu", "layer_norm", "matmul", "attention")


def launch(device, seed):
    """Runs one op, and says which."""
    rng, kind = random.Random(seed), KINDS[seed % len(KINDS)]
    dtype = rng.choice([BF16, BF16, F32]) if kind not in ("matmul", "skinny", "attention") else BF16

    def tensor(*shape, cached=True):
        return device.empty(dtype, shape, cached=cached)

    shape = rng.randint(3000, 9000), 128 * rng.randint(16, 56)
    if kind == "add":
        library.binary(device, "add", tensor(*shape), tensor(*shape), tensor(*shape[rng.randint(0, 1) :]))
    elif kind == "glu":
        library.glu(device, "silu", tensor(*shape), tensor(*shape), tensor(*shape))
    elif kind == "rms_norm":
        fused = {"residual": tensor(*shape), "total": tensor(*shape)} if rng.random() < 0.5 else {}
        library.rms_norm(device, tensor(*shape), tensor(*shape), 1e-6, tensor(shape[1]), **fused)
    elif kind == "layer_norm":
        library.layer_norm(device, tensor(*shape), tensor(*shape), 1e-6, tensor(shape[1]), tensor(shape[1]))
    elif kind == "attention":
        shape = 1, rng.choice([8, 16]), 128 * rng.randint(6, 12), 128
        library.flash_attention(device, *(tensor(*shape) for _ in range(4)), scale=0.1)
    else:
        m, n = (rng.randint(1, 16), 32 * rng.randint(200, 1200)) if kind == "skinny" else (shape[0] // 2, shape[1])
        k = 128 * rng.randint(4, 56)
        library.matmul(device, tensor(m, n), tensor(m, k), tensor(n, k, cached=False))
        shape = m, n, k
    return f"{kind} {dtype} {shape}"


def timed(target, seed, exact):
    device = library.Device(Simulation(target, Settings(values=False, exact=exact)), values=False)
    began = time.process_time()
    return launch(device, seed), device.launched[-1].time_us, time.process_time() - began


if __name__ == "__main__":
    count, name = (sys.argv[1:] + ["32", "Ascend910B4-1"][len(sys.argv) - 1 :])[:2]
    target, errors, seconds = Plugins().target(name), [], [0.0, 0.0]
    for seed in range(int(count)):
        (case, short, quick), (_, whole, slow) = (timed(target, seed, exact) for exact in (False, True))
        errors.append(abs(short / whole - 1))
        seconds = [seconds[0] + quick, seconds[1] + slow]
        print(f"{case:40} {whole:9.1f} us {short / whole - 1:+7.1%} {slow / quick:5.1f} times as fast", flush=True)
    print(f"median {median(errors):.1%}, worst {max(errors):.1%}, {seconds[1] / seconds[0]:.1f} times as fast in all")
