// Spans of time in order, indexed so that the cost of drawing follows the pixels and not the spans.

/** The first position whose value is not below `value`. */
export function lowerBound(sorted, value) {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The positions of a sorted column that hold `value`. */
export function positionsOf(sorted, value) {
  const first = lowerBound(sorted, value);
  return Array.from({ length: lowerBound(sorted, value + 1) - first }, (_, i) => first + i);
}

export class Series {
  /** `ids` index the columns `starts` and `ends`. */
  constructor(ids, starts, ends) {
    Object.assign(this, { ids: new Int32Array(ids), starts, ends, length: ids.length });
    if (this.ids.some((id, i) => i && starts[id] < starts[ids[i - 1]])) {
      this.ids.sort((a, b) => starts[a] - starts[b] || a - b);
    }
    this.start = new Float64Array(this.length);
    this.reach = new Float64Array(this.length); // the latest end so far
    this.covered = new Float64Array(this.length); // the time that the spans so far cover
    for (let i = 0, reach = 0, covered = 0; i < this.length; i++) {
      const start = starts[this.ids[i]];
      const end = ends[this.ids[i]];
      covered += Math.max(0, end - Math.max(start, reach));
      reach = Math.max(reach, end);
      this.start[i] = start;
      this.reach[i] = reach;
      this.covered[i] = covered;
    }
  }

  /** The first position that may touch this time, and the one after the last. */
  within(from, to) {
    return [lowerBound(this.reach, from), lowerBound(this.start, to + 1e-6)];
  }

  /** The last position that starts before this time, or -1. */
  before(time) {
    return lowerBound(this.start, time) - 1;
  }

  coveredUntil(time) {
    const position = this.before(time);
    return position < 0 ? 0 : this.covered[position] - Math.max(0, this.reach[position] - time);
  }

  /** The id of the span nearest to this time, or -1 if there is none within `slack`. */
  nearest(time, slack) {
    const position = this.before(time);
    let best = -1;
    for (const id of this.ids.subarray(Math.max(position - 1, 0), position + 2)) {
      const distance = Math.max(this.starts[id] - time, time - this.ends[id], 0);
      if (distance <= slack) [best, slack] = [id, distance];
    }
    return best;
  }

  /** A series for each colour. The answer is kept for as long as `key` is the same. */
  split(colourOf, key) {
    if (this.splitBy !== key) {
      const groups = {};
      for (const id of this.ids) (groups[colourOf(id)] ??= []).push(id);
      const seriesOf = (ids) => (ids.length === this.length ? this : new Series(ids, this.starts, this.ends));
      this.parts = Object.keys(groups)
        .sort()
        .map((colour) => ({ colour, series: seriesOf(groups[colour]) }));
      this.splitBy = key;
    }
    return this.parts;
  }

  /** The spans whose id is set in `mask`. The last answer is kept. */
  only(mask) {
    if (this.mask !== mask) {
      this.mask = mask;
      this.masked = new Series(
        this.ids.filter((id) => mask[id]),
        this.starts,
        this.ends,
      );
    }
    return this.masked;
  }
}
