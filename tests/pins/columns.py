"""A timeline's columns, with each index replaced by what it points at, so that renumbering a table changes nothing.

The tables and columns are those of docs/timeline-format.md.
"""

import hashlib
from pathlib import Path

import numpy as np

# A pin has a digest for each of these, in this order.
COLUMNS = {
    "rows": "thread name site flag traits pipe kind state iteration scalar issue start end done contention work",
    "accesses": "row mode memory allocation address pattern alignment",
    "releases": "wait set",
    "threads": "block stream copy core start end held_by",
    "leftovers": "row thread",
    "absentees": "row thread",
    "allocations": "name place site",
    "links": "name rate carried",
}


def digests(timelines, input_name):
    """For each table that has entries, its columns' digests as one string."""
    hashes = {}
    for timeline in timelines:
        for table, columns in _tables(timeline, input_name).items():
            for name in COLUMNS[table].split():
                if len(columns[name]):
                    running = hashes.setdefault(table, {}).setdefault(name, hashlib.sha256())
                    running.update(_as_bytes(columns[name]))
    return {table: " ".join(each.hexdigest()[:4] for each in columns.values()) for table, columns in hashes.items()}


def moved(pinned, found):
    """The names of the columns whose digests differ."""
    names = []
    for table, columns in COLUMNS.items():
        if (table in pinned) != (table in found):
            names.append(f"{table} ({'now empty' if table in pinned else 'was empty'})")
        elif table in pinned:
            digest_pairs = zip(columns.split(), pinned[table].split(), found[table].split())
            names += [f"{table}.{column}" for column, before, after in digest_pairs if before != after]
    return names


def as_text(timelines, input_name):
    for timeline in timelines:
        for table, columns in _tables(timeline, input_name).items():
            names = COLUMNS[table].split()
            yield f"## {timeline.name} {table}: {' | '.join(names)}"
            for entry in zip(*(columns[name] for name in names)):
                yield " | ".join(map(str, entry))


def _as_bytes(column):
    if column.dtype == object:
        return "\n".join(column).encode()
    return column.astype("<f8").tobytes()


def _texts(items):
    return np.array([str(item) for item in items], object)


def _looked_up(items, indices):
    """Index -1 means none."""
    return _texts([*items, "-"])[indices]


def _tables(timeline, input_name):
    def site(place):
        """Lines of other files are left out: the library's kernels move whenever its source is edited."""
        return f"{place.line}:{place.column}" if Path(place.file).name == Path(input_name).name else "elsewhere"

    pipes = [pipe.name for pipe in timeline.hardware.pipes]
    spaces = [space.name for space in timeline.hardware.spaces]
    forms, allocations, links = timeline.forms, timeline.allocations, timeline.links
    places = [f"{each.space} {each.address}+{each.size}" for each in allocations]
    memories = [f"{spaces[space]} of {owner}" for space, owner in zip(timeline.memories.space, timeline.memories.owner)]
    patterns = [_numbers([each.run, each.steps, each.starts]) for each in timeline.patterns]
    iterations = []
    for parent, loop, number in zip(timeline.iterations.parent, timeline.iterations.loop, timeline.iterations.number):
        outer = iterations[parent] if parent >= 0 else ""
        iterations.append(f"{outer}{site(timeline.loops[loop])}[{number}]")

    tables = {
        table: {name: getattr(getattr(timeline, table), name, None) for name in COLUMNS[table].split()}
        for table in ("rows", "accesses", "releases", "threads", "leftovers", "absentees")
    }
    rows, accesses, threads = timeline.rows, timeline.accesses, timeline.threads
    tables["rows"] |= {
        "name": _looked_up([form.name for form in forms], rows.form),
        "site": _looked_up([site(form.site) for form in forms], rows.form),
        "flag": _looked_up([_flag(form.flag) for form in forms], rows.form),
        "traits": _looked_up([_traits(form) for form in forms], rows.form),
        "pipe": _looked_up(pipes, rows.pipe),
        "iteration": _looked_up(iterations, rows.iteration),
    }
    tables["accesses"] |= {
        "memory": _looked_up(memories, accesses.memory),
        "allocation": _looked_up(places, accesses.allocation),
        "pattern": _looked_up(patterns, accesses.pattern),
    }
    tables["threads"] |= {
        "stream": _looked_up(timeline.streams, threads.stream),
        "core": _looked_up(timeline.cores, threads.core),
        "held_by": _looked_up(pipes, threads.held_by),
    }
    tables["allocations"] = {
        "name": _texts(sorted(each.name for each in allocations)),
        "place": _texts(sorted(places)),
        "site": _texts(sorted(site(each.site) for each in allocations)),
    }
    links = sorted(links, key=lambda link: link.name)
    tables["links"] = {
        "name": _texts(link.name for link in links),
        "rate": _texts(f"{link.rate:.6g}" for link in links),
        "carried": np.array([link.carried for link in links]),
    }
    return tables


def _numbers(nested):
    return [_numbers(item) for item in nested] if isinstance(nested, list | tuple) else int(nested)


def _flag(flag):
    return f"{flag.family} {flag.source}->{flag.target} {flag.id} {flag.name}" if flag else ""


def _traits(form):
    handshakes = [f"{source}->{target}" for source, target in form.handshakes]
    words = ["hidden" if form.hidden else "", "blocking" if form.blocking else "", form.note, form.cache, *handshakes]
    return ", ".join(word for word in words if word)
