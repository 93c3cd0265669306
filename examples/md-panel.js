// The panel of md.c, and the example of a program's own. Drag around some atoms to choose them, and
// then drag from one of those to push them. Beneath, their speeds are held against Maxwell's.

const BINS = 32;
const TOP_SPEED = 4;
const FORCE_PER_LENGTH = 3;
const MOST_FORCE = 100;
const KEY_FORCE = 15;
const RADIUS = 0.45;

const PAGE = `
  <style>
    canvas { display: block; width: 100%; border-radius: 8px; background: var(--sunken) }
    #box { aspect-ratio: 1; cursor: crosshair; touch-action: none }
    #speeds { height: 84px }
    p { margin: 10px 0; color: var(--muted); font-size: 12.5px }
    nav { display: flex; flex-wrap: wrap; gap: 6px }
    #release { margin-left: auto }
  </style>
  <canvas id="box" role="img" aria-label="The atoms"></canvas>
  <p id="note" role="status">Drag around some atoms, and then drag from them to push.</p>
  <nav>
    <button id="middle">Choose the middle</button>
    <button data-push="-1,0" aria-label="Push left">←</button>
    <button data-push="0,1" aria-label="Push up">↑</button>
    <button data-push="0,-1" aria-label="Push down">↓</button>
    <button data-push="1,0" aria-label="Push right">→</button>
    <button id="release">Release</button>
  </nav>
  <p>Speeds, and Maxwell’s distribution at the same temperature</p>
  <canvas id="speeds" role="img" aria-label="The distribution of speeds"></canvas>`;

/** @typedef {[x: number, y: number]} Point */

/** Clears a canvas, and has it show (0, 0) to (width, height) with y upwards.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
function penFor(canvas, width, height) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.setTransform(canvas.width / width, 0, 0, -canvas.height / height, 0, canvas.height);
  pen.lineCap = "round";
  return pen;
}

/** @param {CanvasRenderingContext2D} pen @param {Point} from @param {Point} to */
function drawArrow(pen, [x0, y0], [x1, y1]) {
  const angle = Math.atan2(y1 - y0, x1 - x0);
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  for (const side of [-0.5, 0.5]) {
    pen.moveTo(x1, y1);
    pen.lineTo(x1 - RADIUS * Math.cos(angle + side), y1 - RADIUS * Math.sin(angle + side));
  }
  pen.stroke();
}

/** @param {import("../include/cox-panel").Cox} cox */
export default function (cox) {
  cox.root.innerHTML = PAGE;
  const find = (/** @type {string} */ id) =>
    /** @type {HTMLElement} */ (document.getElementById(id));
  const box = /** @type {HTMLCanvasElement} */ (find("box"));

  /** @type {{id: number, at: Point, speed: number}[]} */
  let atoms = [];
  /** @type {Map<number, Point>} */
  let forces = new Map();
  /** @type {{from: Point, to: Point, pushing: boolean} | null} */
  let drag = null;
  /** @type {number[]} */
  let counts = [];
  let chosen = new Set();
  let side = 1;
  let frame = 0;

  function drawAtoms() {
    const pen = penFor(box, side, side);
    pen.lineWidth = RADIUS / 4;
    for (const { id, at, speed } of atoms) {
      pen.fillStyle = cox.colour(chosen.has(id) ? "series-1" : "series-0");
      pen.globalAlpha = chosen.has(id) ? 1 : Math.min(1, 0.3 + speed / 3);
      pen.beginPath();
      pen.arc(...at, RADIUS, 0, 2 * Math.PI);
      pen.fill();
    }
    pen.globalAlpha = 1;
    pen.strokeStyle = cox.colour("text");
    for (const { id, at } of atoms) {
      const [fx, fy] = forces.get(id) ?? [0, 0];
      const scale = (3 * RADIUS) / Math.hypot(fx, fy);
      if (fx || fy) drawArrow(pen, at, [at[0] + scale * fx, at[1] + scale * fy]);
    }
    if (drag?.pushing) drawArrow(pen, drag.from, drag.to);
    else if (drag) pen.strokeRect(...drag.from, ...reach(drag));
  }

  function drawSpeeds() {
    const speedOf = (/** @type {number} */ bin) => ((bin + 0.5) * TOP_SPEED) / BINS;
    const total = counts.reduce((sum, count) => sum + count, 0);
    const heat = counts.reduce((sum, count, bin) => sum + count * speedOf(bin) ** 2, 0) / total / 2;
    const expected = counts.map((_, bin) => {
      const speed = speedOf(bin);
      return ((total * TOP_SPEED) / BINS) * (speed / heat) * Math.exp(-(speed ** 2) / heat / 2);
    });
    const canvas = /** @type {HTMLCanvasElement} */ (find("speeds"));
    const pen = penFor(canvas, BINS, 1.1 * Math.max(1, ...expected, ...counts));
    pen.fillStyle = cox.colour("series-0");
    counts.forEach((count, bin) => pen.fillRect(bin + 0.1, 0, 0.8, count));
    expected.forEach((count, bin) => pen.lineTo(bin + 0.5, count));
    pen.resetTransform();
    pen.lineWidth = 2 * devicePixelRatio;
    pen.strokeStyle = cox.colour("series-1");
    pen.stroke();
  }

  /** Once for each frame, however much news there is. */
  function redraw() {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => {
      drawAtoms();
      drawSpeeds();
    });
  }

  // What the program publishes.

  cox.onParticles("atoms", ({ id, x, y, value }) => {
    atoms = Array.from(id, (id, i) => ({ id, at: [x[i] ?? 0, y[i] ?? 0], speed: value[i] ?? 0 }));
    redraw();
  });
  cox.on("forces", (message) => {
    /** @type {{box: number, pushed: [id: number, fx: number, fy: number][]}} */
    const news = JSON.parse(message.text);
    side = news.box;
    forces = new Map(news.pushed.map(([id, fx, fy]) => [id, [fx, fy]]));
    redraw();
  });
  cox.on("speeds", ({ parts }) => {
    const ranks = parts.map((part) => new Uint32Array(part));
    counts = Array.from({ length: BINS }, (_, bin) => ranks.reduce((n, r) => n + (r[bin] ?? 0), 0));
    redraw();
  });
  cox.onState(redraw);

  // What the user does.

  /** @param {Promise<import("../include/cox-panel").Applied>} steer */
  async function report(steer) {
    find("note").textContent = await steer.then(
      ({ step, replies }) => `Step ${step}: ${replies[0]?.text ?? "done"}`,
      (error) => error.message,
    );
  }

  /** @param {Point} force */
  function push(force) {
    const [fx = 0, fy = 0] = force.map((part) => Math.max(-MOST_FORCE, Math.min(MOST_FORCE, part)));
    if (chosen.size > 0) report(cox.act("push", { atoms: [...chosen], fx, fy }));
    else find("note").textContent = "Choose some atoms first.";
  }

  /** @param {Point} from @param {Point} to */
  function choose(from, to) {
    const within = (/** @type {Point} */ [x, y]) =>
      (x - from[0]) * (x - to[0]) <= 0 && (y - from[1]) * (y - to[1]) <= 0;
    chosen = new Set(atoms.filter(({ at }) => within(at)).map(({ id }) => id));
    find("note").textContent = `${chosen.size} chosen. Drag from one of them to push.`;
    redraw();
  }

  /** @param {{from: Point, to: Point}} line @returns {Point} */
  const reach = ({ from, to }) => [to[0] - from[0], to[1] - from[1]];
  /** @param {PointerEvent} event @returns {Point} */
  const placeOf = ({ offsetX, offsetY }) => [
    (side * offsetX) / box.clientWidth,
    side * (1 - offsetY / box.clientHeight),
  ];

  box.onpointerdown = (event) => {
    const [x, y] = placeOf(event);
    const pushing = atoms.some(
      ({ id, at }) => chosen.has(id) && Math.hypot(at[0] - x, at[1] - y) < 3 * RADIUS,
    );
    drag = { from: [x, y], to: [x, y], pushing };
    box.setPointerCapture(event.pointerId);
  };
  box.onpointermove = (event) => {
    if (!drag) return;
    drag.to = placeOf(event);
    redraw();
  };
  box.onpointerup = () => {
    if (!drag) return;
    const [dx, dy] = reach(drag);
    if (drag.pushing) push([FORCE_PER_LENGTH * dx, FORCE_PER_LENGTH * dy]);
    else choose(drag.from, drag.to);
    drag = null;
    redraw();
  };
  find("middle").onclick = () => choose([0.4 * side, 0.4 * side], [0.6 * side, 0.6 * side]);
  find("release").onclick = () => report(cox.act("release"));
  for (const button of cox.root.querySelectorAll("button")) {
    const [x, y] = button.dataset.push?.split(",").map(Number) ?? [];
    if (x !== undefined && y !== undefined)
      button.onclick = () => push([KEY_FORCE * x, KEY_FORCE * y]);
  }
}
