// Drawing against the time axis, which the timeline and the memory map share.

import { clamp } from "./dom.js";
import { state } from "./state.js";

export const GUTTER = 104; // pixels left of the time axis
const BIN = 2; // pixels that are summed into one shade where spans are too many to draw
const SHADES = 8;
const PIPE_COLOURS = Array.from({ length: 7 }, (_, i) => `pipe-${i}`);
const SLOT_COLOURS = Array.from({ length: 6 }, (_, i) => `slot-${i}`);

export const pipeColour = (pipe) => PIPE_COLOURS[pipe && 1 + ((pipe - 1) % (PIPE_COLOURS.length - 1))];
export const slotColour = (slot) => (slot < 0 ? "plain" : SLOT_COLOURS[slot % SLOT_COLOURS.length]);

export function rowColour(row) {
  const { rows } = state.launch;
  return state.colouring === "slot" ? slotColour(rows.slot[row]) : pipeColour(rows.pipe[row]);
}

/** A function that runs `draw` once before the next frame, however often it is called. */
export function oncePerFrame(draw) {
  let pending = 0;
  return () => {
    pending ||= requestAnimationFrame(() => {
      pending = 0;
      draw();
    });
  };
}

/** One frame of one canvas. Colours are named as in style.css. */
export class Painter {
  constructor(canvas, width, height) {
    const ratio = devicePixelRatio;
    const pixels = [Math.round(width * ratio), Math.round(height * ratio)];
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    Object.assign(this, {
      width,
      height,
      context: canvas.getContext("2d"),
      style: getComputedStyle(canvas),
      colours: {},
    });
    this.scale = Math.max(width - GUTTER, 1) / (state.to - state.from);
    this.context.setTransform(ratio, 0, 0, ratio, 0, 0);
    this.context.font = `11px ${this.colour("sans")}`;
    this.context.textBaseline = "middle";
    this.box(0, 0, width, height, "panel");
  }

  colour(name) {
    return (this.colours[name] ??= name === "hatch" ? this.hatch() : this.style.getPropertyValue(`--${name}`));
  }

  hatch() {
    const tile = new OffscreenCanvas(4, 4).getContext("2d");
    tile.fillStyle = this.colour("stall");
    for (let i = 0; i < 4; i++) tile.fillRect(i, 3 - i, 1, 1);
    return this.context.createPattern(tile.canvas, "repeat");
  }

  /** Clamped to just outside the canvas, which draws huge shapes badly. */
  x(time) {
    return clamp(this.exactX(time), GUTTER - 20, this.width + 20);
  }

  exactX(time) {
    return GUTTER + (time - state.from) * this.scale;
  }

  box(x, y, width, height, colour, alpha = 1) {
    this.context.globalAlpha = alpha;
    this.context.fillStyle = this.colour(colour);
    this.context.fillRect(x, y, width, height);
    this.context.globalAlpha = 1;
  }

  outline(start, end, y, height, colour) {
    const [left, right] = [this.x(start) - 1, this.x(end) + 1];
    this.line([left, y, right, y, right, y + height, left, y + height, left, y - 1], colour, 2);
  }

  line(points, colour, width = 1, alpha = 1) {
    const { context } = this;
    Object.assign(context, { strokeStyle: this.colour(colour), lineWidth: width, globalAlpha: alpha });
    context.beginPath();
    for (let i = 0; i < points.length; i += 2) context.lineTo(points[i], points[i + 1]);
    context.stroke();
    context.globalAlpha = 1;
  }

  arrow(x0, y0, x1, y1, colour, width = 1, alpha = 1) {
    const angle = Math.atan2(y1 - y0, x1 - x0);
    const barb = (turn) => [x1 - 5 * Math.cos(angle + turn), y1 - 5 * Math.sin(angle + turn)];
    this.line([x0, y0, x1, y1, ...barb(0.5), x1, y1, ...barb(-0.5)], colour, width, alpha);
  }

  /** Cut short to fit `room`. */
  text(text, x, y, colour, room = Infinity, align = "left") {
    const { context } = this;
    text = text.slice(0, 200);
    const width = context.measureText(text).width;
    const kept = Math.floor((text.length * room) / width) - 2;
    if (width > room && kept < 3) return;
    Object.assign(context, { fillStyle: this.colour(colour), textAlign: align });
    context.fillText(width > room ? `${text.slice(0, kept)}…` : text, x, y + 0.5);
  }

  badge(label, x, y, colour) {
    this.context.fillStyle = this.colour(colour);
    this.context.beginPath();
    this.context.arc(x, y, 7, 0, 2 * Math.PI);
    this.context.fill();
    this.text(String(label), x, y, "panel", Infinity, "center");
  }

  /** The ids in view, or null if there are too many for each to have `pixels` to itself. */
  visible(series, pixels) {
    const [first, last] = series.within(state.from, state.to);
    return (last - first) * pixels > this.width - GUTTER ? null : series.ids.subarray(first, last);
  }

  /** Each span as a bar. Where they are too many, each bin is shaded by how much of it they cover. */
  spans(series, y, height, colourOf, { alpha = 1, labelOf } = {}) {
    const ids = this.visible(series, BIN);
    if (!ids) return this.shade(series, y, height, colourOf, alpha);
    for (const id of ids) {
      const left = Math.max(this.x(series.starts[id]), GUTTER - 1);
      const width = this.x(series.ends[id]) - left;
      this.box(left, y, width > 3 ? width - 0.8 : Math.max(width, 0.7), height, colourOf(id), alpha);
      if (labelOf && width > 22 && alpha === 1) this.text(labelOf(id), left + 3, y + height / 2, "ink", width - 5);
    }
  }

  /** Colours share a bin's height as they share its time. Picking one span for each bin would alias with a loop. */
  shade(series, y, height, colourOf, alpha) {
    const parts = series.split(colourOf, state.colouring);
    const cycles = BIN / this.scale;
    const covered = parts.map((part) => part.series.coveredUntil(state.from));
    let run = { x: GUTTER, level: 0, edges: [] };
    for (let x = GUTTER, time = state.from + cycles; x < this.width + BIN; x += BIN, time += cycles) {
      let total = 0;
      const sums = parts.map((part, i) => {
        const until = part.series.coveredUntil(time);
        total += until - covered[i];
        covered[i] = until;
        return total;
      });
      const level = x < this.width ? Math.min(Math.ceil((total / cycles) * SHADES - 1e-3), SHADES) : 0;
      const edges = level > 0 ? sums.map((sum) => Math.round((height * sum) / total)) : [];
      if (level === run.level && edges.every((edge, i) => edge === run.edges[i])) continue;
      const depth = alpha * (0.15 + (0.85 * run.level) / SHADES);
      run.edges.forEach((edge, i) => {
        const top = run.edges[i - 1] ?? 0;
        if (edge > top) this.box(run.x, y + top, x - run.x, edge - top, parts[i].colour, depth);
      });
      run = { x, level, edges };
    }
  }

  /** Round numbers of cycles, about 90 pixels apart. */
  ticks() {
    const rough = Math.max(90 / this.scale, 1);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8);
    const first = Math.ceil(state.from / step);
    return Array.from({ length: Math.floor(state.to / step) - first + 1 }, (_, i) => (first + i) * step);
  }
}
