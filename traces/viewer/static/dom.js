// Small helpers for the page. Text only ever enters it as text nodes.

export const byId = (id) => document.getElementById(id);
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
export const number = (value) => Math.round(value).toLocaleString("en-US");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`);
export const microseconds = (time) => `${time.toLocaleString("en-US", { maximumFractionDigits: 2 })} µs`;

/** Many sections in the summary can push the timeline off the screen. */
export const revealCharts = () => byId("charts").scrollIntoView({ block: "nearest" });

export function short(value) {
  if (value < 1e5) return String(value);
  const [size, unit] = value < 1e6 ? [1e3, "k"] : value < 1e9 ? [1e6, "M"] : [1e9, "G"];
  return `${Number((value / size).toPrecision(3))}${unit}`;
}

export function bytes(count) {
  const [size, unit] = count < 1024 ? [1, "B"] : count < 1 << 20 ? [1024, "KiB"] : [1 << 20, "MiB"];
  return `${Number((count / size).toFixed(1))} ${unit}`;
}

export function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

/** A message, with what it has between backticks set as code. */
export function prose(text) {
  return make("span", {}, ...text.split(/`([^`]*)`/).map((part, i) => (i % 2 ? make("code", {}, part) : part)));
}

export function factNodes({ title, facts }) {
  const pairs = facts.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value), " "]);
  return [make("b", {}, title), make("dl", {}, ...pairs)];
}

export function showTooltip(event, description) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !description;
  if (!description) return;
  tooltip.replaceChildren(...factNodes(description));
  tooltip.style.left = "0";
  const beside = (at, size, room) => Math.max(0, at + size + 20 > room ? at - size - 14 : at + 14);
  const left = beside(event.clientX, tooltip.offsetWidth, innerWidth);
  tooltip.style.top = `${beside(event.clientY, tooltip.offsetHeight, innerHeight)}px`;
  tooltip.style.left = `${left}px`;
}
