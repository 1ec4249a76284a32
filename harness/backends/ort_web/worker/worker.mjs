// The conversation of ../serve.py, for ONNX Runtime Web. The one argument holds the settings as JSON.

import { Socket } from "node:net";

import { inBrowser, inNode } from "./hosts.mjs";
import { frame, frames, unpack } from "./wire.mjs";

const settings = JSON.parse(process.argv[2]);
const channel = new Socket({ fd: 3 });

// Each reply must have left before the next case starts, or a hang would be blamed on the wrong one.
const send = (header, arrays) => new Promise((resolve) => channel.write(frame(header, arrays), resolve));

async function serve(host) {
  await send({ details: host.details });
  for await (const [{ requests }, payload] of frames(channel)) {
    for (const { job, arrays, variants } of requests) {
      for (const variant of variants) {
        const { outputs, ...header } = await host
          .run(variant, job, unpack(arrays, payload))
          .catch((error) => ({ status: "harness_error", message: error.stack ?? String(error), replace: true }));
        await send(header, outputs);
      }
    }
  }
}

await (settings.chromium ? inBrowser : inNode)(settings).then(serve, (error) =>
  send({ unavailable: `onnxruntime-web did not start: ${String(error.message ?? error).split("\n")[0]}` }),
);
process.exit(0);
