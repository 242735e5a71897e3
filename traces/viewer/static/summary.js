// The words around the pictures: the heading, the verdict, the summary's sections, the legend and the inspector.

import { describeLine, describeRow } from "./describe.js";
import { byId, counted, factNodes, make, microseconds, number, revealCharts } from "./dom.js";
import { openLaunch } from "./launches.js";
import { slotColour } from "./paint.js";
import { sourceLines } from "./source.js";
import { selectLine, selectRow, state, watch, zoomToRows } from "./state.js";

const LISTED_SLOTS = 4;
const CARD_PLACES = ["overview", "summary", "pictures"];
const shownCards = {};

function showSummary() {
  const { launch, report, position } = state;
  const shared = report.sections.filter((s) => s.launch === null || report.order[s.launch] === report.order[position]);
  const sections = [...(launch?.sections ?? []), ...shared];
  for (const id of CARD_PLACES) {
    const html = sections.flatMap(({ place, html }) => (place === id ? [html] : [])).join("");
    // markup.py has escaped all the text in these.
    if (html !== shownCards[id]) byId(id).innerHTML = shownCards[id] = html;
  }
  const jump = ({ title }, i) =>
    make("button", { onclick: () => byId("pictures").children[i].scrollIntoView() }, `${title} ↓`);
  byId("jumps").replaceChildren(...sections.filter(({ place }) => place === "pictures").map(jump));
  if (!launch) return (byId("name").textContent = "Nothing was launched");

  const { name, target, timeUs, exact } = report.launches[report.order[position]];
  const size = launch.excerpt || `${counted(launch.length, "instruction")} · ${launch.extent}`;
  const rest = [microseconds(timeUs), size];
  if (launch.skippedCycles) rest.push(`a sample of the blocks is drawn, ${counted(launch.cycles, "cycle")} long`);
  else if (!exact) rest.push("with shortcuts");
  byId("name").textContent = name;
  byId("figures").replaceChildren(
    `on ${target} · `,
    make("b", {}, counted(launch.cycles + launch.skippedCycles, "cycle")),
    ` · ${rest.join(" · ")}`,
  );

  const { sentence, row } = launch.bound;
  const colon = sentence.indexOf(":") + 1;
  const show = () => {
    zoomToRows([row]);
    selectRow(row);
    revealCharts();
  };
  const link = row >= 0 ? make("button", { onclick: show }, "Show") : "";
  byId("verdict").replaceChildren(make("b", {}, sentence.slice(0, colon)), `${sentence.slice(colon)} `, link);
}

function showLegend() {
  const key = (text, properties) => make("span", {}, make("i", properties), text);
  const slots = state.colouring === "slot" ? Math.min(state.launch.slots, LISTED_SLOTS) : 0;
  byId("legend").replaceChildren(
    ...Array.from({ length: slots }, (_, slot) =>
      key(`slot ${slot}`, { style: `background: var(--${slotColour(slot)})` }),
    ),
    key("latency", { style: "background: var(--pipe-1); opacity: 0.3" }),
    key("stall", { className: "hatched" }),
    key("critical path", { className: "critical" }),
  );
}

function showInspector() {
  const { launch, row, place } = state;
  if (!place) {
    const hint = "Click an instruction or a line for its detail. The wheel zooms, dragging pans, and ? lists the keys.";
    return byId("inspector").replaceChildren(make("span", { className: "dim" }, hint));
  }
  const text = make("code", {}, sourceLines(place.file)[place.line - 1]?.trim());
  byId("inspector").replaceChildren(
    ...factNodes(row >= 0 ? describeRow(launch, row) : describeLine(launch, place)),
    text,
  );
}

export function setUpSummary() {
  watch(["position"], showSummary);
  watch(["colouring"], showLegend);
  watch(["row", "place"], showInspector);
  watch(
    ["from"],
    () => (byId("range").value = `${number(state.from)} to ${number(Math.min(state.to, state.launch.cycles))}`),
  );
  byId("overview").onclick = byId("summary").onclick = (event) => {
    const { launch, file, line } = event.target.closest("button")?.dataset ?? {};
    if (launch) openLaunch(Number(launch)).then(() => byId("screen").scrollIntoView());
    else if (line) selectLine({ file: Number(file), line: Number(line) });
  };
}
