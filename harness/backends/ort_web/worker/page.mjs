// The worker's half inside the browser: one bundle of the library, and a watch on its GPU.

import * as session from "./session.mjs";

let ort;
let probe;
let lost;
const paths = new Set();

/** The session of `model` stays open, since the native WebGPU provider drops its device with its last session. */
export async function start(bundle, options, model) {
  const details = {};
  if (globalThis.GPUAdapter) {
    const { requestDevice } = GPUAdapter.prototype;
    GPUAdapter.prototype.requestDevice = async function (...descriptor) {
      const device = await requestDevice.apply(this, descriptor);
      details.device = [this.info.vendor, this.info.architecture, this.info.description].join(" ").trim();
      details.float16 = device.features.has("shader-f16") ? "yes" : "no";
      lost = device.lost.then(({ message }) => crash(`WebGPU device lost: ${message}`));
      return device;
    };
    // The TypeScript kernels label a pipeline with the name of its program. The native ones give no label.
    const { setPipeline } = GPUComputePassEncoder.prototype;
    GPUComputePassEncoder.prototype.setPipeline = function (pipeline) {
      if (pipeline.label) paths.add(pipeline.label);
      return setPipeline.call(this, pipeline);
    };
  }
  ort = await import(`/dist/${bundle}`);
  session.configure(ort);
  const loaded = await session.load(ort, session.decode(model), options);
  probe = () => loaded.run({ x: new ort.Tensor("float32", [1], [1]) });
  await probe();
  const gl = ort.env.webgl?.context;
  if (gl) details.device = gl.getParameter(gl.getExtension("WEBGL_debug_renderer_info").UNMASKED_RENDERER_WEBGL);
  return { version: ort.env.versions.web, ...details };
}

/** `spoiled` in the reply asks for a fresh page: some refusals leave the library refusing everything. */
export async function run(options, job, encoded) {
  const arrays = session.mapValues(encoded, (array) => ({ ...array, bytes: session.decode(array.bytes) }));
  paths.clear();
  const running = session.run(ort, options, job, arrays);
  const reply = await Promise.race(lost ? [lost, running] : [running]);
  if (await isLost(ort.env.webgl?.context)) return crash("WebGL context lost");
  if (reply.status === "rejected" && reply.phase === "run") await probe().catch(() => (reply.spoiled = true));
  const outputs = session.mapValues(reply.outputs ?? {}, (array) => ({ ...array, bytes: encode(array.bytes) }));
  return { ...reply, outputs, paths: reply.status === "ok" ? [...paths] : [] };
}

/** The browser learns of a loss from a call that waits for the GPU process, and tells the page in a later task. */
async function isLost(gl) {
  if (!gl) return false;
  gl.getError();
  await new Promise((resolve) => setTimeout(resolve));
  return gl.isContextLost();
}

const crash = (message) => ({ status: "crash", message, replace: true });

function encode(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(text);
}
