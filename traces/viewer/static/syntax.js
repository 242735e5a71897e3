// Makes a line of source easy to scan. MLIR's lines are mostly types and attributes, so those recede.

import { make } from "./dom.js";

const LONGEST_SHOWN = 2000;
const MLIR_OP = /^(\s*(?:%[^=(]*= )?"?)((?:\w+\.)+)(\w+)/;

export const isMlir = ({ name, text }) => name.endsWith(".mlir") || /^\s*"?func\.func\b/m.test(text);

/** The nodes that show a line. Unless `verbatim`, MLIR's types, dictionaries and dialect names are left out. */
export function lineNodes(text, mlir, verbatim) {
  if (text.length > LONGEST_SHOWN) text = `${text.slice(0, LONGEST_SHOWN)}…`;
  const faint = (part) => make("span", { className: "faint" }, part);
  if (/^\s*(#\s|\/\/)/.test(text)) return [faint(text)];
  if (!mlir) return [text];
  const [head = "", results = "", dialect = "", op = ""] = MLIR_OP.exec(text) ?? [];
  const indented = verbatim ? results : results.replace(/^ +/, (spaces) => " ".repeat(spaces.length / 2));
  const nodes = [indented, verbatim && faint(dialect), make("span", { className: "op" }, op)];
  for (const [kind, part] of splitOperands(text.slice(head.length))) {
    if (kind === "plain") nodes.push(verbatim ? part : part.replace(/<(\w+)>/g, "$1"));
    else if (verbatim || kind === "keyword") nodes.push(faint(part));
  }
  return nodes;
}

/** The text in pieces, each "plain", "type" (with dictionaries and locations) or "keyword" (`name = value`). */
function* splitOperands(text) {
  const opener = / +: | -> | loc\(| \{(?=.)| [a-z_]+ = (?!%)/g;
  let done = 0;
  for (let match; (match = opener.exec(text)); opener.lastIndex = done) {
    yield ["plain", text.slice(done, match.index)];
    done = Math.max(endOfGroup(text, match.index), match.index + 1);
    yield [match[0].includes("=") ? "keyword" : "type", text.slice(match.index, done)];
  }
  yield ["plain", text.slice(done)];
}

/** Up to the bracket that closes the list that `start` is in, the next value, or the brace that opens a region. */
function endOfGroup(text, start) {
  for (let i = start, depth = 0; i < text.length; i++) {
    if (!depth && i > start && /^( \{$|, %| (ins|outs)\()/.test(text.slice(i, i + 6))) return i;
    if ("<([{".includes(text[i])) depth++;
    else if (">)]}".includes(text[i]) && text[i - 1] !== "-" && --depth < 0) return i;
  }
  return text.length;
}
