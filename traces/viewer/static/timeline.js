// The timeline: a ruler and the critical path on top, and below them the cores, which fold and scroll.

import { cycleSpan, describeRow } from "./describe.js";
import { byId, clamp, number } from "./dom.js";
import { Cause, Kind, RowState } from "./enums.js";
import { GUTTER, Painter, oncePerFrame, pipeColour, rowColour } from "./paint.js";
import { attachPointer } from "./pointer.js";
import { clearSelection, horizon, marks, selectRow, state, update, watch } from "./state.js";

const RULER = 18;
const PINNED = RULER + 22; // the ruler and the critical path
const HEADING = 17;
const STALL = 6; // the strip under a lane's work
const FOLDED_LANE = 4;
const FADED = 0.22; // what a search or a line leaves out
const PALE = 0.33; // latency

let laneHeight = 24;
let coreTops = [0];

const scrolled = (y) => y + PINNED - byId("scroller").scrollTop;
const isOpen = (core) => state.unfolded.has(core);
const workHeight = () => laneHeight - STALL - 4;

function layOut() {
  const { cores } = state.launch;
  const room = byId("scroller").clientHeight - PINNED;
  const heightOf = (core) =>
    isOpen(core) ? HEADING + core.lanes.length * laneHeight : Math.max(HEADING, core.lanes.length * FOLDED_LANE + 4);
  const total = () => cores.reduce((sum, core) => sum + heightOf(core), 0);
  laneHeight = 44;
  while (laneHeight > 22 && total() > room) laneHeight -= 2;
  coreTops = [0];
  for (const core of cores) coreTops.push(coreTops.at(-1) + heightOf(core));
  byId("timeline").style.height = `${room + PINNED}px`;
  byId("extent").style.height = `${Math.max(coreTops.at(-1) - room, 0)}px`;
}

/** Where a lane's work is drawn on the canvas. */
function band(lane) {
  const top = scrolled(coreTops[lane.core.number]);
  const place = lane.core.lanes.indexOf(lane);
  if (!isOpen(lane.core)) return { y: top + 2 + place * FOLDED_LANE, height: FOLDED_LANE - 1 };
  return { y: top + HEADING + place * laneHeight + 3, height: workHeight() };
}

function drawTimeline() {
  const scroller = byId("scroller");
  const painter = new Painter(byId("timeline"), scroller.clientWidth, scroller.clientHeight);
  const { launch } = state;
  if (!launch?.length) return painter.text("No instruction ran.", painter.width / 2, 40, "dim", Infinity, "center");
  const inView = (top, bottom) => bottom > PINNED && top < painter.height;
  const cores = launch.cores.filter(({ number }) => inView(scrolled(coreTops[number]), scrolled(coreTops[number + 1])));
  const lanes = cores.flatMap((core) => core.lanes).filter((lane) => inView(band(lane).y, band(lane).y + laneHeight));
  const open = lanes.filter((lane) => isOpen(lane.core));

  for (const tick of painter.ticks()) painter.box(Math.round(painter.x(tick)), 0, 1, painter.height, "band");
  for (const core of cores) {
    const top = scrolled(coreTops[core.number]);
    painter.box(0, top, painter.width, isOpen(core) ? HEADING : 1, isOpen(core) ? "band" : "rule");
  }
  for (const lane of lanes) drawLane(painter, lane);
  if (state.critical) traceCriticalPath(painter);
  if (state.arrows !== "none") for (const lane of open) drawArrows(painter, lane);
  drawDeadlocks(painter, open);
  drawSelection(painter);
  drawMarks(painter);
  drawNames(painter, cores, open);
  drawPinned(painter);
  if (state.sweep) {
    const [left, right] = state.sweep.map((time) => painter.x(time));
    painter.box(left, 0, right - left, painter.height, "accent", 0.2);
  }
}

function drawLane(painter, lane) {
  const { launch, mask } = state;
  const { work, landing, sync, stalls, dispatch } = lane.series;
  const { y, height } = band(lane);
  const open = isOpen(lane.core);
  const labelOf = open ? (row) => launch.form(row).name : null;
  const alpha = mask ? FADED : 1;
  const tails = painter.visible(landing, 2);
  if (!tails) painter.spans(landing, y, height, rowColour, { alpha: alpha * PALE });
  // The earliest is drawn last and hides the others, so that each shows where it lands and colours do not mix.
  for (const row of tails?.toReversed() ?? []) {
    const [left, right] = [painter.x(launch.rows.end[row]) - 1, painter.x(launch.rows.done[row])];
    painter.box(left, y, right - left, height, "panel");
    painter.box(left, y, right - left - 0.8, height, rowColour(row), (mask?.[row] ? 1 : alpha) * PALE);
  }
  if (open) {
    const dense = !painter.visible(stalls, 2);
    painter.spans(stalls, y + height + 1, STALL - 1, () => (dense ? "stall" : "hatch"), {
      alpha: dense ? alpha / 2 : alpha,
    });
    if (mask) painter.spans(stalls.only(maskOf(launch.stalls)), y + height + 1, STALL - 1, () => "accent");
  }
  painter.spans(dispatch, y, height, () => pipeColour(0), { alpha: alpha * 0.75 });
  painter.spans(work, y, height, rowColour, { alpha, labelOf });
  if (mask) {
    painter.spans(dispatch.only(mask), y, height, () => pipeColour(0));
    painter.spans(work.only(mask), y, height, rowColour, { labelOf });
  }
  for (const row of (open && painter.visible(mask ? sync.only(mask) : sync, mask ? 1 : 10)) || []) {
    painter.box(
      painter.x(launch.rows.settled[row]) - 0.5,
      y + height - 2,
      mask ? 2 : 1,
      STALL + 2,
      mask ? "accent" : "stall",
    );
  }
}

/** The mask of rows, carried over to a table that has a column of rows. */
function maskOf(table) {
  const { mask } = state;
  if (table.maskedBy !== mask) Object.assign(table, { maskedBy: mask, mask: table.row.map((row) => mask[row] ?? 0) });
  return table.mask;
}

/** A line along the top of each piece of the path, joined from lane to lane while the pieces are few. */
function traceCriticalPath(painter) {
  const { launch } = state;
  const { start, end, thread, pipe } = launch.path;
  const joined = painter.visible(launch.criticalPath, 3);
  let last = null;
  for (const segment of painter.visible(launch.criticalPath, 0.25) ?? []) {
    const lane = launch.lane(thread[segment], pipe[segment]);
    if (!lane) continue;
    const [left, right, y] = [painter.x(start[segment]), painter.x(end[segment]), band(lane).y - 1];
    if (joined && last !== null && last !== y) painter.line([left, last, left, y], "text", 1, 0.4);
    painter.box(left, y - 1, right - left, isOpen(lane.core) ? 2 : 1, "text");
    last = y;
  }
}

function drawArrows(painter, lane) {
  const { launch } = state;
  const roomy = painter.visible(lane.series.sync, 25);
  for (const wait of painter.visible(lane.series.sync, 6) ?? []) {
    const stalled =
      launch.rows.held[wait] > 0 && launch.stallsOf(wait).some((stall) => launch.stalls.source[stall] >= 0);
    if (launch.rows.kind[wait] !== Kind.WAIT || !(stalled || state.arrows === "all")) continue;
    const alpha = state.mask || !stalled ? 0.3 : roomy ? 0.9 : 0.55;
    for (const set of launch.releasers(wait)) drawArrow(painter, set, wait, 1, alpha);
  }
}

function drawArrow(painter, source, target, width, alpha) {
  const { launch } = state;
  const [from, to] = [band(launch.laneOf(source)), band(launch.laneOf(target))];
  const down = to.y > from.y;
  const [x0, x1] = [painter.exactX(launch.rows.done[source]), painter.exactX(launch.rows.end[target])];
  painter.arrow(x0, from.y + from.height / 2, x1, down ? to.y : to.y + to.height, "accent", width, alpha);
}

function drawDeadlocks(painter, lanes) {
  const { launch } = state;
  for (const stall of launch.stuck) {
    const row = launch.stalls.row[stall];
    if (!lanes.includes(launch.laneOf(row))) continue;
    const { y, height } = band(launch.laneOf(row));
    const left = Math.max(painter.x(launch.stalls.start[stall]), GUTTER);
    const width = painter.x(horizon()) - left;
    painter.box(left, y, width, height, "error-wash");
    painter.box(left, y + height + 1, width, STALL - 1, "error");
    painter.text(
      `✕ stuck at ${launch.form(row).flag || launch.form(row).name}`,
      left + 10,
      y + height / 2,
      "error",
      width - 34,
    );
  }
}

function outlineRow(painter, row, colour) {
  const { rows } = state.launch;
  const { y, height } = band(state.launch.laneOf(row));
  if (rows.state[row] === RowState.QUEUED) return { x: painter.x(horizon()) - 30, y: y + height / 2 + 6 };
  const start = rows.kind[row] === Kind.SET ? rows.done[row] : rows.start[row];
  const end = rows.state[row] === RowState.STUCK ? horizon() : rows.done[row];
  painter.outline(start, end, y - 1, height + (rows.kind[row] === Kind.WORK ? 2 : STALL + 2), colour);
  return { x: painter.x(start), y };
}

function drawSelection(painter) {
  const { launch, row } = state;
  if (row < 0) return;
  outlineRow(painter, row, "accent");
  for (const set of launch.releasers(row)) drawArrow(painter, set, row, 2, 1);
}

function drawMarks(painter) {
  const colour = state.finding?.severity === "note" ? "dim" : state.finding?.severity;
  const corners = marks().map((mark) => ({ ...mark, ...outlineRow(painter, mark.row, colour) }));
  corners.forEach(({ number, x, y }, i) => {
    const crowding = corners.slice(0, i).filter((other) => other.y === y && Math.abs(other.x - x) < 14).length;
    painter.badge(number, x + crowding * 15, y - 6, colour);
  });
}

function drawNames(painter, cores, lanes) {
  painter.box(0, 0, GUTTER, painter.height, "panel");
  for (const core of cores) {
    const top = scrolled(coreTops[core.number]);
    painter.box(0, top, GUTTER, coreTops[core.number + 1] - coreTops[core.number], "panel");
    painter.box(0, top, GUTTER, isOpen(core) ? HEADING : 1, isOpen(core) ? "band" : "rule");
    painter.text(`${isOpen(core) ? "▾" : "▸"} ${core.short}`, 7, top + HEADING / 2 + 1, "text", GUTTER - 10);
  }
  for (const lane of lanes) {
    const { y, height } = band(lane);
    const seat = lane.core.seats.length > 1 ? ` #${lane.seat}` : "";
    if (state.colouring === "pipe") painter.box(10, y + 2, 4, height - 4, pipeColour(lane.pipe));
    painter.text(state.launch.pipes[lane.pipe] + seat, 19, y + height / 2, "text", GUTTER - 22);
  }
  painter.box(GUTTER - 1, 0, 1, painter.height, "rule");
}

function drawPinned(painter) {
  const { launch } = state;
  const { pipe, row, reason } = launch.path;
  painter.box(0, 0, painter.width, PINNED, "panel");
  const colourOf = (i) => (state.colouring === "slot" && pipe[i] ? rowColour(row[i]) : pipeColour(pipe[i]));
  const labelOf = (i) => (row[i] >= 0 ? launch.pipes[pipe[i]] : launch.reasons[reason[i]]);
  const strip = (series, alpha) => painter.spans(series, RULER + 2, PINNED - RULER - 6, colourOf, { alpha, labelOf });
  strip(launch.criticalPath, state.mask ? FADED : 1);
  if (state.mask) strip(launch.criticalPath.only(maskOf(launch.path)), 1);
  for (const tick of painter.ticks()) {
    painter.box(Math.round(painter.x(tick)), 3, 1, RULER - 4, "rule");
    const [label, left] = [number(tick), painter.x(tick) + 4];
    if (left + 7 * label.length < painter.width) painter.text(label, left, RULER / 2, "dim");
  }
  painter.box(0, 0, GUTTER, PINNED, "panel");
  painter.text("cycle", 7, RULER / 2, "dim");
  painter.text("critical path", 7, (RULER + PINNED) / 2 - 1, "text");
  painter.box(0, PINNED - 1, painter.width, 1, "rule");
}

function findOnTimeline(x, y, time, slack) {
  const { launch } = state;
  const ofRow = (row) => ({ describe: () => describeRow(launch, row), click: () => selectRow(row) });
  if (y < PINNED) {
    const segment = x >= GUTTER && y > RULER ? launch.criticalPath.nearest(time, slack) : -1;
    if (segment < 0) return null;
    const { row, reason, start, end } = launch.path;
    const facts = [["cycles", cycleSpan(start[segment], end[segment])]];
    return row[segment] >= 0
      ? ofRow(row[segment])
      : { describe: () => ({ title: launch.reasons[reason[segment]], facts }) };
  }
  const depth = y - scrolled(0);
  const core = launch.cores[coreTops.findLastIndex((top) => top <= depth)];
  if (!core) return { click: clearSelection };
  const inside = depth - coreTops[core.number] - HEADING;
  if (!isOpen(core) || inside < 0) return { click: () => toggleCore(core) };
  if (x < GUTTER) return null;
  const { work, landing, sync, stalls, dispatch } = core.lanes[Math.floor(inside / laneHeight)].series;
  const stall = stalls.nearest(time, slack);
  const forever = time > launch.cycles && launch.stalls.cause[stalls.ids.at(-1)] === Cause.DEADLOCK;
  const stalled = launch.stalls.row[forever ? stalls.ids.at(-1) : stall] ?? -1;
  const upper = [work.nearest(time, slack), landing.nearest(time, 0), dispatch.nearest(time, 0)];
  const lower = [stalled, sync.nearest(time, slack)];
  const row = (inside % laneHeight > workHeight() + 3 ? [...lower, ...upper] : [...upper, ...lower]).find(
    (id) => id >= 0,
  );
  return row === undefined ? { click: clearSelection } : ofRow(row);
}

function toggleCore(core) {
  const unfolded = new Set(state.unfolded);
  if (!unfolded.delete(core)) unfolded.add(core);
  update({ unfolded, core: unfolded.has(core) ? core : state.core });
}

/** Scrolls as little as shows the lane, and as much of its core as fits. */
function scrollToLane(lane) {
  const scroller = byId("scroller");
  const shift = (top, bottom) => (scroller.scrollTop += clamp(0, bottom - scroller.clientHeight, top - PINNED));
  const { y } = band(lane);
  if (y >= PINNED && y + laneHeight <= scroller.clientHeight) return;
  shift(scrolled(coreTops[lane.core.number]), scrolled(coreTops[lane.core.number + 1]));
  shift(band(lane).y - 3, band(lane).y + laneHeight);
}

export function setUpTimeline() {
  const redraw = oncePerFrame(drawTimeline);
  const arrange = () => {
    if (state.launch) layOut();
    redraw();
  };
  watch(["launch", "unfolded"], arrange);
  watch(["from", "row", "mask", "finding", "colouring", "arrows", "critical", "theme", "sweep"], redraw);
  watch(["row"], () => state.row >= 0 && scrollToLane(state.launch.laneOf(state.row)));
  watch(["launch"], () => {
    byId("scroller").scrollTop = coreTops[state.launch?.cores.findIndex(isOpen)] ?? 0;
    if (state.core?.lanes.length) scrollToLane(state.core.lanes[0]);
  });
  new ResizeObserver(arrange).observe(byId("scroller"));
  byId("scroller").onscroll = redraw;
  attachPointer(byId("timeline"), findOnTimeline);
}
