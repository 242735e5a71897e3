from tiletick import kit

b = kit.StreamBuilder("ping_pong")
x, y, tiles = b.pointer("x", kit.F32), b.pointer("y", kit.F32), b.scalar("tiles", kit.I32)
slots = [b.buffer(name, [8192], kit.F32) for name in ("ping", "pong")]
with b.loop(0, tiles) as loop:
    slot = loop.index % 2
    tile = b.choose(slot, slots)
    with b.when(loop.index >= 2):
        b.wait_flag("MTE3", "MTE2", slot)  # the slot's last tile has been stored
    b.load(b.view(x, loop.index * 8192, [8192]), tile)
    b.flag("MTE2", "V")
    b.vector("vmul", tile, 0.5, out=tile)
    b.flag("V", "MTE3")
    b.store(tile, b.view(y, loop.index * 8192, [8192]))
    with b.when(loop.index + 2 < tiles):
        b.set_flag("MTE3", "MTE2", slot)

result = kit.simulate(b.finish(), arguments={"tiles": 16})
print(kit.describe(result))
