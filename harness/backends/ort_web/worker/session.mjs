// Runs one job on ONNX Runtime Web. The same code serves under Node and in the page.

const MAX_OUTPUT_BYTES = 64 << 20;
const STORAGE = {
  bool: Uint8Array,
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};
const NEWER_OPSET = "the opset is newer than this release";
const UNSUPPORTED = [
  [/Could not find an implementation|Failed to find kernel|Provider type for .* is not set/, "no kernel for this type"],
  [/fallback to CPU EP has been explicitly disabled/, "no GPU kernel: the node would fall back to WebAssembly"],
  [/^Error: unsupported (?:data )?type: /, "the JavaScript API cannot return this type"],
  [/cannot resolve operator/, "no WebGL kernel for this operator"],
  [/Unsupported model IR version|Opset \d+ is under development/, NEWER_OPSET],
];
const EXHAUSTED = /bad_alloc|Failed to allocate memory|allocation failed|Cannot enlarge memory/;

export function configure(ort) {
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "fatal";
}

// The library adds its own entries to the options that it is given.
export const load = (ort, model, options) => ort.InferenceSession.create(model, structuredClone(options));

export const decode = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

/**
 * Runs the job of harness/worker/onnx_job.py, whose `probe` is a sound model of the same opset. Returns a reply's header, with
 * `outputs`. Throws only for faults of our own.
 */
export async function run(ort, options, job, arrays) {
  const labels = job.rerun ? [job.outputs, job.rerun] : [job.outputs];
  const input = (run, name) => toTensor(ort, arrays[`${run + 1}:${name}`] ?? arrays[`1:${name}`]);
  const feeds = labels.map((_, run) => Object.fromEntries(job.inputs.map((name) => [name, input(run, name)])));
  const results = [];
  let session;
  try {
    session = await load(ort, arrays.model.bytes, options);
    for (const fed of feeds) results.push(await session.run(fed));
  } catch (error) {
    if (isAddress(error) && !session && !(await canLoad(ort, decode(job.probe), options))) {
      return { status: "unsupported", message: NEWER_OPSET, phase: "load" };
    }
    const reply = failure(error, session ? "run" : "load");
    if (!reply.replace) await release(session).catch(() => (reply.replace = true));
    return reply;
  }
  const reply = { status: "ok", outputs: {}, shapes: {} };
  results.forEach((result, run) => {
    for (const [name, tensor] of Object.entries(result)) {
      const label = labels[run][job.outputs.indexOf(name)];
      if (tensor.data.byteLength > MAX_OUTPUT_BYTES) reply.shapes[label] = [tensor.type, tensor.dims];
      else reply.outputs[label] = fromTensor(tensor);
    }
  });
  return release(session).then(
    () => reply,
    (error) => failure(error, "release"),
  );
}

export const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));

// Older releases let a C++ exception escape as its address.
const isAddress = (error) => typeof error === "number";

async function canLoad(ort, model, options) {
  const session = await load(ort, model, options).catch(() => null);
  await release(session);
  return session !== null;
}

function failure(error, phase) {
  const message = isAddress(error) ? "a C++ exception without a message" : String(error);
  if (error instanceof WebAssembly.RuntimeError) {
    console.error(error.stack);
    return { status: "crash", message, phase, replace: true };
  }
  if (EXHAUSTED.test(message)) return { status: "resource", message, phase, replace: true };
  const [, reason] = UNSUPPORTED.find(([pattern]) => pattern.test(message)) ?? [];
  return reason ? { status: "unsupported", message: reason, phase } : { status: "rejected", message, phase };
}

async function release(session) {
  // WebGL's own release() frees nothing, and a campaign would fill the GPU process with programs and textures.
  session?.handler?.session?.sessionHandler?.dispose();
  await session?.release();
}

function toTensor(ort, { dtype, shape, bytes }) {
  if (dtype in STORAGE) return new ort.Tensor(dtype, new STORAGE[dtype](Uint8Array.from(bytes).buffer), shape);
  const packed = new Uint8Array(Math.ceil(bytes.length / 2));
  bytes.forEach((nibble, index) => (packed[index >> 1] |= (nibble & 15) << (4 * (index & 1))));
  return new ort.Tensor(dtype, packed, shape);
}

function fromTensor({ type, dims, data }) {
  return { dtype: type, shape: dims, bytes: new Uint8Array(data.buffer, data.byteOffset, data.byteLength) };
}
