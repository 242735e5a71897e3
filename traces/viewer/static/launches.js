// Choosing a launch: a list of the distinct ones, and a strip of all of them in order.

import { byId, make, microseconds, number, showTooltip } from "./dom.js";
import { Kind } from "./enums.js";
import { Launch } from "./launch.js";
import { Painter, oncePerFrame, slotColour } from "./paint.js";
import { lowerBound } from "./series.js";
import { horizon, state, update, watch } from "./state.js";
import { unpack } from "./unpack.js";

const OPEN_LANES = 10; // a launch with no more opens with every core unfolded
let wantedPosition = -1;

export async function openLaunch(position) {
  const { order } = state.report;
  wantedPosition = position;
  if (order[position] === order[state.position]) return update({ position });
  const launch = new Launch(await unpack(`launch-${order[position]}`));
  if (wantedPosition !== position) return;
  const core = launch.bound.row >= 0 ? launch.laneOf(launch.bound.row).core : (launch.cores[0] ?? null);
  const few = launch.cores.flatMap(({ lanes }) => lanes).length <= OPEN_LANES;
  const unfolded = new Set(few ? launch.cores : [core, ...criticalCores(launch)]);
  const selection = { row: -1, place: null, mask: null, finding: null };
  update({
    position,
    launch,
    core,
    unfolded,
    ...selection,
    from: 0,
    to: horizon(launch),
    colouring: bestColouring(launch),
  });
}

/** The cores on which the critical path spends much of its time. */
function criticalCores({ cores, path, threads, cycles }) {
  const spent = new Float64Array(cores.length);
  path.thread.forEach((thread, i) => (spent[threads.core[thread]] += path.end[i] - path.start[i]));
  return cores.filter(({ number }) => spent[number] >= 0.2 * cycles);
}

/** By slot, if most of the work has one. */
function bestColouring({ rows, length }) {
  let balance = 0;
  for (let row = 0; row < length; row++) {
    if (rows.kind[row] === Kind.WORK) balance += rows.slot[row] >= 0 ? rows.held[row] : -2 * rows.held[row];
  }
  return balance > 0 ? "slot" : "pipe";
}

export function setUpLaunches() {
  const { order, launches, findings } = state.report;
  if (order.length < 2) return;
  const [strip, select] = [byId("strip"), byId("launch")];
  const names = new Map([...new Set(launches.map(({ name }) => name))].map((name, i) => [name, i]));
  const faulty = new Set(findings.filter(({ severity }) => severity === "error").map(({ launch }) => order[launch]));
  const edges = [0];
  for (const launch of order) edges.push(edges.at(-1) + (launches[launch].timeUs || 1e-6));
  const positionAt = (event) => Math.max(lowerBound(edges, (event.offsetX / strip.clientWidth) * edges.at(-1)) - 1, 0);

  const redraw = oncePerFrame(() => {
    const painter = new Painter(strip, strip.parentElement.clientWidth, strip.parentElement.clientHeight);
    const x = (position) => (edges[position] / edges.at(-1)) * painter.width;
    let reached = -1;
    order.forEach((launch, position) => {
      if (x(position + 1) < reached + 0.5 && !faulty.has(launch)) return; // a model may have a million
      reached = x(position + 1);
      const [left, width, { name }] = [x(position), x(position + 1) - x(position), launches[launch]];
      painter.box(left, 0, width > 3 ? width - 1 : Math.max(width, 0.5), painter.height - 5, slotColour(names.get(name)));
      if (width > 24) painter.text(`${faulty.has(launch) ? "✕ " : ""}${name}`, left + 4, 10, "ink", width - 8);
      if (faulty.has(launch)) painter.box(left, 0, Math.max(width - 1, 2), 3, "error");
    });
    painter.box(
      x(state.position),
      painter.height - 4,
      Math.max(x(state.position + 1) - x(state.position), 3),
      4,
      "text",
    );
  });

  byId("launches").hidden = false;
  launches.forEach(({ name, timeUs }, launch) => {
    select.append(make("option", { value: launch }, `${order.indexOf(launch) + 1}. ${name} (${microseconds(timeUs)})`));
  });
  select.onchange = () => openLaunch(order.indexOf(Number(select.value)));
  strip.onclick = (event) => openLaunch(positionAt(event));
  strip.onpointermove = (event) => {
    const position = Math.min(positionAt(event), order.length - 1);
    const { name, timeUs } = launches[order[position]];
    const facts = [
      ["launch", `${number(position + 1)} of ${number(order.length)}`],
      ["starts", microseconds(edges[position])],
      ["takes", microseconds(timeUs)],
    ];
    showTooltip(event, { title: name, facts });
  };
  strip.onpointerleave = (event) => showTooltip(event, null);
  watch(["position"], () => (select.value = order[state.position]));
  watch(["position", "theme"], redraw);
  new ResizeObserver(redraw).observe(strip.parentElement);
}
