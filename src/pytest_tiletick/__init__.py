"""`pytest --tiletick TARGET`. It lies outside the tiletick package so that pytest loads nothing else unless asked."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tiletick").addoption
    add(
        "--tiletick",
        metavar="TARGET",
        help="run Triton kernels on this simulated target; an error finding fails a test",
    )
    add("--tiletick-compiler", metavar="NAME|DIR", default="auto", help="as `tiletick run --compiler`")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This early, because a conftest may import triton."""
    options = early_config.known_args_namespace
    if options.tiletick:
        from pytest_tiletick.simulated import SimulatedTests

        early_config.pluginmanager.register(SimulatedTests(early_config, options.tiletick, options.tiletick_compiler))
