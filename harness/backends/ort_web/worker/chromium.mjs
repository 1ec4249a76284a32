// Headless Chromium over its DevTools pipe. It stays in the worker's process group, so it dies with the worker.

import { spawn } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

// Left alone, Chromium draws its own window even when headless, and recompiles WebAssembly that is not under test.
const LEAN = [
  "--js-flags=--no-wasm-dynamic-tiering --no-wasm-tier-up",
  "--no-startup-window",
  "--disable-gpu-compositing",
  "--disable-gpu-rasterization",
  "--disable-features=InitialWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess",
];

/** The browser or a tab died. */
export class Died extends Error {}

export class Chromium {
  #pipe;
  #waiting = new Map();
  #calls = 0;
  #death;

  constructor(executable, flags) {
    const home = disposableFolder();
    const own = ["--remote-debugging-pipe", `--user-data-dir=${home}/profile`];
    const browser = spawn(executable, [...LEAN, ...flags, ...own], {
      stdio: ["ignore", "ignore", "inherit", "pipe", "pipe"],
      env: { ...process.env, TMPDIR: home, XDG_CONFIG_HOME: home, XDG_CACHE_HOME: home, XDG_DATA_HOME: home },
    });
    browser.on("error", (error) => this.#die(`the browser did not start: ${error.message}`));
    browser.on("exit", (code, signal) => this.#die(`the browser died with ${signal ?? `exit status ${code}`}`));
    const [, , , outgoing, incoming] = browser.stdio;
    for (const pipe of [outgoing, incoming]) pipe.on("error", () => {}); // The exit event says more.
    this.#pipe = outgoing;
    let unfinished = "";
    incoming.setEncoding("utf8").on("data", (text) => {
      const messages = text.split("\0");
      messages[0] = unfinished + messages[0];
      unfinished = messages.pop();
      for (const message of messages) this.#receive(JSON.parse(message));
    });
  }

  async version() {
    return (await this.#send("Browser.getVersion")).product;
  }

  /** Opens a tab, whose `call` runs an export of `module` there with arguments that JSON can hold. */
  async open(url, module) {
    const { targetId } = await this.#send("Target.createTarget", { url: "about:blank", newWindow: true });
    const { sessionId } = await this.#send("Target.attachToTarget", { targetId, flatten: true });
    for (const domain of ["Inspector", "Page", "Runtime"]) await this.#send(`${domain}.enable`, {}, sessionId);
    await this.#send("Page.navigate", { url }, sessionId);
    const call = async (name, ...values) => {
      const expression = `import(${JSON.stringify(module)}).then((page) => page.${name}(...${JSON.stringify(values)}))`;
      const evaluation = { expression, awaitPromise: true, returnByValue: true };
      const { result, exceptionDetails } = await this.#send("Runtime.evaluate", evaluation, sessionId);
      if (exceptionDetails) throw new Error(exceptionDetails.exception?.description ?? exceptionDetails.text);
      return result.value;
    };
    return { call, close: () => this.#send("Target.closeTarget", { targetId }) };
  }

  #send(method, params = {}, sessionId = undefined) {
    if (this.#death) return Promise.reject(this.#death);
    const id = ++this.#calls;
    this.#pipe.write(`${JSON.stringify({ id, method, params, sessionId })}\0`);
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }

  #receive({ id, result, error, method, params }) {
    if (method === "Inspector.targetCrashed") this.#die("the tab crashed");
    if (method === "Runtime.consoleAPICalled") console.error(...params.args.map((arg) => arg.value ?? arg.description));
    const call = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (error) call?.reject(new Error(error.message));
    else call?.resolve(result);
  }

  #die(message) {
    this.#death ??= new Died(message);
    for (const call of this.#waiting.values()) call.reject(this.#death);
    this.#waiting.clear();
  }
}

// SIGKILL lets this process clean nothing up, so a shell outside its group waits for the pipe to close and does it.
// A browser that is still dying may write once more, hence the second pass.
function disposableFolder() {
  const folder = mkdtempSync(join(tmpdir(), "convfuzz-"));
  const sweep = 'read -r _; rm -rf -- "$1"; sleep 1; rm -rf -- "$1"';
  spawn("sh", ["-c", sweep, "sh", folder], { detached: true, stdio: ["pipe", "ignore", "ignore"] });
  return folder;
}
