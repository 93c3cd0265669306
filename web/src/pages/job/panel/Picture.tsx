// A field or a set of particles, with its scale, what is under the pointer, and the selection.

import { useEffect, useState } from "preact/hooks";
import type { Field, Particles, Rect } from "../../../../../include/cox-panel";
import { count, measure, plural } from "../../../lib/format";
import { PARTICLE_STOPS, RAMP_STOPS } from "../../../lib/panel/paint";
import * as world from "../../../lib/panel/world";
import { css } from "../../../lib/timeline/colours";
import { IconButton } from "../../../ui/controls";
import type { Program } from "./context";
import { drawField, drawParticles, drawRegions } from "./draw";
import type { Exhibit } from "./Stage";
import { Surface, useWidth, type Pointing } from "./Surface";

const SETTLE_MS = 150;
const REACH_PX = 12;
const PARTICLE_MARGIN = 0.025;
const NOBODY: ReadonlySet<number> = new Set();
const NOWHERE: Rect[] = [];

/** In steps, so that a small change of size needs no new stream. */
const pixelsFor = (size: number) =>
  world.clamp(64 * Math.ceil((size * devicePixelRatio) / 64), 64, 2048);

function describeCell(field: Field & { exact: boolean }, place: world.Place): string {
  const tile = world.tileAt(field.tiles, place);
  if (!tile) return "no tile";
  const value = world.valueAt(tile, place);
  const exact = field.exact && tile.values.length > 0;
  const reading = Number.isNaN(value) ? "not finite" : measure(value, exact ? 7 : 3);
  return `${exact || !value ? "" : "≈ "}${reading} · rank ${tile.rank} · ${tile.nx} × ${tile.ny}`;
}

function describeParticle(set: Particles, at: number): string {
  if (at < 0) return "";
  const value = set.low === null ? "" : ` · ${measure(set.value[at] ?? null, 4)}`;
  return `id ${set.id[at] ?? ""}${value} · rank ${set.rank[at] ?? ""}`;
}

function Toggle(props: { name: string; title: string; on: boolean; set: (on: boolean) => void }) {
  const { name, title, on, set } = props;
  return (
    <button type="button" class="toggle" title={title} aria-pressed={on} onClick={() => set(!on)}>
      {name}
    </button>
  );
}

export function Picture({ offer, published, selections, select, kind, name }: Program & Exhibit) {
  const [box, width] = useWidth();
  const [zoom, setZoom] = useState<Rect | null>(null);
  const [byRank, setByRank] = useState(false);
  const [tiles, setTiles] = useState(true);
  const [pointing, setPointing] = useState<Pointing | null>(null);

  const field = kind === "field" ? published.fields.get(name) : undefined;
  const set = kind === "particles" ? published.particles.get(name) : undefined;
  const frame = field ?? set;
  const whole = world.padded(frame?.bounds ?? [0, 0, 1, 1], set ? PARTICLE_MARGIN : 0);
  const shape = world.clamp((whole[3] - whole[1]) / (whole[2] - whole[0]), 0.3, 1.25);
  const lens = new world.Lens(zoom ?? whole, width, Math.round(width * shape));

  // A paused program has time to give its exact values.
  const wish = JSON.stringify({
    [kind]: [name],
    width: pixelsFor(lens.width),
    height: pixelsFor(lens.height),
    region: zoom?.join(","),
    bits: kind === "field" && offer.state === "paused" ? 32 : undefined,
  });
  const ended = offer.state === "ended";
  useEffect(() => {
    if (ended) return undefined;
    const timer = setTimeout(() => published.watch(JSON.parse(wish) as object), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [published, wish, ended]);

  const regions = (field && selections.regions.get(name)) ?? NOWHERE;
  const ids = (set && selections.particles.get(name)) ?? NOBODY;
  const setRegions = (next: Rect[]) =>
    select({ ...selections, regions: new Map(selections.regions).set(name, next) });
  const setIds = (next: number[]) =>
    select({ ...selections, particles: new Map(selections.particles).set(name, new Set(next)) });
  const clear = () => (field ? setRegions([]) : setIds([]));
  const add = (rect: Rect) => {
    if (set) setIds([...ids, ...world.idsWithin(set, rect)]);
    else if (field) setRegions([...regions, rect]);
  };
  const toggle = (place: world.Place) => {
    if (field) setRegions(world.toggleRegion(regions, field.tiles, place));
    const id = set?.id[world.particleAt(set, lens, place, REACH_PX)];
    if (id !== undefined) setIds(ids.has(id) ? [...ids].filter((i) => i !== id) : [...ids, id]);
  };
  const draw = (pen: CanvasRenderingContext2D) => {
    if (field) drawField(pen, lens, field, byRank, tiles);
    if (set) drawParticles(pen, lens, set, byRank, ids);
    drawRegions(pen, lens, regions);
  };

  const place = pointing && lens.place(pointing);
  const under =
    place &&
    ((field && describeCell(field, place)) ??
      (set && describeParticle(set, world.particleAt(set, lens, place, REACH_PX))));
  const middle = lens.place({ x: lens.width / 2, y: lens.height / 2 });
  const zoomBy = (factor: number) => setZoom(world.zoomed(lens.view, whole, middle, factor));
  const stops = field ? RAMP_STOPS : PARTICLE_STOPS;
  const chosen = field ? regions.length : ids.size;
  return (
    <>
      <div class="stage-tools">
        {kind === "field" && (
          <Toggle
            name="tiles"
            title="Outline the tiles, with their ranks"
            on={tiles}
            set={setTiles}
          />
        )}
        <Toggle name="ranks" title="Colour by rank" on={byRank} set={setByRank} />
        <IconButton icon="plus" label="Zoom in" onClick={() => zoomBy(0.5)} />
        <IconButton icon="minus" label="Zoom out" disabled={!zoom} onClick={() => zoomBy(2)} />
      </div>
      <div ref={box} class="stage-body">
        <Surface
          label={`Picture of ${name}`}
          content={[frame, byRank, tiles, regions, ids]}
          {...{ lens, whole, setZoom, pointing, setPointing, add, toggle, clear, draw }}
        />
        {!frame && (
          <p class="stage-note">
            {offer.state === "paused"
              ? "It will be drawn at the next step."
              : "Waiting for a picture…"}
          </p>
        )}
      </div>
      <div class="stage-foot small">
        {frame && frame.low !== null && !byRank && (
          <div class="row" role="img" aria-label="Colour scale">
            <span>{measure(frame.low, 4)}</span>
            <i style={{ background: `linear-gradient(90deg, ${stops.map(css).join()})` }} />
            <span>{measure(frame.high, 4)}</span>
          </div>
        )}
        <div class="row">
          <output class="clip" aria-live={pointing?.byKeys ? "polite" : "off"}>
            {place ? (
              <>
                <span class="muted">({place.map((at) => measure(at, 4)).join(", ")})</span> {under}
              </>
            ) : (
              <span class="muted">Click or drag to select. Shift-drag moves.</span>
            )}
          </output>
          {chosen > 0 && (
            <button type="button" class="push link" onClick={clear}>
              Clear {plural(chosen, field ? "region" : "particle")}
            </button>
          )}
        </div>
        {frame && frame.missing > 0 && (
          <p class="bad">This lacks some of what {plural(frame.missing, "rank")} had.</p>
        )}
        {set && !zoom && set.id.length < set.total && (
          <p class="muted">
            A sample of {count(set.id.length)} of {count(set.total)}. Zoom in to select the others.
          </p>
        )}
      </div>
    </>
  );
}
