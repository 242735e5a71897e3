"""Small graphs, written by hand in the dump format."""

import base64
import json
import struct
import zlib

import numpy as np

WIDTHS = {"f32": 4, "f16": 2, "i32": 4, "i64": 8}


def bits(value):
    return struct.unpack("<i", struct.pack("<f", value))[0]


class Dump:
    def __init__(self, **header):
        self.header, self.rows = {"format": "ggml-graph-1", **header}, []

    def add(self, op, ne, *sources, type="f32", name=None, **fields):
        ne = [*ne, 1, 1, 1][:4]
        nb = [WIDTHS[type] * int(np.prod(ne[:axis])) for axis in range(4)]
        row = {"id": len(self.rows), "name": name or f"node_{len(self.rows)}", "op": op, "type": type, "ne": ne}
        self.rows.append({**row, "nb": nb, "src": list(sources), **fields})
        return len(self.rows) - 1

    def weight(self, name, ne, type="f16"):
        return self.add("NONE", ne, type=type, name=name, leaf="weight")

    def input(self, values):
        data = base64.b64encode(zlib.compress(values.tobytes())).decode()
        type = values.dtype.kind + str(8 * values.itemsize)
        return self.add("NONE", values.shape[::-1], type=type, leaf="input", dev="CPU", data=data)

    def text(self):
        nodes = sum(row["op"] != "NONE" for row in self.rows)
        return "".join(json.dumps(row) + "\n" for row in [{**self.header, "n_nodes": nodes}, *self.rows])


def layers(count, x, **header):
    """`count` times: x = softplus(x w)."""
    dump = Dump(n_tokens=len(x), **header)
    node = dump.input(x)
    for layer in range(count):
        weight = dump.weight(f"blk.{layer}.ffn_up.weight", (x.shape[1], x.shape[1]))
        product = dump.add("MUL_MAT", x.shape[::-1], weight, node)
        node = dump.add("UNARY", x.shape[::-1], product, sub="SOFTPLUS")
    dump.rows[-1] |= {"name": "result_output", "flags": 2}
    return dump


def write_gguf(path, tensors):
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
