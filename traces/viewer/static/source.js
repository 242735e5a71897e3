// The source, with each line's cycles. Only the lines in view are in the page.

import { describeLine } from "./describe.js";
import { byId, make, percent, short, showTooltip } from "./dom.js";
import { selectLine, state, watch } from "./state.js";
import { isMlir, lineNodes } from "./syntax.js";

const LINE_HEIGHT = 18; // as in style.css
const listing = { file: -1, shown: [], costs: new Map(), flagged: new Map(), mlir: false };

export function sourceLines(file) {
  const source = state.report.files[file];
  return source ? (source.lines ??= source.text.split("\n")) : [];
}

function listFile(file) {
  const { launch, report, position, place } = state;
  const own = (items) => items.filter((item) => item.file === file && item.line > 0);
  const findings = report.findings.filter(
    ({ launch }) => launch === null || report.order[launch] === report.order[position],
  );
  const labels = findings.flatMap(({ labels, severity }) => own(labels).map(({ line }) => [line, severity]));
  const mlir = file in report.files && isMlir(report.files[file]);
  if (file !== listing.file) byId("all-lines").checked = !mlir;
  Object.assign(listing, { file, mlir, flagged: new Map(labels.reverse()) });
  listing.costs = new Map(own(launch?.lines ?? []).map((cost) => [cost.line, cost]));
  const others = own([...(launch?.loops ?? []), ...(place ? [place] : [])]).map(({ line }) => line);
  const every = byId("all-lines").checked ? sourceLines(file).map((_, i) => i + 1) : [];
  listing.shown = [...new Set([...every, ...listing.costs.keys(), ...listing.flagged.keys(), ...others])].sort(
    (a, b) => a - b,
  );
  byId("file").value = file;
  byId("verbatim").parentElement.hidden = !mlir;
  drawSource();
}

function drawSource() {
  const code = byId("code");
  const first = Math.min(Math.floor(code.scrollTop / LINE_HEIGHT), Math.max(listing.shown.length - 1, 0));
  const lines = listing.shown.slice(first, first + Math.ceil(code.clientHeight / LINE_HEIGHT) + 2);
  Object.assign(byId("lines").style, {
    height: `${listing.shown.length * LINE_HEIGHT}px`,
    paddingTop: `${first * LINE_HEIGHT}px`,
  });
  byId("lines").replaceChildren(...lines.map(lineElement));
}

function lineElement(line) {
  const { launch, place, finding } = state;
  const { file, costs, flagged, mlir } = listing;
  const cost = costs.get(line);
  const figure = (cycles) => make("span", {}, cycles ? short(cycles) : "");
  const share = cost?.critical ? cost.critical / launch.cycles : 0;
  const critical = make("span", {}, share >= 0.005 ? percent(share) : "");
  critical.style.background = `linear-gradient(to left, var(--heat) ${Math.min(share * 300, 100)}%, transparent 0)`;
  const badges = (finding?.labels ?? []).map(
    (label, i) =>
      label.file === file && label.line === line && make("span", { className: `badge ${finding.severity}` }, i + 1),
  );
  const text = lineNodes(sourceLines(file)[line - 1] ?? "", mlir, byId("verbatim").checked);
  const classes = [
    !cost && mlir && "idle",
    place?.file === file && place.line === line && "chosen",
    flagged.has(line) && `marked ${flagged.get(line)}`,
  ];
  const element = make(
    "div",
    { className: ["line", ...classes.filter(Boolean)].join(" ") },
    make("span", {}, line),
    figure(cost?.work),
    figure(Object.values(cost?.stalls ?? {}).reduce((sum, cycles) => sum + cycles, 0)),
    critical,
    make("code", {}, ...badges, ...text),
  );
  element.dataset.line = line;
  return element;
}

function scrollToLine(line) {
  const code = byId("code");
  const top = listing.shown.indexOf(line) * LINE_HEIGHT;
  const above = Math.floor(code.clientHeight / 2 / LINE_HEIGHT) * LINE_HEIGHT;
  if (top < code.scrollTop || top + LINE_HEIGHT > code.scrollTop + code.clientHeight) code.scrollTop = top - above;
  drawSource();
}

function showHottestLine() {
  const { launch, report } = state;
  const used = [...(launch?.files ?? []), ...(launch?.lines ?? []).map(({ file }) => file)];
  const named = report.findings.flatMap(({ labels }) => labels.map(({ file }) => file));
  const files = [...new Set([...used, ...named])];
  const option = (file) =>
    make("option", { value: file, title: report.files[file].name }, report.files[file].name.split(/[\\/]/).at(-1));
  byId("file").replaceChildren(...files.map(option));
  const hottest = launch?.lines.reduce((best, cost) => (best?.critical >= cost.critical ? best : cost), null);
  listFile(hottest?.file ?? files[0] ?? -1);
  if (hottest) scrollToLine(hottest.line);
}

export function setUpSource() {
  const placeUnder = (event) => {
    const line = event.target.closest("[data-line]")?.dataset.line;
    return line && { file: listing.file, line: Number(line) };
  };
  watch(["launch"], showHottestLine);
  watch(["place", "finding"], () => {
    listFile(state.place?.file ?? listing.file);
    if (state.place) scrollToLine(state.place.line);
  });
  byId("file").onchange = (event) => listFile(Number(event.target.value));
  byId("all-lines").onchange = () => {
    const line = state.place?.line ?? listing.shown[Math.floor(byId("code").scrollTop / LINE_HEIGHT)];
    listFile(listing.file);
    scrollToLine(line);
  };
  byId("verbatim").onchange = byId("code").onscroll = drawSource;
  byId("lines").onclick = (event) => placeUnder(event) && getSelection().isCollapsed && selectLine(placeUnder(event));
  byId("lines").onpointermove = (event) => {
    const place = !event.target.closest("code") && placeUnder(event);
    showTooltip(event, place && describeLine(state.launch, place));
  };
  byId("lines").onpointerleave = (event) => showTooltip(event, null);
  new ResizeObserver(drawSource).observe(byId("code"));
}
