"""Random programs, judged by the checker and by brute force: reachability in a graph, and sets of bytes."""

import random
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest
from checks import kernels as k

import tiletick
from tiletick.plugins import Plugins
from tiletick.sim.ir.fields import Mode
from tiletick.sim.machine.instruction import Kind
from tiletick.traces.checks import dependences
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.races import racing_pairs

PIPES = ("MTE2", "V", "MTE3", "S")
LOCAL = f"memref<2x8xf32, strided<[?, 1], offset: ?>, {k.UB}>"
GLOBAL = f"memref<2x8xf32, strided<[?, 1], offset: ?>, {k.GM}>"


def random_kernel(seed):
    """Straight-line code that never deadlocks, with anything from no sync to plenty."""
    rng = random.Random(seed)
    lines = [k.buffer("ub", 0), "%own = arith.muli %block, %c64 : index"]
    density, reach = rng.choice([0.4, 0.7, 0.85, 0.93]), rng.choice(["%own", "%own", "%c0"])

    def view(on_chip):
        name, offset, stride = f"v{len(lines)}", rng.randrange(0, 32, 8), rng.choice([8, 16, 24])
        source, whole, type = ("ub", k.TILE, LOCAL) if on_chip else (rng.choice("xy"), k.WHOLE, GLOBAL)
        lines.append(f"%{name}c = arith.constant {offset} : index")
        lines.append(f"%{name}o = arith.addi %{name}c, {'%c0' if on_chip else rng.choice(['%own', reach])} : index")
        lines.append(
            f"%{name} = memref.reinterpret_cast %{source} to offset: [%{name}o], sizes: [2, 8], "
            f"strides: [{stride}, 1] : {whole} to {type}"
        )
        return name

    pending = []
    for _ in range(rng.randrange(5, 45)):
        if pending and rng.random() < 0.5:
            lines.append(pending.pop(rng.randrange(len(pending))))
        elif rng.random() > density:
            choice = rng.randrange(5)
            if choice == 0:
                lines.append(k.load(view(True), view(False), LOCAL, GLOBAL))
            elif choice == 1:
                lines.append(k.store(view(True), view(False), LOCAL, GLOBAL, rng.choice(["", "add"])))
            elif choice == 2:
                lines.append(f"memref.store %one, %{view(True)}[%c1, %c3] : {LOCAL}")
            else:
                lines.append(k.add(view(True), view(True), view(True), LOCAL))
        elif (choice := rng.random()) < 0.25:
            lines.append(k.barrier(rng.choice(["MTE2", "V", "MTE3", "ALL"])))
        elif choice < 0.35:
            pipe = rng.choice(PIPES[:3])
            lines += [k.core_set("VECTOR", pipe, 1, "INTER_BLOCK"), k.core_wait("VECTOR", pipe, 1)]
        else:
            flag = (*rng.sample(PIPES, 2), rng.randrange(2))
            if k.wait_flag(*flag) in pending:
                continue
            if flag[1] != "S" and rng.random() < 0.1:
                lines += [k.wait_flag(*flag), k.set_flag(*flag)]
            else:
                lines.append(k.set_flag(*flag))
                pending.append(k.wait_flag(*flag))
    return k.function(lines, pending), rng.randrange(1, 4)


def reachability(timeline):
    """before[a] is the set of rows that start only after row a is done. Sets are matched to waits by counting."""
    rows = timeline.rows
    edges = defaultdict(set)
    sets, waits = defaultdict(list), defaultdict(list)
    for b in range(len(timeline)):
        edges["start", b].add(("done", b))
        if flag := timeline.form(b).flag:
            (sets if rows.kind[b] == Kind.SET else waits)[rows.thread[b], flag].append(b)
        for a in np.flatnonzero(rows.thread[:b] == rows.thread[b]).tolist():
            same = rows.pipe[a] == rows.pipe[b]
            holds = rows.kind[a] in (Kind.WAIT, Kind.BARRIER, Kind.DRAIN)
            if holds and (same or rows.pipe[a] == 0):
                edges["done", a].add(("start", b))
            if rows.kind[b] == Kind.DRAIN or (same and rows.kind[b] in (Kind.SET, Kind.BARRIER)):
                edges["done", a].add(("done", b))
    for (thread, flag), taking in waits.items():
        for other in [thread] if flag.source else range(len(timeline.threads.block)):
            for given, taken in zip(sets[other, flag], taking):
                edges["done", given].add(("done", taken))

    def reached(row):
        seen, work = set(), [("done", row)]
        while work:
            fresh = edges[work.pop()] - seen
            seen |= fresh
            work += fresh
        scalar = (rows.thread == rows.thread[row]) & (rows.pipe == 0) & (rows.pipe[row] == 0)
        return {b for event, b in seen if event == "start"} | {b for b in np.flatnonzero(scalar).tolist() if b > row}

    return {row: reached(row) for row in np.unique(timeline.accesses.row).tolist()}


def brute_force_races(timeline, after):
    table = timeline.accesses
    touched = []
    for row, mode, memory, _, address, pattern, _ in zip(*(column.tolist() for column in table)):
        shape = timeline.patterns[pattern]
        touched.append(
            (row, mode, {(memory, address + o + i) for o in shape.offsets().tolist() for i in range(shape.run)})
        )
    return {
        (a, b)
        for (a, one, these), (b, other, those) in combinations(touched, 2)
        if a != b and not (one == other and one in (Mode.READ, Mode.ATOMIC)) and these & those
        and b not in after[a] and a not in after[b]
    }  # fmt: skip


def simulate(seed, **options):
    text, blocks = random_kernel(seed)
    return tiletick.simulate(text=text, launch={"grid": [blocks]}, values=False, notes=False, **options)


@pytest.mark.parametrize("chunk", [1 << 21, pytest.param(4, marks=pytest.mark.long)])
def test_the_checker_agrees_with_brute_force(chunk, monkeypatch):
    monkeypatch.setattr(dependences, "_CHUNK", chunk)
    verdicts = []
    for seed in range(chunk % 3, 240, 2):
        result = simulate(seed)
        (timeline,) = result.timelines
        if any(finding.kind == "deadlock" for finding in result.findings) or not len(timeline.accesses.row):
            continue
        after, evidence = reachability(timeline), Evidence(timeline)
        a, b = (side.ravel() for side in np.meshgrid(list(after), list(after)))
        assert evidence.order.before(a, b).tolist() == [y in after[x] for x, y in zip(a.tolist(), b.tolist())], seed
        expected = brute_force_races(timeline, after)
        found = {
            tuple(sorted(pair))
            for pair in zip(*(timeline.accesses.row[side].tolist() for side in racing_pairs(evidence)))
        }
        assert found <= expected, seed
        assert any(finding.kind == "race" for finding in result.findings) == bool(expected), seed
        verdicts.append(bool(expected))
    assert min(verdicts.count(True), verdicts.count(False)) >= 25


def test_verdicts_do_not_change_when_costs_do():
    figures = Plugins().target("Ascend910B1").figures
    costs = [key for key, figure in figures.table.items() if figure.basis != "specified" and "cycle" in figure.unit]
    assert len(costs) > 20
    changed = 0
    for seed in range(40):
        rng = random.Random(seed)
        other = {key: max(round(figures[key] * rng.choice([0.1, 1, 8])), 1) for key in costs}
        one, two = simulate(seed), simulate(seed, figures=other)
        assert {f.kind for f in one.findings} == {f.kind for f in two.findings}, seed
        on_chip = [{tuple(f.lines) for f in result.findings if f.details.get("space") != "GM"} for result in (one, two)]
        assert on_chip[0] == on_chip[1], seed
        changed += one.cycles != two.cycles
    assert changed > 30


def test_all_that_is_called_redundant_can_be_removed_together():
    removed = 0
    for seed in range(60):
        text, blocks = random_kernel(seed)
        result = tiletick.simulate(text=text, launch={"grid": [blocks]}, values=False)
        lines = {line for finding in result.findings if finding.kind == "redundant-sync" for line in finding.lines}
        if lines:
            shorter = "\n".join(line for number, line in enumerate(text.split("\n"), 1) if number not in lines)
            assert tiletick.simulate(text=shorter, launch={"grid": [blocks]}, values=False, notes=False).ok, seed
            removed += len(lines)
    assert removed > 50
