"""How each family of flags may be used. The checks read this from the timeline."""

from tiletick.hw.ascend.a2.isa.chip import COUNTER, FLAG, LOCK, UNIT_FLAG, UNORDERED_LOCK
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.hardware import FlagRule

LIBRARY_ID = 7
"""The id that the vendor's templates use inside an op (`LIB_EVENT_ID0` in `Template/include/Utils.h`)."""
_LIBRARY_IDS = ((LIBRARY_ID, "the vendor's library"), (6, "the library in the wheel of compiler 1.2.0"))
# Every release keeps the last id of these pairs free (GraphSyncSolver/Utility.cpp), as most vector ops may need it.
_RESERVED_PAIRS = (("V", "S"), ("S", "V"), ("MTE2", "V"))


def flag_rules(figures: Figures) -> list[FlagRule]:
    ids = figures.count("flags.ids")
    return [
        FlagRule(FLAG, ids, 1, [(*pair, ids - 1) for pair in _RESERVED_PAIRS], library_ids=_LIBRARY_IDS),
        FlagRule(COUNTER, figures.count("flags.cross_core_ids"), figures.count("flags.cross_core_limit")),
        FlagRule(UNIT_FLAG, balanced=False),
        FlagRule(LOCK, balanced=False),
        FlagRule(UNORDERED_LOCK, balanced=False, mutex=True),
    ]
