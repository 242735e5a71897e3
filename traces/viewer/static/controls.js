// The toolbar, the search and the keyboard.

import { byId, clamp, number } from "./dom.js";
import {
  clearSelection,
  foldAll,
  horizon,
  pan,
  selectRow,
  showRange,
  state,
  update,
  watch,
  zoom,
  zoomToRows,
} from "./state.js";

const ZOOM_STEP = 1.6;
const PAN_STEP = 0.2;

function search(text) {
  const wanted = text.trim().toLowerCase();
  const has = (name) => name.toLowerCase().includes(wanted);
  const formHas = ({ name, flag, note }) => has(name) || has(flag) || has(note);
  const bufferHas = ({ name }) => name.toLowerCase() === wanted;
  update({ mask: wanted ? state.launch.matching(formHas, bufferHas) : null, query: text });
}

function showMatches(changes) {
  if (!("query" in changes)) byId("search").value = "";
  const count = state.mask?.reduce((sum, picked) => sum + picked, 0);
  byId("matches").textContent = state.mask ? `${number(count)} ${count === 1 ? "match" : "matches"}` : "";
}

/** To the next picked row in time, or the one before, going round at the ends. */
function stepThroughMatches(direction) {
  const { launch, mask, row: current } = state;
  const { start } = launch.rows;
  const precedes = (a, b) => direction * (start[a] - start[b] || a - b) < 0;
  let [next, first] = [-1, -1];
  for (let row = 0; mask && row < mask.length; row++) {
    if (!mask[row]) continue;
    if (first < 0 || precedes(row, first)) first = row;
    if (current >= 0 && precedes(current, row) && (next < 0 || precedes(row, next))) next = row;
  }
  if (first >= 0) selectRow(next >= 0 ? next : first);
}

function stepAlongLane(direction) {
  if (state.row < 0) return pan(direction * PAN_STEP);
  const { rowIds } = state.launch.laneOf(state.row);
  selectRow(rowIds[rowIds.indexOf(state.row) + direction] ?? state.row);
}

function stepAcrossLanes(direction) {
  const { launch, row, from, to } = state;
  const lanes = launch.cores.flatMap((core) => core.lanes).filter(({ rowIds }) => rowIds.length);
  const lane =
    row < 0 ? lanes.find(({ core }) => core === state.core) : lanes[lanes.indexOf(launch.laneOf(row)) + direction];
  if (!lane) return;
  const time = row < 0 ? (from + to) / 2 : clamp(launch.rows.start[row], from, to);
  const { work, sync } = lane.series;
  selectRow(work.length || sync.length ? (work.length ? work : sync).nearest(time, Infinity) : lane.rowIds[0]);
}

function stepAlongPath(direction) {
  const { launch, row } = state;
  const parts = row < 0 ? [] : launch.criticalParts(row);
  let segment =
    parts.at(direction > 0 ? -1 : 0) ?? Math.max(launch.criticalPath.before(launch.rows.start[row] ?? state.from), 0);
  while (launch.path.row[segment] === row || launch.path.row[segment] < 0) segment += direction;
  if (segment in launch.path.row) selectRow(launch.path.row[segment]);
}

function goToBlocker() {
  const { launch, row } = state;
  if (row < 0) return;
  const { rowIds } = launch.laneOf(row);
  const sources = launch.stallsOf(row).map((stall) => launch.stalls.source[stall]);
  const blocker = [...sources, ...launch.releasers(row), rowIds[rowIds.indexOf(row) - 1]].find((other) => other >= 0);
  if (blocker !== undefined) selectRow(blocker);
}

const zoomIn = () => zoom(1 / ZOOM_STEP);
const zoomOut = () => zoom(ZOOM_STEP);
const showAll = () => showRange(0, horizon());

const KEYS = {
  w: zoomIn,
  "+": zoomIn,
  "=": zoomIn,
  s: zoomOut,
  "-": zoomOut,
  0: showAll,
  a: () => pan(-PAN_STEP),
  d: () => pan(PAN_STEP),
  f: () => (state.row >= 0 ? zoomToRows([state.row]) : showAll()),
  arrowleft: () => stepAlongLane(-1),
  arrowright: () => stepAlongLane(1),
  arrowup: () => stepAcrossLanes(-1),
  arrowdown: () => stepAcrossLanes(1),
  "[": () => stepAlongPath(-1),
  "]": () => stepAlongPath(1),
  n: (event) => stepThroughMatches(event.shiftKey ? -1 : 1),
  b: goToBlocker,
  c: foldAll,
  "/": () => byId("search").select(),
  "?": () => byId("help").togglePopover(),
  escape: () => (byId("help").matches(":popover-open") ? byId("help").hidePopover() : clearSelection()),
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  if (event.target === byId("search")) {
    if (event.key === "Enter") stepThroughMatches(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") {
      event.preventDefault();
      byId("timeline").focus();
    }
    return;
  }
  const action = KEYS[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action(event);
}

export function setUpControls() {
  document.onkeydown = onKey;
  byId("search").oninput = (event) => search(event.target.value);
  byId("zoom-in").onclick = zoomIn;
  byId("zoom-out").onclick = zoomOut;
  byId("fit").onclick = showAll;
  byId("fold-all").onclick = foldAll;
  byId("critical").onchange = (event) => update({ critical: event.target.checked });
  for (const key of ["colouring", "arrows"]) {
    byId(key).onchange = (event) => update({ [key]: event.target.value });
    watch([key], () => (byId(key).value = state[key]));
  }
  watch(["mask"], showMatches);
  watch(["unfolded"], () => (byId("fold-all").textContent = state.unfolded.size ? "Fold" : "Unfold"));
  watch(["launch"], () => (byId("colouring").options[1].disabled = !state.launch.slots));
}

export function setUpLayout() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  watch(["theme"], () => (document.documentElement.dataset.theme = state.theme));
  dark.onchange = () => update({ theme: dark.matches ? "dark" : "light" });
  dark.onchange();
  byId("theme").onclick = () => update({ theme: state.theme === "dark" ? "light" : "dark" });
  for (const [button, part] of [
    ["fold-summary", "summary"],
    ["fold-memory", "memory-box"],
  ]) {
    byId(button).onclick = () => byId(button).setAttribute("aria-pressed", !byId(part).toggleAttribute("hidden"));
  }
  const splitter = byId("splitter");
  splitter.onpointerdown = (event) => splitter.setPointerCapture(event.pointerId);
  splitter.onpointermove = (event) => {
    if (!splitter.hasPointerCapture(event.pointerId)) return;
    splitter.parentElement.style.setProperty("--side", `${clamp(100 - (100 * event.clientX) / innerWidth, 15, 75)}%`);
  };
}
