"""What a machine's own users call the engine's cores: cores on Ascend, streams on an array, partitions on a GPU."""

import re

from tiletick.sim.io.text import counted, printable
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.timeline.record import Timeline


def core_noun(hardware: Hardware) -> str:
    return "stream" if hardware.floor else "partition" if any(pipe.inline for pipe in hardware.pipes) else "core"


def cores_in_use(hardware: Hardware, kind: str, used: int) -> str:
    """Such as "4 of 24 cube cores"."""
    present = hardware.core_counts[kind]
    return {
        "core": f"{used} of {counted(present, f'{kind} core')}",
        "stream": f"{kind}, on {used} of {counted(present, 'core')}",
        "partition": f"{kind}, in {counted(used, 'place')} on the SMs",
    }[core_noun(hardware)]


def extent(timeline: Timeline) -> str:
    """How much of the machine a launch ran on, such as "12 cores" or "16 SMs"."""
    names = [timeline.cores[core] for core in set(timeline.threads.core.tolist()) - {-1}]
    noun = core_noun(timeline.hardware)
    if noun == "partition":  # named like SM[3].block[0]
        return counted(len({name.partition(".")[0] for name in names}), "SM")
    return counted(len({name.partition("[")[2] if noun == "stream" else name for name in names}), "core")


def short_name(core: str) -> str:
    """For a margin: SM[15].block[0].worker[1] becomes SM15.b0.w1."""
    first, *inner = core.split(".")
    parts = [first, *(re.sub(r"(?<=^\w)\w+", "", part) for part in inner)]
    return printable(re.sub(r"[][]", "", ".".join(parts)) if inner else core, 14)
