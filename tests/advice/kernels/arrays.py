"""Inputs for the scripts in this folder, which hold slow and improved kernels that are written unlike the examples.

A script's argument names the case to launch: whether it is slow, its point, and a word. `# here` marks a line that
the advice must name.
"""

import numpy as np

random = np.random.default_rng(1)


def floats(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
