"""Launch files: the grid and the arguments of one launch, as JSON."""

import difflib
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from tiletick.sim.casts import cast
from tiletick.sim.dtypes import DTYPES, Array, DType, dtype_named
from tiletick.sim.io.limits import BUFFER_SIZE
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.io.stored import Stored, read_json, whole

FORMAT = 1
ROLES = ("in", "out", "inout")
_MAX_ARGUMENTS = 4096
_PIECE = 1 << 15
"""Random elements made at a time. Pieces that stay in the cache are three times as quick."""

_KEYS = ("format", "grid", "args", "entry", "names", "kernel", "constexpr", "options", "defaults", "only_block")
_BUFFER_KEYS = ("dtype", "shape", "role", "file", "range")
_DESCRIPTIONS = ("name", "files")
"""They are close to known keys, and only describe the launch."""
_COMMENT_MARKS = ("_", "#", "//", "$")
# Words, in lower case and without punctuation, for things that a launch file does another way or not at all.
_NOT_HONOURED = {
    "blockdim blockdims blocks numblocks blocknum nblocks griddim griddims gridsize gridshape gridx gridy gridz "
    "programs numprograms cores numcores corenum": 'give the number of programs as "grid"',
    "target device chip soc socversion arch machine hardware backend": "choose the chip with --target",
    "compiler compilerflags flags": "use --compiler and --compiler-flag",
    "arguments argv inputs outputs params parameters buffers tensors scalars kwargs": 'give arguments in "args"',
    "constants consts meta config": 'give compile-time constants in "constexpr"',
    "numwarps numstages numctas multibuffer unitflag autosync opts debug": 'give launch options in "options"',
    "function func fn kernelname entrypoint": 'choose the kernel with "kernel" or "entry"',
    "figures set": "override a figure with --set",
    "mapping": "use --mapping",
    "vary": "use --vary",
    "seed": 'random data is the same in every run; give your own with "file"',
}
_NOT_HONOURED_IN_BUFFERS = {
    "path filename filepath npy src source from load": 'name the .npy file with "file"',
    "data value values contents init fill zeros ones": 'save the contents as a .npy file, and name it with "file"',
    "type elemtype elementtype datatype": 'give the element type as "dtype"',
    "size sizes dims length len numel count": 'give the sizes as "shape"',
    "direction dir mode kind io intent usage access output": 'say "in", "out" or "inout" as "role"',
    "min max low high lo hi bounds": 'bound random integers with "range"',
    "stride strides offset layout order transpose alias": "a buffer is a whole array of its own, in row-major order",
    "seed random distribution mean std": 'random data is uniform, and the same in every run; give your own with "file"',
}


@dataclass(frozen=True)
class BufferSpec:
    key: str
    dtype: DType
    shape: tuple[int, ...]
    role: str
    site: Site
    file: Path | None = None
    range: tuple[int, int] | None = None

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * max(self.dtype.bits // 8, 1)

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {"dtype": self.dtype.numpy_name, "shape": list(self.shape), "role": self.role}
        if self.file:
            data["file"] = str(self.file.resolve())
        if self.range:
            data["range"] = list(self.range)
        return data

    def contents(self) -> Array:
        """A fresh array: the file's, or random data that depends only on the key."""
        if self.file:
            return np.array(_load_array(self.file, self.site), self.dtype.numpy, order="C").reshape(self.shape)
        random = np.random.default_rng(zlib.crc32(self.key.encode()))
        values = np.empty(prod(self.shape), self.dtype.numpy)
        for start in range(0, values.size, _PIECE):
            piece = values[start : start + _PIECE]
            if self.range or self.dtype.kind != "float":
                piece[:] = random.integers(*self.range or (0, 2 if self.dtype.bits < 8 else 8), piece.size)
            else:
                piece[:] = cast(_uniform(random, piece.size), piece.dtype)
        return values.reshape(self.shape)


def _uniform(random: "np.random.Generator", count: int) -> Array:
    """`random.random(count, np.float32) * 2 - 1`, made from the generator's words in bulk."""
    words = random.bit_generator.random_raw((count + 1) // 2).astype("<u8", copy=False).view("<u4")[:count]
    words >>= 8
    values: Array = words.view("<i4").astype(np.float32)
    values *= np.float32(2**-23)
    values -= 1
    return values


@dataclass(frozen=True)
class LaunchFile:
    name: str
    grid: tuple[int, int, int] = (1, 1, 1)
    arguments: Mapping[str, BufferSpec | int | float] = field(default_factory=dict)
    extra: Mapping[str, Any] = field(default_factory=dict)
    """The other keys, for frontends: `entry`, `names`, `kernel`, `constexpr`."""
    text: str = ""
    has_grid: bool = False
    uses_defaults: bool = False
    """Arguments that it leaves out are chosen as if there were no launch file."""
    only_block: int | None = None
    """The one block of the grid that runs."""

    @property
    def is_empty(self) -> bool:
        """Whether it leaves everything to the input, as the witness of a script does."""
        keys = [key for key in self.extra if key in _KEYS]
        return self.uses_defaults and not (self.arguments or keys or self.has_grid) and self.only_block is None

    def to_json(self) -> dict[str, Any]:
        """It can be saved in any folder."""
        data: dict[str, Any] = {"grid": list(self.grid)} if self.has_grid else {}
        if self.only_block is not None:
            data["only_block"] = self.only_block
        data["args"] = {
            key: each.to_json() if isinstance(each, BufferSpec) else each for key, each in self.arguments.items()
        }
        if self.uses_defaults:
            data["defaults"] = True
        # What is given from Python may hold more than JSON can, such as a dtype among the constants.
        return data | dict(json.loads(json.dumps(self.extra, default=str, skipkeys=True)))

    def site(self, key: str) -> Site:
        """Where a key is written, looking among the arguments first."""
        stored = Stored(self.name, None, self.text)
        return stored.site("args", key) if key in self.arguments else stored.site(key)


def read_launch_file(path: str | Path) -> LaunchFile:
    stored = read_json(path)
    return parse_launch(stored.data, stored.name, Path(path).parent, stored.text)


def parse_launch(data: Any, name: str = "<launch>", folder: Path = Path(), text: str = "") -> LaunchFile:
    stored = Stored(name, data, text)
    if not isinstance(data, Mapping):
        raise InputError('a launch file is a JSON object with "grid" and "args"', Site(name, 1))
    stored.require_format(FORMAT)
    if fault := _misleading_key(data, _KEYS, _NOT_HONOURED):
        raise InputError(fault[1], stored.site(fault[0]))
    grid = _integers(data.get("grid", 1))
    if grid is None or not 1 <= len(grid) <= 3 or min(grid) < 1:
        raise InputError('"grid" must be one to three positive integers', stored.site("grid"))
    given = data.get("args", {})
    if isinstance(given, list):
        given = dict(enumerate(given))
    if not isinstance(given, Mapping):
        raise InputError('"args" must be an object keyed by position or name', stored.site("args"))
    if len(given) > _MAX_ARGUMENTS:
        raise InputError(f"no kernel has more than {_MAX_ARGUMENTS} arguments", stored.site("args"))
    named = {str(key): value for key, value in given.items()}
    arguments = {key: _argument(key, value, stored.site("args", key), folder) for key, value in named.items()}
    x, y, z = (*grid, 1, 1)[:3]
    uses_defaults, only_block = data.get("defaults", False), whole(data.get("only_block"))
    if not isinstance(uses_defaults, bool):
        raise InputError('"defaults" must be true or false', stored.site("defaults"))
    if "only_block" in data and (only_block is None or only_block < 0):
        raise InputError('"only_block" must be the index of a block', stored.site("only_block"))
    extra = {key: value for key, value in data.items() if key not in ("grid", "args", "defaults", "only_block")}
    return LaunchFile(name, (x, y, z), arguments, extra, text, "grid" in data, uses_defaults, only_block)


def _misleading_key(
    table: Mapping[Any, Any], known: Sequence[str], not_honoured: Mapping[str, str]
) -> tuple[str, str] | None:
    """A key whose author expects it to do something, and why it cannot. Other unknown keys are comments."""
    for key in map(str, table):
        if key in known or key in _DESCRIPTIONS or key.startswith(_COMMENT_MARKS):
            continue
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", key)]
        plain = "".join(words)
        for meanings, advice in not_honoured.items():
            if not {plain, *words}.isdisjoint(meanings.split()):
                return key, f'"{key}" has no effect here; {advice}'
        alike = [name for name in known if name[0] == plain[:1]]
        for near in (*difflib.get_close_matches(plain, alike, 1, cutoff=0.74), *(w for w in words if w in known)):
            return key, f'there is no key "{key}" (did you mean "{near}"?). Begin a key with _ to have it ignored'
        if isinstance(table[key], int | float) and key.isupper():
            return key, f'"{key}" has no effect here; give compile-time constants in "constexpr"'
    return None


def _integers(value: Any) -> tuple[int, ...] | None:
    items = value if isinstance(value, list | tuple) else [value]
    return None if None in map(whole, items) else tuple(map(int, items))


def _argument(key: str, value: Any, site: Site, folder: Path) -> BufferSpec | int | float:
    def refuse(cause: str) -> NoReturn:
        raise InputError(f"argument {key}: {cause}", site)

    if isinstance(value, int | float):
        return value
    if not isinstance(value, Mapping):
        refuse('expected a number, or an object with "dtype", "shape" and "role"')
    if fault := _misleading_key(value, _BUFFER_KEYS, _NOT_HONOURED_IN_BUFFERS):
        refuse(fault[1])
    file = folder / str(value["file"]).replace("\\", "/") if value.get("file") else None
    stored = _load_array(file, site) if file else None
    if stored is None and not {"dtype", "shape"} <= value.keys():
        refuse('a buffer needs "dtype" and "shape", or a "file"')
    dtype = dtype_named(str(value.get("dtype", stored.dtype.name if stored is not None else "")))
    if dtype is None:
        known = ", ".join(dict.fromkeys(dtype.numpy_name for dtype in DTYPES.values()))
        refuse(f"the dtype {value.get('dtype')!r} is not one of {known}")
    shape = _integers(value.get("shape", stored.shape if stored is not None else None))
    if shape is None or min(shape, default=0) < 0 or len(shape) > 32:
        refuse('"shape" must be a list of sizes')
    role = str(value.get("role", "inout")).lower()
    if role not in ROLES:
        refuse(f'"role" must be one of {", ".join(ROLES)}')
    bounds = _integers(value["range"]) if "range" in value else None
    if "range" in value and (bounds is None or len(bounds) != 2 or not -(1 << 63) <= bounds[0] < bounds[1] <= 1 << 63):
        refuse('"range" must be two integers, the first below the second')
    if stored is not None and stored.size != prod(shape):
        refuse(f"{file} holds the shape {list(stored.shape)}, not {list(shape)}")
    if stored is not None and stored.dtype.kind in "Vf" and dtype.kind != "float":
        refuse(f"{file} holds floating-point numbers, not {dtype.numpy_name}")
    spec = BufferSpec(key, dtype, shape, role, site, file, (bounds[0], bounds[1]) if bounds else None)
    if prod(filter(None, shape)) * max(dtype.bits // 8, 1) > BUFFER_SIZE.value:
        refuse(BUFFER_SIZE.refusal(f"a buffer of {list(shape)}"))
    return spec


def _load_array(file: Path, site: Site) -> Array:
    try:
        array: Array = np.lib.format.open_memmap(file, mode="r")
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}", site) from None
    except Exception as error:  # numpy's header parser raises several kinds
        raise InputError(f"{file} is not a .npy file of numbers: {error}", site) from None
    if array.dtype.kind == "V" and array.dtype.itemsize == 2 and not array.dtype.names:
        return array.view(DTYPES["bf16"].numpy)  # numpy saves bfloat16 as anonymous bytes
    if array.dtype.kind not in "biuf":
        raise InputError(f"{file} holds {array.dtype}, not numbers", site)
    return array
