"""Runs a user's file in this process as `python FILE` would, and puts the process back as it was."""

import atexit
import builtins
import linecache
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import CodeType, ModuleType
from typing import Any, NoReturn

from tiletick.frontends.python.host import current_host

_SYS_NAMES = ("argv", "path", "stdin", "stdout", "stderr", "excepthook")


@contextmanager
def as_module(name: str, path: str, text: str, arguments: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The namespace of a fresh module. `text` is what tracebacks and the compiler find for `path`."""
    saved = {key: getattr(sys, key) for key in _SYS_NAMES}
    modules, environment, folder, leave = dict(sys.modules), dict(os.environ), os.getcwd(), os._exit
    home, process = os.path.dirname(os.path.realpath(path)), os.getpid()
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(__file__=os.path.abspath(path), __builtins__=builtins, __cached__=None)
    sys.argv, sys.path = [path, *arguments], [home, *sys.path]
    linecache.cache[path] = (len(text), None, [line + "\n" for line in text.split("\n")], path)

    def exit_at_once(status: int) -> NoReturn:
        if os.getpid() != process:
            leave(status)
        raise SystemExit(status)

    os._exit = exit_at_once
    # The command line words its own warnings differently.
    wording, warnings.formatwarning = warnings.formatwarning, vars(warnings)["_formatwarning_orig"]
    try:
        with warnings.catch_warnings():
            yield vars(module)
    finally:
        os._exit, warnings.formatwarning = leave, wording
        for stream in (sys.stdout, sys.stderr):
            if not getattr(stream, "closed", True):
                stream.flush()
        vars(sys).update(saved)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        linecache.cache.pop(path, None)
        forget_modules({key: sys.modules[key] for key in sys.modules.keys() - modules.keys()}, home)
        sys.modules.pop(name, None)
        if name in modules:
            sys.modules[name] = modules[name]


def forget_modules(imported: dict[str, ModuleType], home: str) -> None:
    """Drops the user's own modules, and packages that hold our stand-ins. Native libraries cannot be loaded twice."""
    host, stale = current_host(), set()
    for name, module in imported.items():
        contents = getattr(module, "__dict__", {})
        file = contents.get("__file__") or ""
        is_own = file.startswith(home + os.sep) and "-packages" not in file[len(home) :] and file.endswith(".py")
        imports = [value.__name__ for value in list(contents.values()) if type(value) is ModuleType]
        if is_own or any(map(host.serves, imports)):
            stale.add(name.partition(".")[0])
    stale -= {"tiletick", "torch", *host.served, *sys.stdlib_module_names}
    for name in imported:
        if name.partition(".")[0] in stale:
            del sys.modules[name]


def execute(code: CodeType, namespace: dict[str, Any]) -> None:
    """Like the interpreter, goes on to wait for the script's threads and to call its exit handlers."""
    threads, register = set(threading.enumerate()), atexit.register
    handlers = []

    def register_own(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if sys._getframe(1).f_globals is not namespace:
            return register(function, *args, **kwargs)
        handlers.append((function, args, kwargs))
        return function

    atexit.register = register_own
    try:
        exec(code, namespace)
    finally:
        atexit.register = register
        for thread in set(threading.enumerate()) - threads:
            # A pool's idle workers end only when the interpreter does.
            is_pool = thread.name.startswith("ThreadPoolExecutor") or type(thread).__module__.startswith("concurrent.")
            if not (thread.daemon or is_pool):
                thread.join()
        for function, args, kwargs in reversed(handlers):
            function(*args, **kwargs)
