// The list of findings. Opening one zooms to its instructions and marks them.

import { byId, counted, make, prose, revealCharts } from "./dom.js";
import { openLaunch } from "./launches.js";
import { selectLine, selectRow, state, unfold, update, watch, zoomToRows } from "./state.js";

export async function openFinding(finding) {
  if (finding.launch !== null) await openLaunch(finding.launch);
  if (finding.launch !== null && finding.launch !== state.position) return; // another was chosen meanwhile
  const rows = finding.labels.map(({ row }) => row).filter((row) => row >= 0);
  if (rows.length) {
    unfold(rows);
    zoomToRows(finding.severity === "note" ? rows : rows.slice(0, 2));
    rows.slice(0, 2).reverse().forEach(selectRow);
  } else if (finding.labels.length) selectLine(finding.labels[0]);
  update({ finding, mask: null });
}

function findingElement(finding) {
  const { severity, kind, message, labels, notes, fix, count } = finding;
  const visit = (label) => (label.row >= 0 ? selectRow(label.row) : update({ row: -1, place: label }));
  const link = (label) => make("button", { onclick: () => visit(label) }, `line ${label.line}`);
  const items = [
    ...labels.map((label, i) => [make("span", { className: "badge" }, i + 1), link(label), " ", prose(label.text)]),
    ...notes.map((note) => [prose(note)]),
    ...(fix ? [[make("b", {}, "Fix: "), prose(fix)]] : []),
  ];
  const times = count > 1 && make("span", { className: "dim" }, ` (${counted(count, "time")})`);
  return make(
    "div",
    { className: `finding ${severity}` },
    make(
      "button",
      { onclick: () => openFinding(finding) },
      make("b", {}, `${severity} · ${kind} `),
      prose(message),
      times,
    ),
    make("ul", {}, ...items.map((nodes) => make("li", {}, ...nodes))),
  );
}

export function setUpFindings() {
  const { findings, partial } = state.report;
  const elements = findings.map(findingElement);
  const panel = byId("findings");
  for (const element of elements) panel.append(element);
  panel.hidden = !findings.length;
  watch(["finding"], () => {
    elements.forEach((element, i) => element.classList.toggle("open", findings[i] === state.finding));
    const open = elements[findings.indexOf(state.finding)];
    if (open) panel.scrollTop += open.getBoundingClientRect().top - panel.getBoundingClientRect().top - 1;
  });

  const groups = ["error", "warning", "note"].map((severity) => findings.filter((f) => f.severity === severity));
  const parts = groups.filter((group) => group.length).map((group) => counted(group.length, group[0].severity));
  const [worst] = groups.flat();
  if (!groups[0].length) parts.unshift(partial ? "no errors in what was checked" : "no errors");
  Object.assign(byId("tally"), { textContent: parts.join(", "), className: worst?.severity ?? "note", hidden: false });
  const showWorst = () => worst && openFinding(worst).then(revealCharts);
  byId("tally").onclick = showWorst;
  if (!groups[0].length) return;
  const show = make("button", { onclick: showWorst }, "Show");
  byId("fault").append(make("b", {}, "Error: "), prose(worst.message), ". ", show);
  byId("fault").hidden = false;
}
