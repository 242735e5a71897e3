"""CANN's operators, through the profile frontend and the operator library."""

import csv
import io

from tiletick.frontends.hivm.measurements.chips import chip_of
from tiletick.frontends.msprof.prediction import LONG_US
from tiletick.sim.protocols import Bench, Measurement, NotModelled, Prediction

# The ids of the rows that were in view when the library's figures and tiling rules were chosen: two of every three of
# each chip and op. They are listed, since a row's place would say nothing in a longer or shorter table.
_FITTED_RANGES = """
0 2 6 8 12 14 18 20 24 26 28 30 34 36 39-40 42-43 45-46 48-49 51 53-56 58-59 61-62 64-65 67-68 70-71 73-74 76-77 79-80
82-86 88-89 91-92 94-96 98 100 104-106 109 111 115 117 121 123 127 129 133 135 139 141 145 147 151 153 157 159 163 165
169 171 175 177 179 183 185 188-190 192-193 195-196 198-199 201 203 207 209 213 215 219 221 223-224 226-227 229-230
232-233 235-238 240-241 243-245 247-248 250-252 254-255 257-258 260-261 263-264 266-268 270-271 273 277 279 283 285
289 291 293-294 296-299 301-302 304-305 307-308 310-311 313-314 316-317 319-320 322-323 325-326 328-329 331-332
334-335 337-338 340-341 343-344 346-347 349-350 352-353 355-356 358-359 361-362 364-365 367-368 372-373 375 377-378
380-381 383-384 386-387 389-390 392-393 395-396 398-399 437-438 440-441 443-449 451-452 479-480 482-485 490-493
495-496 498-499 501-502 504-505 507-508 510-511 513-516 518-519 521 526-538 540-556 558-560 562-563 566-572 574-575
577-578 581-582 584-591 593-594 596-597 599-600 602-605 607-608 610-611 613-615 617-618 620-623 625-626 628-631
633-634 636-637 639-640 642-643 645-646 648-651
"""
FITTED = frozenset(
    f"L{number:04}"
    for ends in (each.split("-") for each in _FITTED_RANGES.split())
    for number in range(int(ends[0]), int(ends[-1]) + 1)
)


def operator(row: Measurement, bench: Bench) -> Prediction:
    target = chip_of(row, bench).name
    if row["chip"] == "A3":
        target = "Ascend910_9391"
    profile = io.StringIO()
    headings = "OP Type", "Input Shapes", "Input Data Types", "Output Shapes"
    csv.writer(profile).writerows([headings, [row["op"], row["shapes"], row["dtype"], row.cells.get("out_shapes", "")]])
    measured = row.microseconds()
    [entry] = bench.simulate("op_summary.csv", profile.getvalue(), bench.target(target)).launches
    if entry.time_us is None:
        reason = str(entry.details["reason"])
        raise NotModelled("the op type is not modelled" if reason.startswith("the op type") else reason)
    family = f"library {row.cells.get('family') or 'operators'}{f', under {LONG_US} us' * (measured < LONG_US)}"
    case = row.described("op", "shapes", "dtype")
    return Prediction(row["chip"], family, case, measured, entry.time_us, "us", row.cells.get("id") in FITTED)
