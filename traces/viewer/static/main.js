// Opens the report: at its first error if it has one, and otherwise at its longest launch.

import { setUpControls, setUpLayout } from "./controls.js";
import { byId } from "./dom.js";
import { openFinding, setUpFindings } from "./findings.js";
import { openLaunch, setUpLaunches } from "./launches.js";
import { setUpMemory } from "./memory.js";
import { setUpSource } from "./source.js";
import { state, update } from "./state.js";
import { setUpSummary } from "./summary.js";
import { setUpTimeline } from "./timeline.js";
import { unpack } from "./unpack.js";

async function openReport() {
  setUpLayout();
  state.report = await unpack("index");
  const { launches, order, findings } = state.report;
  for (const setUp of [setUpSummary, setUpTimeline, setUpMemory, setUpSource, setUpFindings, setUpLaunches]) setUp();
  const error = findings.find(({ severity }) => severity === "error");
  if (order.length) {
    setUpControls();
    const longest = launches.reduce((best, launch, i) => (launch.timeUs > launches[best].timeUs ? i : best), 0);
    await openLaunch(error?.launch ?? order.indexOf(longest));
  } else update({ position: -1, launch: null });
  if (error) await openFinding(error).then(() => byId("screen").scrollIntoView());
  document.body.dataset.ready = "";
}

openReport().catch((error) => {
  byId("name").textContent = "This report cannot be shown";
  byId("verdict").textContent = `The file is damaged, or the browser is too old: ${error}`;
  throw error;
});
