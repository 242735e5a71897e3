// One launch, arranged for drawing: cores, their lanes, and each lane's series. A lane is one pipe of one seat.

import { Cause, Kind, RowState } from "./enums.js";
import { Series, lowerBound, positionsOf } from "./series.js";

class Lane {
  constructor(launch, core, seat, pipe) {
    Object.assign(this, { launch, core, seat, pipe, rowIds: [], stallIds: [], dispatchIds: [] });
  }

  /** Built on first use, for most lanes of a large launch are never in view. */
  get series() {
    const { rows, stalls } = this.launch;
    const ran = (test) => this.rowIds.filter((row) => rows.state[row] !== RowState.QUEUED && test(rows.kind[row]));
    if (this.built) return this.built;
    const work = ran((kind) => kind === Kind.WORK);
    return (this.built = {
      work: new Series(work, rows.start, rows.end),
      landing: new Series(
        work.filter((row) => rows.latency[row]),
        rows.end,
        rows.done,
      ),
      sync: new Series(
        ran((kind) => kind !== Kind.WORK),
        rows.settled,
        rows.settled,
      ),
      stalls: new Series(this.stallIds, stalls.start, stalls.end),
      dispatch: new Series(this.dispatchIds, rows.ready, rows.dispatched),
    });
  }
}

export class Launch {
  constructor(data) {
    Object.assign(this, data);
    this.length = this.rows.thread.length;
    this.restoreTimes();
    this.arrangeLanes();
    this.criticalPath = new Series(indices(this.path.start), this.path.start, this.path.end);
    this.slots = this.rows.slot.reduce((most, slot) => Math.max(most, slot + 1), 0);
    this.stuck = indices(this.stalls.cause).filter((stall) => this.stalls.cause[stall] === Cause.DEADLOCK);
  }

  restoreTimes() {
    const { rows, length } = this;
    const [end, done, settled, ready, dispatched] = Array.from({ length: 5 }, () => new Float64Array(length));
    for (let row = 0; row < length; row++) {
      end[row] = rows.start[row] + rows.held[row];
      done[row] = end[row] + rows.latency[row];
      settled[row] = rows.kind[row] === Kind.SET ? done[row] : end[row];
      ready[row] = rows.issue[row] - rows.lead[row];
      dispatched[row] = Math.min(ready[row] + rows.scalar[row], rows.issue[row]);
    }
    Object.assign(rows, { end, done, settled, ready, dispatched });
  }

  arrangeLanes() {
    const { rows, threads, stalls } = this;
    this.cores.forEach((core, number) => Object.assign(core, { number, seats: [] }));
    const placed = [...indices(threads.core)].filter((thread) => threads.core[thread] >= 0);
    for (const thread of placed.sort((a, b) => threads.start[a] - threads.start[b])) {
      const [core, seat] = [this.cores[threads.core[thread]], threads.seat[thread]];
      const lanes = (core.seats[seat] ??= this.pipes.map((_, pipe) => new Lane(this, core, seat, pipe)));
      for (let row = lowerBound(rows.thread, thread); rows.thread[row] === thread; row++) {
        lanes[rows.pipe[row]].rowIds.push(row);
        if (rows.dispatched[row] > rows.ready[row]) lanes[0].dispatchIds.push(row);
      }
    }
    stalls.cause.forEach((cause, stall) => {
      if (cause !== Cause.CORE) this.lane(stalls.thread[stall], stalls.pipe[stall])?.stallIds.push(stall);
    });
    for (const core of this.cores) core.lanes = core.seats.flatMap((lanes) => core.pipes.map((pipe) => lanes[pipe]));
  }

  lane(thread, pipe) {
    return this.cores[this.threads.core[thread]]?.seats[this.threads.seat[thread]][pipe];
  }

  laneOf(row) {
    return this.lane(this.rows.thread[row], this.rows.pipe[row]);
  }

  form(row) {
    return this.forms[this.rows.form[row]];
  }

  accessesOf(row) {
    return positionsOf(this.accesses.row, row);
  }

  releasers(wait) {
    return positionsOf(this.releases.wait, wait).map((i) => this.releases.set[i]);
  }

  stallsOf(row) {
    // Stalls are sorted by cause, and then by row.
    const { cause, row: stalled } = this.stalls;
    return this.causes.flatMap((_, number) => {
      const first = lowerBound(cause, number);
      return positionsOf(stalled.subarray(first, lowerBound(cause, number + 1)), row).map((i) => first + i);
    });
  }

  /** The segments of the critical path that belong to this row. */
  criticalParts(row) {
    const [first, last] = this.criticalPath.within(this.rows.ready[row], this.rows.done[row]);
    return [...this.criticalPath.ids.subarray(first, last)].filter((segment) => this.path.row[segment] === row);
  }

  /** A mask of the rows whose form, or one of whose buffers, passes its test. */
  matching(formTest, allocationTest) {
    const forms = Uint8Array.from(this.forms, formTest);
    const mask = new Uint8Array(this.length);
    for (let row = 0; row < this.length; row++) mask[row] = forms[this.rows.form[row]];
    if (allocationTest) {
      const buffers = Uint8Array.from(this.allocations, allocationTest);
      const { row, allocation } = this.accesses;
      for (let i = 0; i < row.length; i++) mask[row[i]] |= buffers[allocation[i]];
    }
    return mask;
  }
}

export function indices(column) {
  return new Int32Array(column.length).map((_, i) => i);
}
