// Words for an instruction, a stall or a line: a title and a list of facts, for the tooltip and the inspector.

import { bytes, counted, number, percent } from "./dom.js";
import { Kind, Mode, RowState } from "./enums.js";

const ACCESS_VERBS = { [Mode.READ]: "reads", [Mode.WRITE]: "writes", [Mode.ATOMIC]: "updates", [Mode.SCRATCH]: "scratch" };
const LISTED_ACCESSES = 6;

export const cycleSpan = (start, end) => `${number(start)} to ${number(end)} (${counted(end - start, "cycle")})`;

export function mention(launch, row, seenFrom = row) {
  const { name, line } = launch.form(row);
  const { core, pipe } = launch.laneOf(row);
  const elsewhere = core === launch.laneOf(seenFrom).core ? "" : ` of ${core.name}`;
  return `${name} on ${launch.pipes[pipe]}${elsewhere}, line ${line}`;
}

export function describeRow(launch, row) {
  const { rows, stalls, path } = launch;
  const form = launch.form(row);
  const queued = rows.state[row] === RowState.QUEUED;
  const facts = [["where", `block ${launch.threads.block[rows.thread[row]]} on ${launch.laneOf(row).core.name}`]];
  const add = (name, value) => value && facts.push([name, value]);
  add("on", form.flag);
  if (queued) add("never ran", "it is queued behind a deadlock");
  else if (rows.kind[row] === Kind.SET) add("fires", `in cycle ${number(rows.done[row])}`);
  else add("cycles", cycleSpan(rows.start[row], rows.end[row]));
  if (rows.kind[row] === Kind.WORK && rows.latency[row]) add("lands", `${counted(rows.latency[row], "cycle")} later`);
  if (rows.scalar[row] > 1) add("dispatch", counted(rows.scalar[row], "cycle"));
  for (const stall of launch.stallsOf(row)) {
    const source = stalls.source[stall];
    const length = counted(stalls.end[stall] - stalls.start[stall], "cycle");
    const until = source < 0 ? "" : `, until ${mention(launch, source, row)}`;
    add(
      `stall (${launch.causes[stalls.cause[stall]]})`,
      rows.state[row] === RowState.STUCK ? "never released" : length + until,
    );
  }
  const critical = launch
    .criticalParts(row)
    .map((i) => `${number(path.end[i] - path.start[i])} ${launch.reasons[path.reason[i]]}`);
  add("critical path", critical.join(", "));
  add("slowed by", form.note);
  add("iteration", loopNest(launch, row));
  if (rows.slot[row] >= 0) add("slot", String(rows.slot[row]));
  const accesses = launch.accessesOf(row);
  for (const access of accesses.slice(0, LISTED_ACCESSES)) add(...describeAccess(launch, access));
  if (accesses.length > LISTED_ACCESSES) add("and", `${accesses.length - LISTED_ACCESSES} more accesses`);
  add("from", form.origin);
  return { title: mention(launch, row) + (form.hidden ? " (implicit)" : ""), facts };
}

function describeAccess({ accesses, allocations, patterns }, access) {
  const { name, space } = allocations[accesses.allocation[access]];
  const size = bytes(patterns[accesses.pattern[access]].bytes);
  return [ACCESS_VERBS[accesses.mode[access]], `${name}, ${size} at ${space} ${accesses.address[access]}`];
}

function loopNest({ rows, iterations, loops }, row) {
  const nest = [];
  for (let i = rows.iteration[row]; i >= 0; i = iterations.parent[i]) {
    nest.unshift(`${iterations.number[i]} of line ${loops[iterations.loop[i]].line}`);
  }
  return nest.join(", ");
}

export function describeLine(launch, { file, line }) {
  const cost = launch?.lines.find((cost) => cost.file === file && cost.line === line);
  if (!cost) return { title: `Line ${line}`, facts: [["issued", "no instruction"]] };
  const facts = [
    ["issued", counted(cost.executed, "instruction")],
    ["work", counted(cost.work, "cycle")],
    ["dispatch", counted(cost.scalar, "cycle")],
    ...Object.entries(cost.stalls).map(([cause, cycles]) => [`stall (${cause})`, counted(cycles, "cycle")]),
    ["critical path", `${counted(cost.critical, "cycle")}, ${percent(cost.critical / (launch.cycles || 1))}`],
  ];
  return { title: `Line ${line}`, facts };
}
