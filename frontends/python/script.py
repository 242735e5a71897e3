"""A host script as a workload: it runs once, and every kernel that it launches is simulated."""

import ast
import io
import tokenize
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from tiletick.frontends.python.failures import failure, refusal
from tiletick.frontends.python.host import Host
from tiletick.frontends.python.process import as_module, execute
from tiletick.frontends.python.serving import Contents, as_packages, serving
from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import InputError, Site, decode
from tiletick.sim.protocols import Request, Runner, Workload


def read_python(request: Request) -> tuple[str, ast.Module]:
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(request.data).readline)
        text = decode(request.data if encoding.startswith("utf-8") else request.data.decode(encoding).encode())
    except (SyntaxError, UnicodeError):
        text = decode(request.data)
    try:
        tree = ast.parse(text, request.name)
        compile(tree, request.name, "exec", dont_inherit=True)  # some syntax errors show only now
    except SyntaxError as error:
        raise InputError(
            f"syntax error: {error.msg}", Site(request.name, error.lineno or 0, error.offset or 0)
        ) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"is not Python that can be read: {error}", Site(request.name)) from None
    return text, tree


class Script(Workload):
    repeatable = False

    def __init__(self, request: Request, start: Callable[[Runner], AbstractContextManager[Host]]) -> None:
        """`start` makes the host, and serves the language's modules for as long as the script runs."""
        self._start = start
        self.label = request.name
        self._request = request
        self._text, self._tree = read_python(request)

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        request = self._request
        if scalars:
            raise InputError("a script chooses its own arguments; --vary needs --launch, to run one kernel alone")
        with (
            self._start(runner) as host,
            as_module("__main__", request.name, self._text, request.script_arguments) as namespace,
        ):
            try:
                execute(compile(self._tree, request.name, "exec", dont_inherit=True, optimize=0), namespace)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                self._judge(error, host)
        for swallowed in host.refusals:
            runner.leave_unchecked(f"a launch was refused, and the script went on: {swallowed}")
        if not host.launches:
            runner.leave_unchecked(f"{request.name} launched no kernel; --launch runs one alone")
        return {}

    def _judge(self, error: BaseException, host: Host) -> None:
        if isinstance(error, SystemExit) and error.code in (None, 0):
            return
        if unusable := refusal(error, self._request.name):
            raise unusable from None
        if error is host.fault:
            raise error
        host.runner.report(failure(error, self._request.name))


def script(request: Request, modules: Callable[[Host], Contents]) -> Script:
    """For a frontend that only has modules to serve. Their functions launch with `Host.run`."""

    @contextmanager
    def start(runner: Runner) -> Iterator[Host]:
        host = Host(runner)
        with serving(host, as_packages(modules(host))):
            yield host

    return Script(request, start)
