// The worker's half inside the browser: one bundle of the library, and a watch on its GPU.

import * as session from "./session.mjs";

let ort;
let lost;

/** `probe` is a model whose session stays open: the native WebGPU provider drops its device with its last session. */
export async function start(bundle, options, probe) {
  let device = "";
  if (globalThis.GPUAdapter) {
    const { requestDevice } = GPUAdapter.prototype;
    GPUAdapter.prototype.requestDevice = async function (...descriptor) {
      const granted = await requestDevice.apply(this, descriptor);
      device = [this.info.vendor, this.info.architecture, this.info.description].join(" ").trim();
      lost = new Promise((resolve) => granted.lost.then(({ message }) => resolve(`WebGPU device lost: ${message}`)));
      return granted;
    };
  }
  ort = await import(`/dist/${bundle}`);
  session.configure(ort);
  globalThis.probe = await session.load(ort, decode(probe), options);
  await globalThis.probe.run({ x: new ort.Tensor("float32", [1], [1]) });
  const gl = ort.env.webgl?.context;
  if (gl) device = gl.getParameter(gl.getExtension("WEBGL_debug_renderer_info").UNMASKED_RENDERER_WEBGL);
  return { version: ort.env.versions.web, device };
}

export async function run(options, job, encoded) {
  const arrays = session.mapValues(encoded, (array) => ({ ...array, bytes: decode(array.bytes) }));
  const running = session.run(ort, options, job, arrays);
  const reply = await Promise.race(lost ? [lost.then(crash), running] : [running]);
  if (ort.env.webgl?.context?.isContextLost()) return crash("WebGL context lost");
  const outputs = session.mapValues(reply.outputs ?? {}, (array) => ({ ...array, bytes: encode(array.bytes) }));
  return { ...reply, outputs };
}

const crash = (message) => ({ status: "crash", message, replace: true });

const decode = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

function encode(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(text);
}
