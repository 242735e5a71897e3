"""Random HIVM programs with their sync, as trees, and small changes to them.

A program is built from the patterns that compilers and authors use, so most are sound and the rest nearly so.
An expression is a number, a name, or a tuple of an `arith` op and its operands.
"""

from itertools import pairwise
from random import Random
from typing import NamedTuple

UNKNOWNS = ("n", "m", "length")
"""Two arguments, and a number that is loaded. `block` is the block's index."""
VECTOR_PIPES, CUBE_PIPES = ("MTE2", "V", "MTE3", "S"), ("MTE2", "MTE1", "M", "FIX")
PIPE_OF = {"load": "MTE2", "fill": "V", "add": "V", "store": "MTE3", "peek": "S", "poke": "S"}
COMPARISONS = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult")
ARITHMETIC = ("addi", "subi", "muli", "minsi", "maxsi")
DIVISIONS = ("remsi", "remui", "divsi", "ceildivsi", "floordivsi", "andi", "xori", "shrsi")


class Tile(NamedTuple):
    """Slot `first + slot` of a memory. `style` is how the IR picks it: by a select, an address or a subview."""

    first: int
    slot: object = 0
    style: str = "select"
    size: object = 64


class Flag(NamedTuple):
    op: str
    source: str
    target: str
    id: object


class Barrier(NamedTuple):
    pipe: str


class Counter(NamedTuple):
    op: str
    pipe: str
    id: object


class Work(NamedTuple):
    op: str
    tile: Tile
    other: object = None
    """The tile that `add` reads, or the slot of the workspace that a transfer uses."""
    modes: tuple = ()


class Product(NamedTuple):
    a: Tile
    c: Tile
    depth: object
    events: tuple = ()
    modes: tuple = ()
    """Pairs of a unit flag's mode and its condition."""


class Let(NamedTuple):
    name: str
    value: object


class Loop(NamedTuple):
    name: str
    lower: object
    upper: object
    step: object
    body: list
    is_while: bool = False


class If(NamedTuple):
    condition: tuple
    body: list
    otherwise: list


class Program(NamedTuple):
    integer: str
    cube: list
    vector: list


def generate(random):
    maker = _Maker(random)
    kind = random.choice(["vector", "vector", "vector", "cube", "mixed"])
    integer = random.choice(["index", "i32", "i64"])
    if kind == "mixed":
        return Program(integer, *maker.mixed())
    body = maker.cube() if kind == "cube" else maker.block([], 0)
    return Program(integer, body, []) if kind == "cube" else Program(integer, [], body)


def _pair(source, target, id=0):
    return [Flag("set", source, target, id), Flag("wait", source, target, id)]


def _when(condition, *body):
    return If(condition, list(body), [])


class _Nest(NamedTuple):
    loops: list
    """Without their bodies, the outermost first."""
    number: object
    total: object
    """The iteration's number in the whole nest, and how many there are."""
    before: list
    after: list

    def around(self, body):
        body = [*body, *self.after]
        for loop in reversed(self.loops):
            body = [loop._replace(body=body)]
        return [*self.before, *body]


class _Maker:
    def __init__(self, random: Random):
        self.random = random
        self.unknowns = random.sample(UNKNOWNS, random.choice([1, 2, 2]))

    def count(self, names):
        choose = self.random.choice
        x, y = choose(self.unknowns), choose([*self.unknowns, *names, "block"])
        plain = [x, x, x, choose([1, 2, 3, 5]), ("addi", y, 1), ("maxsi", x, 1), ("minsi", x, ("addi", y, 1))]
        return choose([*plain, ("divsi", x, 2), ("ceildivsi", x, 2), ("subi", x, y)])

    def condition(self, names):
        choose = self.random.choice
        x, y = (choose([*self.unknowns, *names, *names, "block"]) for _ in range(2))
        simple = choose(COMPARISONS), choose([x, x, ("remsi", x, choose([2, 3])), ("addi", x, 1)]), choose([0, 1, 2, y])
        return (choose(["and", "or"]), simple, self.condition(names)) if self.random.random() < 0.15 else simple

    def nest(self, names):
        random, loops, number, total = self.random, [], 0, 1
        for _ in range(random.choice([1, 1, 2])):
            name, upper = f"i{len(names) + len(loops)}", self.count(names)
            lower, step = random.choice([(0, 1), (0, 1), (0, 1), (1, 1), (0, 2), ("block", 2)])
            loops.append(Loop(name, lower, upper, step, [], random.random() < 0.08))
            own, trips = name, upper
            if (lower, step) != (0, 1):
                own, trips = ("divsi", ("subi", name, lower), step), ("ceildivsi", ("subi", upper, lower), step)
            number = ("addi", ("muli", number, trips), own) if loops[1:] else own
            total = ("muli", total, trips) if loops[1:] else trips
        if random.random() < 0.25:
            name = f"t{len(names)}"
            return _Nest(loops, name, total, [Let(name, 0)], [Let(name, ("addi", name, 1))])
        return _Nest(loops, number, total, [], [])

    def slot(self, number, slots):
        if slots == 1:
            return 0
        ways = [("remsi", number, slots), ("remui", number, slots)]
        return self.random.choice(ways + [("andi", number, 1)] * (slots == 2))

    def tile(self, names, first=None, slot=0):
        random, size = self.random, 64
        if random.random() < 0.2:
            wanted = ("muli", self.count(names), 24)
            size = wanted if random.random() < 0.2 else ("minsi", ("maxsi", wanted, 0), 64)
        first = random.randrange(3) if first is None else first
        return Tile(first, slot, random.choice(["select", "address", "subview"]), size)

    def work(self, op, tile):
        return Work(op, tile, tile if op == "add" else None)

    # A vector core. Each pattern leaves no flag set, and is followed by a barrier.

    def block(self, names, depth):
        patterns = [self.chain, self.shared_condition] + [self.pipeline, self.edges, self.prefetch] * (depth < 2)
        patterns += [self.pipeline, self.control] * (depth < 1)
        body = []
        for _ in range(self.random.choice([1, 1, 2]) if not depth else 1):
            body += [*self.random.choice(patterns)(names, depth), *self.fence()]
        return body

    def fence(self):
        if self.random.random() < 0.6:
            return [Barrier("ALL")]
        ring = ["MTE2", "V", "MTE3", "S", "MTE2", "V", "MTE3"]
        return [each for source, target in pairwise(ring) for each in _pair(source, target, 5)]

    def chain(self, names, depth):
        body, last = [], None
        for _ in range(self.random.randint(2, 4)):
            op = self.random.choice(list(PIPE_OF))
            if last and last != PIPE_OF[op]:
                body += _pair(last, PIPE_OF[op], 4)
            elif last and last != "S":
                body.append(Barrier(last))
            slot = self.slot(self.random.choice(names), 2) if names and self.random.random() < 0.4 else 0
            body.append(self.work(op, self.tile(names, None, slot)))
            last = PIPE_OF[op]
        return body

    def control(self, names, depth):
        if self.random.random() < 0.4:
            return [If(self.condition(names), self.block(names, depth + 1), self.block(names, depth + 2))]
        nest = self.nest(names)
        nest = _Nest(nest.loops[:1], 0, 0, [], [])
        return nest.around(self.block([*names, nest.loops[0].name], depth + 1))

    def ends(self):
        return self.random.choice([("load", "add"), ("load", "store"), ("fill", "store"), ("load", "peek")])

    def shared_condition(self, names, depth):
        (first, second), tile, condition = self.ends(), self.tile(names), self.condition(names)
        set, wait = _pair(PIPE_OF[first], PIPE_OF[second], 3)
        between = _when(self.condition(names), self.work("fill", Tile(7)), Barrier("V"))
        return [_when(condition, self.work(first, tile), set), between, _when(condition, wait, self.work(second, tile))]

    def credits(self, nest, slots, set, wait):
        """What goes before a nest, at the head and the tail of its body, and after it, to keep each slot free."""
        slot = self.slot(nest.number, slots)
        if self.random.random() < 0.6:
            before, after = ([end(each) for each in range(slots)] for end in (set, wait))
            return before, [wait(slot)], [set(slot)], after
        head = _when(("sge", nest.number, slots), wait(slot))
        return [], [head], [_when(("slt", ("addi", nest.number, slots), nest.total), set(slot))], []

    def pipeline(self, names, depth):
        random, nest, (first, second) = self.random, self.nest(names), self.ends()
        slots, source, target = random.choice([1, 2, 2, 2, 3]), PIPE_OF[first], PIPE_OF[second]
        names = [*names, *(loop.name for loop in nest.loops)]
        slot = self.slot(nest.number, slots)
        if slots == 2 and random.random() < 0.2:
            slot = f"p{depth}"
            flip = Let(slot, random.choice([("xori", slot, 1), ("subi", 1, slot)]))
            nest = nest._replace(before=[*nest.before, Let(slot, 0)], after=[*nest.after, flip])
        tile = self.tile(names, None, slot)
        before, head, tail, after = self.credits(
            nest, slots, lambda id: Flag("set", target, source, id), lambda id: Flag("wait", target, source, id)
        )
        body = [self.work(first, tile), *_pair(source, target, random.choice([0, slot])), self.work(second, tile)]
        if random.random() < 0.25:
            body = [_when(self.condition(names), *body)]
        return [*before, *nest.around([*head, *body, *tail]), *after]

    def edges(self, names, depth):
        """A wait in a loop's first iteration, and a set in its last."""
        name, count, tile = f"i{len(names)}", self.count(names), self.tile(names)
        (loaded, take), (added, give) = _pair("MTE2", "V", 2), _pair("V", "MTE3", 2)
        last = self.random.choice([("eq", name, ("subi", count, 1)), ("sge", ("addi", name, 1), count)])
        body = [_when(("eq", name, 0), take), self.work("add", tile), Barrier("V"), _when(last, added)]
        loop = Loop(name, 0, count, 1, body)
        whole = [self.work("load", tile), loaded, loop, give, self.work("store", tile)]
        if self.random.random() < 0.4:
            return [*whole[:3], _when(("sle", count, 0), take, added), *whole[3:]]
        return [_when(("sgt", count, 0), *whole)]

    def prefetch(self, names, depth):
        name, count, tile = f"i{len(names)}", self.count(names), self.tile(names)
        now, following = self.slot(name, 2), self.slot(("addi", name, 1), 2)

        def fetch(slot):
            return [self.work("load", tile._replace(slot=slot)), Flag("set", "MTE2", "V", slot)]

        ahead = _when(("slt", ("addi", name, 1), count), *_pair("V", "MTE2"), *fetch(following))
        body = [ahead, Flag("wait", "MTE2", "V", now), self.work("add", tile._replace(slot=now))]
        return [_when(("sgt", count, 0), *fetch(0)), Loop(name, 0, count, 1, body)]

    # A cube core

    def cube(self):
        random, names = self.random, []
        outer = self.nest(names) if random.random() < 0.5 else None
        if outer:
            outer = _Nest(outer.loops[:1], outer.loops[0].name, 0, [], [])
            names = [outer.number]
        name, count, slots = f"i{len(names)}", random.choice([("maxsi", self.count(names), 1), self.count(names)]), 2
        number = ("addi", ("muli", outer.number, count), name) if outer else name
        slot, c = self.slot(number, slots), Tile(0)
        a = Tile(0, slot, random.choice(["select", "address"]))
        depth = random.choice([32, 32, ("muli", self.count([*names, name]), 8)])
        depth = depth if depth == 32 else ("minsi", ("maxsi", depth, random.choice([0, 1])), 32)
        last, has_unit_flag = ("eq", name, ("subi", count, 1)), random.random() < 0.5
        modes = (("ENABLED_WITH_UPDATE", last), ("ENABLED_WITHOUT_UPDATE", ("sge", name, 0))) * has_unit_flag
        free = [Flag("set", "MTE1", "MTE2", each) for each in range(slots)]
        body = [Flag("wait", "MTE1", "MTE2", slot), Work("nd2nz", a), Flag("set", "MTE2", "MTE1", 0)]
        if random.random() < 0.7:
            halves = random.choice([(-1, -1), (0, 1)])
            free += [Flag("set", "M", "MTE1", half) for half in halves if half >= 0]
            body.append(Product(a, c, depth, (0, -1, -1, slot, number, *halves), modes))
        else:
            body += [Flag("wait", "MTE2", "MTE1", 0), Product(a, c, depth, (), modes), free[0]._replace(id=slot)]
        result = [Work("fixpipe", c, None, (("ENABLED_WITH_UPDATE", ("eq", 0, 0)),) * has_unit_flag)]
        if not has_unit_flag:
            result = [*_pair("M", "FIX"), *result, *_pair("FIX", "M")]
        body = [Loop(name, 0, count, 1, body), *([_when(("sgt", count, 0), *result)] if has_unit_flag else result)]
        body = outer.around(body) if outer else body
        return [*free, *body, *(flag._replace(op="wait") for flag in free), Barrier("ALL")]

    # A cube core and two vector cores, which hand tiles over in a workspace

    def mixed(self):
        random, nest, slots = self.random, self.nest([]), self.random.choice([1, 2, 2, 3])
        slot, to_vector = self.slot(nest.number, slots), random.random() < 0.6
        ready = random.choice([4, ("addi", slot, 4)])
        if to_vector:
            (write, written), (read, taken) = (("fixpipe", "FIX"), ("load", "MTE2"))
        else:
            (write, written), (read, taken) = (("store", "MTE3"), ("nd2nz", "MTE2"))
        has_own_ids = random.random() < 0.5
        before, head, tail, after = self.credits(
            nest,
            slots,
            lambda id: Counter("set", taken, id if has_own_ids else 0),
            lambda id: Counter("wait", written, id if has_own_ids else 0),
        )
        producer = [*head, Work(write, Tile(0), slot), Counter("set", written, ready)]
        consumer = [Counter("wait", taken, ready), Work(read, Tile(1), slot), Barrier(taken), *tail]
        if random.random() < 0.3:
            condition = self.condition([loop.name for loop in nest.loops])
            producer[-2], consumer[1] = _when(condition, producer[-2]), _when(condition, consumer[1])
        producer = [*nest.around(producer), *after, Barrier("ALL")]
        consumer = [*before, *nest.around(consumer), Barrier("ALL")]
        return (producer, consumer) if to_vector else (consumer, producer)


# Mutants


def mutate(program, random):
    """With one small change. It may or may not still be sound."""
    core = random.choice([core for core in ("cube", "vector") if getattr(program, core)])
    body = _copied(getattr(program, core))
    places = list(_places(body))
    if places:
        block, position = random.choice(places)
        _change(block, position, random, CUBE_PIPES if core == "cube" else VECTOR_PIPES, places)
    return program._replace(**{core: body or [Barrier("ALL")]})


def _copied(block):
    def copy(statement):
        blocks = {name: _copied(value) for name, value in statement._asdict().items() if isinstance(value, list)}
        return statement._replace(**blocks)

    return [copy(statement) for statement in block]


def _places(block):
    for position, statement in enumerate(block):
        yield block, position
        for value in statement:
            if isinstance(value, list):
                yield from _places(value)


def _change(block, position, random, pipes, places):
    statement, luck = block[position], random.random()
    if isinstance(statement, Flag | Counter) and luck < 0.4:
        _change_both_ends(statement, random, places)
    elif isinstance(statement, Flag | Counter | Barrier) and luck < 0.55:
        del block[position]
    elif luck < (0.65 if isinstance(statement, Flag | Counter | Barrier) else 0.2):
        _move(block, position, random, places)
    elif luck > 0.92:
        maker = _Maker(random)
        maker.unknowns = ["n"]
        block[position] = _when(maker.condition(["i0", "i1"]), statement)
    elif isinstance(statement, If) and luck < 0.35:
        block[position : position + 1] = statement.body
    else:
        block[position] = _varied(statement, random, pipes)


def _change_both_ends(statement, random, places):
    """Removes a flag's sets and waits, or guards them alike. That keeps them balanced, so that only a race can show."""
    is_flag = isinstance(statement, Flag)
    key = slice(1, 3) if is_flag else slice(0, 0)
    same_id = random.random() < 0.6
    condition = _Maker(random).condition(["i0"]) if random.random() < 0.4 else None
    for block, position in reversed(places):
        other = block[position]
        if (
            type(other) is type(statement)
            and other[key] == statement[key]
            and (other.id == statement.id or not same_id)
        ):
            block[position : position + 1] = [_when(condition, other)] if condition else []


def _move(block, position, random, places):
    target, place = random.choice(places) if random.random() < 0.3 else (block, position + random.choice([-1, 1]))
    if not isinstance(block[position], Loop | If) or target is block:
        target.insert(max(place, 0), block.pop(position))


def _varied(node, random, pipes):
    """A statement or a tile, with one field changed."""
    fixed = ("op", "name", "body", "otherwise", "style", "is_while")
    name = random.choice([name for name in node._fields if name not in fixed and getattr(node, name) not in (None, ())])
    value = getattr(node, name)
    if name in ("pipe", "source", "target"):
        value = random.choice(pipes)
    elif isinstance(value, Tile):
        value = _varied(value, random, pipes)
    elif name in ("events", "modes"):
        place, items = random.randrange(len(value)), list(value)
        if name == "events":
            items[place] = _nearby(items[place], random)
        else:
            other = random.choice(["DISABLED", "ENABLED_WITH_UPDATE", "ENABLED_WITHOUT_UPDATE"])
            items[place] = random.choice(
                [(other, items[place][1]), (items[place][0], _nearby(items[place][1], random))]
            )
        value = tuple(items)
    elif name in ("first", "step"):
        value = random.randint(name == "step", 3)
    else:
        value = _nearby(value, random)
    return node._replace(**{name: value})


def _nearby(expression, random):
    """Divisors stay positive constants."""
    if not isinstance(expression, tuple):
        name = random.choice(["n", "block", "i0", "i1"])
        near = [("addi", expression, 1), ("subi", expression, 1), ("addi", expression, name), ("minsi", expression, 2)]
        if isinstance(expression, int):
            near = [expression + 1, expression + 1, expression - 1, expression - 1, ("remsi", name, 2)]
        return random.choice([*near, name, 0])
    op, x, y = expression
    family = next((each for each in (COMPARISONS, ARITHMETIC, DIVISIONS) if op in each), ("and", "or"))
    luck = random.random()
    if luck < 0.25:
        return random.choice(family), x, y
    if luck < 0.35 and op not in COMPARISONS:
        return x
    if luck < 0.7:
        return op, _nearby(x, random), y
    return op, x, random.randint(1, 4) if family is DIVISIONS else _nearby(y, random)


# As text

_GM, _UB, _L1, _L0C = (f"#hivm.address_space<{space}>" for space in ("gm", "ub", "cbuf", "cc"))
_FLOATS, _HALVES, _LENGTHS = f"memref<65536xf32, {_GM}>", f"memref<65536xf16, {_GM}>", f"memref<4xi32, {_GM}>"
_A, _C = f"memref<2x2x16x16xf16, {_L1}>", f"memref<2x2x16x16xf32, {_L0C}>"
_ARGUMENTS = f"%n: i32, %m: i32, %lengths: {_LENGTHS}, %x: {_FLOATS}, %y: {_FLOATS}, %h: {_HALVES}, "
_ARGUMENTS += f"%work: {_FLOATS}"


def as_text(program):
    """The text, and the unknowns that it reads."""
    functions, used = [], set()
    for kind, body in (("AIC", program.cube), ("AIV", program.vector)):
        if body:
            writer = _Writer(program.integer, kind)
            writer.block(body, {})
            is_mixed = program.cube and program.vector
            name, mark = (f"k_mix_{kind.lower()}", ", hivm.part_of_mix") if is_mixed else ("k", "")
            attributes = f"{{hacc.entry, hivm.func_core_type = #hivm.func_core_type<{kind}>{mark}}}"
            functions += [f"func.func @{name}({_ARGUMENTS}) attributes {attributes} {{", *writer.lines, "return", "}"]
            used |= writer.used
    return "\n".join(["module {", *functions, "}", ""]), used


class _Writer:
    """`names` gives the SSA value of each variable that is in scope. Any other variable is 0."""

    def __init__(self, integer, kind):
        self.integer, self.core = integer, "CUBE" if kind == "AIC" else "VECTOR"
        self.lines, self.used, self.count = [], set(), 0

    def new(self):
        self.count += 1
        return f"%v{self.count}"

    def let(self, text):
        self.lines.append(f"{(name := self.new())} = {text}")
        return name

    def cast(self, value, source, result):
        if source == result:
            return value
        op = "index_cast" if "index" in (source, result) else "extsi" if result == "i64" else "trunci"
        return self.let(f"arith.{op} {value} : {source} to {result}")

    def number(self, expression, names, type=None):
        if isinstance(expression, int):
            return self.let(f"arith.constant {expression} : {type or self.integer}")
        if type:
            return self.cast(self.number(expression, names), self.integer, type)
        if isinstance(expression, tuple):
            op, x, y = expression[0], *(self.number(each, names) for each in expression[1:])
            if op in ("and", "or"):
                return self.let(f"arith.{op}i {x}, {y} : i1")
            return self.let(f"arith.{f'cmpi {op},' if op in COMPARISONS else op} {x}, {y} : {self.integer}")
        if expression in (*UNKNOWNS, "block"):
            self.used.add(expression)
            if expression == "length":
                loaded = self.let(f"memref.load %lengths[{self.number(0, names, 'index')}] : {_LENGTHS}")
                return self.cast(loaded, "i32", self.integer)
            if expression == "block":
                return self.cast(self.let("hivm.hir.get_block_idx -> i64"), "i64", self.integer)
            return self.cast(f"%{expression}", "i32", self.integer)
        return names.get(expression) or self.number(0, names)

    def block(self, block, names):
        for statement in block:
            getattr(self, f"write_{type(statement).__name__.lower()}")(statement, names)

    def write_let(self, let, names):
        names[let.name] = self.number(let.value, names)

    def write_barrier(self, barrier, names):
        self.lines.append(f"hivm.hir.pipe_barrier[<PIPE_{barrier.pipe}>]")

    def write_flag(self, flag, names):
        is_static = isinstance(flag.id, int) and 0 <= flag.id < 8
        id = f"<EVENT_ID{flag.id}>" if is_static else self.number(flag.id, names, "i64")
        self.lines.append(f"hivm.hir.{flag.op}_flag[<PIPE_{flag.source}>, <PIPE_{flag.target}>, {id}]")

    def write_counter(self, counter, names):
        id = self.number(counter.id, names, "i64")
        self.lines.append(
            f"hivm.hir.sync_block_{counter.op}[<{self.core}>, <PIPE_{counter.pipe}>, <PIPE_S>] flag = {id}"
        )

    def _changed(self, statement, names):
        """The variables that a loop or a branch assigns, and their types."""
        lets = (block[position] for block, position in _places([statement]))
        changed = list(dict.fromkeys(let.name for let in lets if isinstance(let, Let) and let.name in names))
        return changed, ", ".join([self.integer] * len(changed))

    def _open(self, changed, text):
        results = [self.new() for _ in changed]
        self.lines.append(f"{', '.join(results)} = {text}" if changed else text)
        return dict(zip(changed, results))

    def _yield(self, changed, names, types):
        if changed:
            self.lines.append(f"scf.yield {', '.join(names[name] for name in changed)} : {types}")

    def write_if(self, branch, names):
        (changed, types), condition = self._changed(branch, names), self.number(branch.condition, names)
        results = self._open(changed, f"scf.if {condition} {f'-> ({types}) ' if changed else ''}{{")
        for block, end in ((branch.body, "} else {"), (branch.otherwise, "}")):
            self.block(block, inner := dict(names))
            self._yield(changed, inner, types)
            self.lines.append(end)
        names.update(results)

    def write_loop(self, loop, names):
        lower, upper, step = (self.number(each, names) for each in (loop.lower, loop.upper, loop.step))
        changed, types = self._changed(loop, names)
        inner = {**names, **{name: self.new() for name in (*changed, loop.name)}}
        if not loop.is_while:
            carried = ", ".join(f"{inner[name]} = {names[name]}" for name in changed)
            carried = f" iter_args({carried}) -> ({types})" if changed else ""
            head = f"scf.for {inner[loop.name]} = {lower} to {upper} step {step}{carried} : {self.integer} {{"
            results = self._open(changed, head)
            self.block(loop.body, inner)
        else:
            changed, first = [loop.name, *changed], {**names, loop.name: lower}
            types, tested = ", ".join([self.integer] * len(changed)), {name: self.new() for name in changed}
            carried = ", ".join(f"{tested[name]} = {first[name]}" for name in changed)
            results = self._open(changed, f"scf.while ({carried}) : ({types}) -> ({types}) {{")
            goes_on = self.let(f"arith.cmpi slt, {tested[loop.name]}, {upper} : {self.integer}")
            self.lines += [f"scf.condition({goes_on}) {', '.join(tested.values())} : {types}", "} do {"]
            self.lines.append(f"^bb0({', '.join(f'{inner[name]}: {self.integer}' for name in changed)}):")
            index = inner[loop.name]
            self.block(loop.body, inner)
            inner[loop.name] = self.let(f"arith.addi {index}, {step} : {self.integer}")
            del results[loop.name]
        self._yield(changed, inner, types)
        self.lines.append("}")
        names.update(results)

    def _slot(self, tile, names, type, size):
        def at(slot):
            address = self.number(("muli", ("addi", slot, tile.first), size), names, "i64")
            return self.let(f"hivm.hir.pointer_cast({address}) : {type}")

        if isinstance(tile.slot, int) or tile.style == "address":
            return at(tile.slot)
        chosen = at(2)
        for slot in (1, 0):
            chosen = self.let(
                f"arith.select {self.number(('eq', tile.slot, slot), names)}, {at(slot)}, {chosen} : {type}"
            )
        return chosen

    def _vector(self, tile, names):
        """Its value, its type, and its size as an operand."""
        size, extent = ("64", "64") if tile.size == 64 else (self.number(tile.size, names, "index"), "?")
        if tile.style == "subview":
            whole, offset = f"memref<192xf32, {_UB}>", self.number(("muli", tile.slot, 64), names, "index")
            buffer, layout = self._slot(tile._replace(slot=0), names, whole, 256), "strided<[1], offset: ?>"
        else:
            whole, offset, layout = f"memref<64xf32, {_UB}>", 0, "strided<[1]>"
            buffer = self._slot(tile, names, whole, 256)
            if extent == "64":
                return buffer, whole, size
        type = f"memref<{extent}xf32, {layout}, {_UB}>"
        return self.let(f"memref.subview {buffer}[{offset}] [{size}] [1] : {whole} to {type}"), type, size

    def _global(self, name, slot, names, sizes, dtype="f32"):
        """Each block has a part of its own. A vector core has one of its own in each slot."""
        block = self.cast(self.let("hivm.hir.get_block_idx -> i64"), "i64", self.integer)
        offset = "muli", ("addi", ("muli", "own", 8), ("addi", slot or 0, 2)), 1024
        names = {**names, "own": block}
        if self.core == "VECTOR":
            names["half"] = self.cast(self.let("hivm.hir.get_sub_block_idx -> i64"), "i64", self.integer)
            offset = "addi", offset, ("muli", "half", 512)
        shape = "x".join(size if size.isdecimal() else "?" for size in sizes)
        strides, whole = "32, 1" if sizes[1:] else "1", _FLOATS if dtype == "f32" else _HALVES
        type = f"memref<{shape}x{dtype}, strided<[{strides}], offset: ?>, {_GM}>"
        place = f"offset: [{self.number(offset, names, 'index')}], sizes: [{', '.join(sizes)}], strides: [{strides}]"
        return self.let(f"memref.reinterpret_cast %{name} to {place} : {whole} to {type}"), type

    def _modes(self, modes, names):
        listed = ", ".join(f"#hivm.unit_flag<{mode}>" for mode, _ in modes)
        conditions = ", ".join(self.number(condition, names) for _, condition in modes)
        return f" unit_flag_mode([{listed}]) unit_flag_cond({conditions})" if modes else ""

    def _op(self, name, source, target, more=""):
        self.lines.append(f"hivm.hir.{name} ins({source[0]} : {source[1]}) outs({target[0]} : {target[1]}){more}")

    def write_work(self, work, names):
        is_shared = work.other is not None
        if work.op == "nd2nz":
            source = self._global(
                "work" if is_shared else "h", work.other, names, ("32", "32"), "f32" if is_shared else "f16"
            )
            type = f"memref<4x2x16x8xf32, {_L1}>" if is_shared else _A
            self._op("nd2nz {dst_continuous}", source, (self._slot(work.tile, names, type, 2048), type))
            return
        if work.op == "fixpipe":
            target = self._global("work" if is_shared else "y", work.other, names, ("32", "32"))
            source = self._slot(work.tile, names, _C, 4096), _C
            self._op("fixpipe {dma_mode = #hivm.dma_mode<nz2nd>}", source, target, self._modes(work.modes, names))
            return
        *tile, size = self._vector(work.tile, names)
        if work.op == "load":
            self._op("load", self._global("work" if is_shared else "x", work.other, names, (size,)), tile)
        elif work.op == "store":
            self._op("store", tile, self._global("work" if is_shared else "y", work.other, names, (size,)))
        elif work.op == "fill":
            self._op("vbrc", (self.let("arith.constant 1.0 : f32"), "f32"), tile)
        elif work.op == "add":
            other, type, _ = self._vector(work.other._replace(size=work.tile.size), names)
            self._op("vadd", (f"{tile[0]}, {other}", f"{tile[1]}, {type}"), tile)
        elif work.op == "peek":
            self.let(f"memref.load {tile[0]}[{self.number(3, names, 'index')}] : {tile[1]}")
        else:
            value = self.let("arith.constant 1.0 : f32")
            self.lines.append(f"memref.store {value}, {tile[0]}[{self.number(3, names, 'index')}] : {tile[1]}")

    def write_product(self, product, names):
        a, c = self._slot(product.a, names, _A, 2048), self._slot(product.c, names, _C, 4096)
        side, depth = self.number(32, names, "index"), self.number(product.depth, names, "index")
        source = (
            f"{a}, {a}, {self.number(('eq', 'i0', 0), names)}, {side}, {depth}, {side}",
            f"{_A}, {_A}, i1, index, index, index",
        )
        events = ", ".join(self.number(event, names, "i64") for event in product.events)
        events = f" sync_related_args({events} : {', '.join(['i64'] * 7)})" if events else ""
        self._op("mmadL1", source, (c, _C), events + self._modes(product.modes, names))
