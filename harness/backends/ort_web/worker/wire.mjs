// The frames of ../wire.py. An array is `{ dtype, shape, bytes }`.

const LENGTHS = 16;
const ALIGNMENT = 8;

export function frame(header, arrays = {}) {
  const listing = [];
  const parts = [];
  let size = 0;
  for (const [name, { dtype, shape, bytes }] of Object.entries(arrays)) {
    const gap = (ALIGNMENT - (bytes.length % ALIGNMENT)) % ALIGNMENT;
    listing.push([name, dtype, shape, size]);
    parts.push(bytes, Buffer.alloc(gap));
    size += bytes.length + gap;
  }
  const text = Buffer.from(JSON.stringify({ ...header, arrays: listing }));
  const lengths = Buffer.alloc(LENGTHS);
  lengths.writeBigUInt64LE(BigInt(text.length), 0);
  lengths.writeBigUInt64LE(BigInt(size), 8);
  return Buffer.concat([lengths, text, ...parts]);
}

export async function* frames(stream) {
  let chunks = [];
  let held = 0;
  let needed = LENGTHS;
  for await (const chunk of stream) {
    chunks.push(chunk);
    held += chunk.length;
    while (held >= needed) {
      const buffer = Buffer.concat(chunks);
      const middle = LENGTHS + Number(buffer.readBigUInt64LE(0));
      needed = middle + Number(buffer.readBigUInt64LE(8));
      if (held < needed) break;
      yield [JSON.parse(buffer.toString("utf8", LENGTHS, middle)), buffer.subarray(middle, needed)];
      chunks = [buffer.subarray(needed)];
      held -= needed;
      needed = LENGTHS;
    }
  }
}

export function unpack(listing, payload) {
  const arrays = {};
  for (const [name, dtype, shape, offset] of listing) {
    const width = Math.ceil(Number(dtype.match(/\d+/)?.[0] ?? 8) / 8);
    const length = shape.reduce((product, size) => product * size, width);
    arrays[name] = { dtype, shape, bytes: payload.subarray(offset, offset + length) };
  }
  return arrays;
}
