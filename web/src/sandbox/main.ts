// The script of sandbox.html, which runs twice: in that page, and in a frame inside it.
//
// Both have an origin that matches nothing, and the page's policy, which allows no request. No
// policy stops a frame from leaving for another address but its parent's, so the panel gets the
// inner frame.

import { run } from "./runtime";

/** The console sends one port, and all else goes through that. */
function awaitPort(take: (port: MessagePort) => void): void {
  const listener = ({ source, ports: [port] }: MessageEvent) => {
    if (source !== parent || !port) return;
    removeEventListener("message", listener);
    take(port);
  };
  addEventListener("message", listener);
}

function openInnerFrame(script: string, port: MessagePort): void {
  const frame = document.createElement("iframe");
  frame.sandbox.add("allow-scripts");
  frame.title = "The program’s panel";
  frame.style.cssText = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0";
  frame.srcdoc = `<!doctype html><script>${script}</script>`;
  const handOver = () => frame.contentWindow?.postMessage(null, "*", [port]);
  frame.addEventListener("load", handOver, { once: true });
  document.body.append(frame);
}

/** No policy covers WebRTC. It is taken away, and no frame in here can run a script to find it. */
function seal(): void {
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    if (name.includes("RTC")) Reflect.deleteProperty(globalThis, name);
  }
  const policy = document.createElement("meta");
  policy.httpEquiv = "Content-Security-Policy";
  policy.content = "script-src blob: 'wasm-unsafe-eval'";
  document.head.append(policy);
}

const script = document.currentScript?.textContent ?? "";
if (location.protocol === "about:") {
  seal();
  awaitPort(run);
} else {
  awaitPort((port) => openInnerFrame(script, port));
}
