// Zooming, panning, hovering and clicking on a canvas with a time axis.

import { byId, showTooltip } from "./dom.js";
import { GUTTER } from "./paint.js";
import { pan, showRange, state, update, zoom, zoomToRows } from "./state.js";

const SLACK = 3; // pixels by which a pointer may miss, or move during a click

/** `find(x, y, time, slack)` gives what is there: its `describe` and `click` functions, both optional. */
export function attachPointer(canvas, find) {
  const scroller = byId("scroller");
  const cyclesPerPixel = () => (state.to - state.from) / (canvas.clientWidth - GUTTER);
  const timeAt = (event) => state.from + (event.offsetX - GUTTER) * cyclesPerPixel();
  const under = (event) => state.launch && find(event.offsetX, event.offsetY, timeAt(event), SLACK * cyclesPerPixel());
  let drag = null;

  canvas.addEventListener(
    "wheel",
    (event) => {
      if (event.offsetX < GUTTER || !state.launch) return; // over the names, the wheel scrolls
      event.preventDefault();
      showTooltip(event, null);
      const unit = event.deltaMode ? 30 : 1;
      const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (sideways) pan(((event.deltaX || event.deltaY) * unit) / canvas.clientWidth);
      else zoom(Math.exp(event.deltaY * unit * 0.0025), timeAt(event));
    },
    { passive: false },
  );

  canvas.onpointerdown = (event) => {
    if (event.button || !state.launch) return;
    canvas.setPointerCapture(event.pointerId);
    drag = { x: event.clientX, y: event.clientY, time: timeAt(event), top: scroller.scrollTop, sweeps: event.shiftKey };
  };
  canvas.onpointermove = (event) => {
    const found = drag ? null : under(event);
    showTooltip(event, found?.describe?.());
    canvas.style.cursor = drag ? "grabbing" : found?.click ? "pointer" : "grab";
    if (!drag || !(drag.moved ||= Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > SLACK)) return;
    if (drag.sweeps) return update({ sweep: [drag.time, timeAt(event)].sort((a, b) => a - b) });
    pan((drag.time - timeAt(event)) / (state.to - state.from));
    if (scroller.contains(canvas)) scroller.scrollTop = drag.top + drag.y - event.clientY;
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (drag && !drag.moved && event.type === "pointerup") under(event)?.click?.();
    if (state.sweep) showRange(...state.sweep);
    drag = null;
    update({ sweep: null });
  };
  canvas.onpointerleave = (event) => showTooltip(event, null);
  canvas.ondblclick = (event) => event.offsetX >= GUTTER && state.row >= 0 && zoomToRows([state.row]);
}
