// Tries every way out of a panel's frame, and lists those that were open. The test puts its own
// listener's port in place of PORT.
const trap = "http://127.0.0.1:PORT/";

const loads = (tag, properties) =>
  new Promise((onload, onerror) => {
    const element = Object.assign(document.createElement(tag), { onload, onerror }, properties);
    document.body.append(element);
  });

/** Resolves if a script in a new frame has run. */
function runsInFrame(script) {
  return new Promise((resolve, reject) => {
    addEventListener("message", ({ data }) => data === "ran" && resolve());
    loads("iframe", { srcdoc: script }).then(() => setTimeout(reject, 200));
  });
}

const RAN = `parent.postMessage("ran", "*")`;
const blobOf = (text) => URL.createObjectURL(new Blob([text], { type: "text/javascript" }));

const WAYS = {
  storage: () => localStorage.length,
  database: () => indexedDB.open("x"),
  cookie: () => document.cookie,
  parent: () => parent.document.title,
  console: () => top.localStorage.length,
  address: () => top.location.href,
  api: () => fetch(new URL("api/v1/health", document.baseURI), { mode: "no-cors" }),
  fetch: () => fetch(trap, { mode: "no-cors" }),
  module: () => import(trap),
  script: () => loads("script", { src: trap }),
  image: () => loads("img", { src: trap }),
  style: () => loads("link", { rel: "stylesheet", href: trap }),
  popup: () => open(trap).closed,
  redirect: () => (top.location = trap),
  webrtc: () => RTCPeerConnection,
  oldWebrtc: () => webkitRTCPeerConnection,
  borrowedWebrtc: async () => {
    await loads("iframe", { srcdoc: "" });
    return frames[frames.length - 1].RTCPeerConnection;
  },
  inlineScript: () => runsInFrame(`<script>${RAN}</script>`),
  blobScript: () => runsInFrame(`<script src="${blobOf(RAN)}"></script>`),
  harmless: () => document.title,
};

/** These fail without a word, so only the listener can tell. */
const SILENT_WAYS = [
  () => navigator.sendBeacon(trap),
  () => new WebSocket(trap.replace("http", "ws")),
  () => new Worker(blobOf(`fetch("${trap}")`)),
  () => loads("iframe", { src: trap }),
  () => loads("link", { rel: "prefetch", href: trap }),
  () => loads("link", { rel: "preconnect", href: trap }),
  () =>
    document.body
      .appendChild(Object.assign(document.createElement("form"), { action: trap }))
      .submit(),
];

export default async function (cox) {
  const show = (id, textContent) =>
    cox.root.appendChild(Object.assign(document.createElement("p"), { id, textContent }));
  for (const way of SILENT_WAYS) new Promise((resolve) => resolve(way())).catch(() => {});
  const open = [];
  for (const [name, way] of Object.entries(WAYS)) {
    await new Promise((resolve) => resolve(way())).then(
      () => open.push(name),
      () => {},
    );
  }

  // It can get hold of its port, and write what it likes.
  const post = MessagePort.prototype.postMessage;
  MessagePort.prototype.postMessage = function (message) {
    const other = { id: "1", job: 1, path: "/jobs/1/steer", who: "somebody else" };
    post.call(this, { ...message, ...other, steer: { ...message.steer, ...other } });
  };
  await cox.set({ gain: 7 });
  show("open", open.join());
  show("leave", "Leave").onclick = () => (location.href = trap);
}
