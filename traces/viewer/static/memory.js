// The memory map of one core: address against time, a band for each space and a box for each life of a buffer.

import { cycleSpan, mention } from "./describe.js";
import { byId, bytes, percent } from "./dom.js";
import { GUTTER, Painter, oncePerFrame, pipeColour, slotColour } from "./paint.js";
import { attachPointer } from "./pointer.js";
import { Series } from "./series.js";
import { marks, selectRow, state, watch } from "./state.js";

/** The spaces that a core uses, each with the highest address used and a series of lives for each buffer. */
function spacesOf(launch, core) {
  const { lives } = launch;
  const buffers = new Map();
  for (let life = 0; life < lives.core.length; life++) {
    if (lives.core[life] !== (launch.spaces[lives.space[life]].shared ? core.home : core.number)) continue;
    const key = `${lives.space[life]} ${lives.low[life]} ${lives.high[life]}`;
    if (!buffers.has(key)) buffers.set(key, []);
    buffers.get(key).push(life);
  }
  const spaces = launch.spaces.map((space) => ({ ...space, used: 1, buffers: [] }));
  for (const ids of buffers.values()) {
    const [space, low, high] = [spaces[lives.space[ids[0]]], lives.low[ids[0]], lives.high[ids[0]]];
    space.buffers.push({ low, high, series: new Series(ids, lives.start, lives.end) });
    space.used = Math.max(space.used, high);
  }
  return spaces.filter((space) => space.buffers.length);
}

/** Each space with `y` of an address. Addresses grow upwards. */
function memoryBands() {
  const { launch, core } = state;
  const spaces = core ? (core.spaces ??= spacesOf(launch, core)) : [];
  const height = byId("memory-box").clientHeight / spaces.length;
  return spaces.map((space, i) => {
    const y = (address) => (i + 1) * height - 3 - Math.min(address / space.used, 1) * (height - 6);
    return { ...space, top: i * height, height, y };
  });
}

function drawMemory() {
  const painter = new Painter(byId("memory"), byId("scroller").clientWidth, byId("memory-box").clientHeight);
  const { launch } = state;
  const bands = memoryBands();
  if (!bands.length)
    return painter.text("No on-chip buffer was used.", painter.width / 2, 30, "dim", Infinity, "center");
  const { lives, rows } = launch;
  const colourOf = (life) =>
    state.colouring === "slot" ? slotColour(lives.slot[life]) : pipeColour(rows.pipe[lives.first[life]]);
  const nameOf = (life) => launch.allocations[lives.allocation[life]].name.replace(/^the /, "");
  for (const tick of painter.ticks()) painter.box(Math.round(painter.x(tick)), 0, 1, painter.height, "band");
  for (const { buffers, y } of bands) {
    for (const { low, high, series } of buffers) {
      const height = Math.max(y(low) - y(high) - 1, 1);
      painter.spans(series, y(high), height, colourOf, { labelOf: height >= 10 ? nameOf : null });
    }
  }
  if (state.row >= 0) outlineAccesses(painter, bands, state.row, "accent");
  const colour = state.finding?.severity === "note" ? "dim" : state.finding?.severity;
  for (const { row } of marks()) outlineAccesses(painter, bands, row, colour);

  painter.box(0, 0, GUTTER, painter.height, "panel");
  painter.box(GUTTER - 1, 0, 1, painter.height, "rule");
  for (const { name, capacity, used, top, height } of bands) {
    painter.box(0, top, painter.width, 1, "rule");
    painter.text(name, 7, top + 10, "text", 44);
    painter.text(bytes(used), GUTTER - 5, top + 10, "dim", Infinity, "right");
    if (height > 40) painter.text("0", GUTTER - 5, top + height - 8, "dim", Infinity, "right");
    if (height > 50 && capacity)
      painter.text(`${percent(used / capacity)} of ${bytes(capacity)}`, 7, top + 25, used > capacity ? "error" : "dim");
  }
}

function outlineAccesses(painter, bands, row, colour) {
  const { launch } = state;
  const { accesses, rows } = launch;
  if (launch.laneOf(row).core !== state.core) return;
  for (const access of launch.accessesOf(row)) {
    const y = bands.find(({ name }) => name === launch.allocations[accesses.allocation[access]].space)?.y;
    const low = accesses.address[access];
    const high = low + launch.patterns[accesses.pattern[access]].extent;
    if (y) painter.outline(rows.start[row], rows.done[row], y(high), y(low) - y(high), colour);
  }
}

function findInMemory(x, pointerY, time, slack) {
  const space = memoryBands().find(({ top, height }) => pointerY >= top && pointerY < top + height);
  if (!space || x < GUTTER) return null;
  const life = space.buffers
    .filter(({ low, high }) => pointerY >= space.y(high) - 1 && pointerY <= space.y(low) + 1)
    .map(({ series }) => series.nearest(time, slack))
    .findLast((id) => id >= 0);
  return life === undefined
    ? null
    : { describe: () => describeLife(life), click: () => selectRow(state.launch.lives.first[life]) };
}

function describeLife(life) {
  const { launch } = state;
  const { allocation, low, high, start, end, first, last, slot } = launch.lives;
  const { name, space, line } = launch.allocations[allocation[life]];
  const facts = [
    ["bytes", `${space} ${low[life]} to ${high[life] - 1} (${bytes(high[life] - low[life])})`],
    ["live", cycleSpan(start[life], end[life])],
    ["first use", mention(launch, first[life])],
    ["last use", mention(launch, last[life])],
  ];
  if (slot[life] >= 0) facts.push(["slot", String(slot[life])]);
  return { title: `${name}, line ${line}`, facts };
}

export function setUpMemory() {
  const redraw = oncePerFrame(drawMemory);
  watch(["launch", "core", "from", "row", "finding", "colouring", "theme"], redraw);
  watch(["core"], () => (byId("memory-core").textContent = state.core ? `of ${state.core.name}` : ""));
  new ResizeObserver(redraw).observe(byId("memory-box"));
  attachPointer(byId("memory"), findInMemory);
}
