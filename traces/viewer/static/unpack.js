// Reads the blobs that packing.py writes.

const ARRAY_TYPES = { i1: Int8Array, i2: Int16Array, i4: Int32Array, f8: Float64Array };

/** The facts of the blob with this id, and its tables of typed columns beside them. */
export async function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();
  const headerBytes = new DataView(buffer).getUint32(0, true);
  const { facts, columns } = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, headerBytes)));
  let offset = 8 + headerBytes;
  for (const [table, name, length, stored, type] of columns) {
    const steps = new ARRAY_TYPES[stored](buffer, offset, length);
    (facts[table] ??= {})[name] = runningSum(stored === type ? steps : new ARRAY_TYPES[type](steps));
    offset += Math.ceil(steps.byteLength / 8) * 8;
  }
  return facts;
}

// In place. A step too wide for the column's type wraps round, and so does the sum, which comes out right.
function runningSum(steps) {
  for (let i = 1; i < steps.length; i++) steps[i] += steps[i - 1];
  return steps;
}
