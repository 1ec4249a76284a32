// Where the library runs. A host has `details`, and `run(variant, job, arrays)` as in session.mjs.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { Chromium, Died } from "./chromium.mjs";
import * as session from "./session.mjs";

const HERE = fileURLToPath(new URL(".", import.meta.url));
const TYPES = { ".mjs": "text/javascript", ".wasm": "application/wasm" };

export async function inNode({ library, variants, probe }) {
  const [{ bundle, options }] = Object.values(variants);
  const ort = await import(pathToFileURL(join(library, "dist", bundle)));
  session.configure(ort);
  await session.load(ort, Buffer.from(probe, "base64"), options);
  return {
    details: { version: ort.env.versions.web, library, node: process.version },
    run: (variant, job, arrays) => session.run(ort, variants[variant].options, job, arrays),
  };
}

export async function inBrowser({ library, variants, probe, chromium, flags }) {
  const url = await serve(library);
  const browser = new Chromium(chromium, flags);
  const details = { library, browser: await browser.version() };
  const tabs = new Map();
  async function open({ bundle, options }) {
    await tabs.get(bundle)?.close();
    tabs.set(bundle, await browser.open(url, "/page.mjs"));
    return tabs.get(bundle).call("start", bundle, options, probe);
  }
  for (const setting of Object.values(variants)) {
    if (!tabs.has(setting.bundle)) Object.assign(details, await open(setting));
  }
  const encode = (array) => ({ ...array, bytes: array.bytes.toString("base64") });
  const decode = (array) => ({ ...array, bytes: Buffer.from(array.bytes, "base64") });
  async function run(variant, job, arrays) {
    const { bundle, options } = variants[variant];
    try {
      const reply = await tabs.get(bundle).call("run", options, job, session.mapValues(arrays, encode));
      if (reply.spoiled) await open(variants[variant]).catch(() => (reply.replace = true));
      const paths = (reply.paths ?? []).map((program) => `webgpu ${variant} ${program}`);
      return { ...reply, outputs: session.mapValues(reply.outputs ?? {}, decode), paths };
    } catch (error) {
      if (error instanceof Died) return { status: "crash", message: error.message, replace: true };
      throw error;
    }
  }
  return { details, run };
}

async function serve(library) {
  const server = createServer(async (request, response) => {
    if (request.url === "/") return response.setHeader("Content-Type", "text/html").end("<!doctype html>");
    const [, dist, name] = request.url.match(/^\/(dist\/)?([\w.-]+\.(?:mjs|wasm))$/) ?? [];
    const body = name && (await readFile(join(dist ? join(library, dist) : HERE, name)).catch(() => null));
    if (body) response.setHeader("Content-Type", TYPES[extname(name)]).end(body);
    else response.writeHead(404).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}/`;
}
