// What is shown and selected. Views read it, and change it only through the functions here.

import { clamp } from "./dom.js";

const NARROWEST = 8; // cycles

export const state = {
  report: null,
  position: -1, // of the launch, in the report's order
  launch: null,
  from: 0,
  to: 1,
  row: -1,
  place: null, // a file and line
  mask: null, // the rows that a search or a line picks out
  finding: null,
  core: null, // whose memory is shown
  unfolded: new Set(),
  colouring: "pipe",
  arrows: "stalled",
  critical: true,
  theme: "light",
};

const watchers = [];

/** Calls `react` whenever one of these keys is set. */
export function watch(keys, react) {
  watchers.push({ keys, react });
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { keys, react } of watchers) if (keys.some((key) => key in changes)) react(changes);
}

/** A little past the end, and more after a deadlock, which may begin in the very last cycle. */
export function horizon(launch = state.launch) {
  return Math.max(launch.cycles * (launch.stuck.length ? 1.2 : 1.01), NARROWEST);
}

export function showRange(from, to) {
  const span = clamp(to - from, NARROWEST, horizon());
  const start = clamp((from + to - span) / 2, 0, horizon() - span);
  update({ from: start, to: start + span });
}

export function zoom(factor, about) {
  const { from, to, row, launch } = state;
  const selected = launch.rows.start[row];
  about ??= selected >= from && selected <= to ? selected : (from + to) / 2;
  factor = Math.max(factor, NARROWEST / (to - from));
  showRange(about + (from - about) * factor, about + (to - about) * factor);
}

export function pan(share) {
  const shift = (state.to - state.from) * share;
  showRange(state.from + shift, state.to + shift);
}

export function zoomToRows(chosen) {
  const { start, done } = state.launch.rows;
  const from = Math.min(...chosen.map((row) => start[row]));
  const to = Math.max(...chosen.map((row) => done[row]));
  const margin = Math.max((to - from) * 0.6, 30);
  showRange(from - margin, to + margin);
}

export function unfold(chosen) {
  update({ unfolded: new Set([...state.unfolded, ...chosen.map((row) => state.launch.laneOf(row).core)]) });
}

export function foldAll() {
  update({ unfolded: new Set(state.unfolded.size ? [] : state.launch.cores) });
}

/** Selects an instruction and its line, and brings it into view. */
export function selectRow(row) {
  const { launch, from, to } = state;
  const { file, line } = launch.form(row);
  const start = launch.rows.start[row];
  if (launch.rows.done[row] < from || start > to) showRange(start - (to - from) / 2, start + (to - from) / 2);
  unfold([row]);
  update({ row, place: { file, line }, core: launch.laneOf(row).core });
}

export function selectLine(place) {
  const mask = state.launch?.matching((form) => form.file === place.file && form.line === place.line);
  update({ row: -1, place, mask: mask?.includes(1) ? mask : null, finding: null });
}

export function clearSelection() {
  update({ row: -1, place: null, mask: null, finding: null });
}

/** The open finding's labels that point at an instruction of this launch, numbered from 1. */
export function marks() {
  const labels = state.finding?.labels ?? [];
  return labels.map((label, i) => ({ ...label, number: i + 1 })).filter((label) => label.row >= 0);
}
