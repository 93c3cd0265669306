// Paints a scene's rows into a raster, and says what text belongs on top.

import { typeOf, valueName } from "./catalog";
import { mix, textOn, type Colour, type Palette } from "./colours";
import { bandOf, type Row } from "./layout";
import type { Lane, Picture } from "./picture";
import type { Raster } from "./raster";
import { isHidden, rowsInView, xOf, type Scene } from "./scene";
import { piecesOf, type Piece } from "./sheets";
import { quantity, scaleEnd } from "./units";

const LEAST_LABEL_PX = 26;
const EVENT_RADIUS = 4;

export interface Inks {
  surface: Colour;
  sunken: Colour;
  line: Colour;
  softLine: Colour;
  text: Colour;
  muted: Colour;
}

/** The names of a type, and perhaps of one of its values, that stand out from the rest. */
export interface Highlight {
  type: string;
  value?: string;
}

export interface Style {
  inks: Inks;
  palette: Palette;
  highlight: Highlight | null;
}

export interface Label {
  text: string;
  x: number;
  /** Of its middle. */
  y: number;
  room: number;
  colour: Colour;
  /** It gives a variable's scale. */
  small?: boolean;
}

export function isDimmed(scene: Scene, { highlight }: Style, type: number, value: number): boolean {
  if (!highlight) return false;
  if (highlight.type !== typeOf(scene.catalog, type).name) return true;
  return highlight.value !== undefined && highlight.value !== valueName(scene.catalog, value);
}

/** Value 0 gives the colour of a variable, or the grey of values that have no id. */
function colourOf(scene: Scene, style: Style, type: number, value: number): Colour {
  const { catalog } = scene;
  const isVariable = typeOf(catalog, type).kind === "variable";
  const named = isVariable ? typeOf(catalog, type) : catalog.values[value];
  const colour = style.palette.colourOf(named);
  return isDimmed(scene, style, type, value) ? mix(colour, style.inks.surface, 0.14) : colour;
}

function eachMark(piece: Piece, lane: Lane, visit: (index: number) => void): void {
  const { picture, from, to } = piece;
  for (let index = picture.firstNear(lane, from); index < lane.count; index++) {
    if (picture.start(lane, index) > to) return;
    if (picture.end(lane, index) >= from) visit(index);
  }
}

export interface Scale {
  low: number;
  high: number;
}

/** One scale for each variable, so that its rows can be compared. It has zero, and all in view. */
export function scalesOf(scene: Scene): Map<number, Scale> {
  const scales = new Map<number, Scale>();
  for (const row of rowsInView(scene).filter(({ kind }) => kind === "variable")) {
    const scale = scales.get(row.type) ?? { low: 0, high: 0 };
    scales.set(row.type, scale);
    for (const piece of piecesOf(scene.sheets, row, scene.range)) {
      for (const lane of piece.picture.lanesOf(row.container, row.type)) {
        eachMark(piece, lane, (index) => {
          const { low, high } = piece.picture.step(lane, index);
          if (Number.isFinite(low)) scale.low = Math.min(scale.low, low);
          if (Number.isFinite(high)) scale.high = Math.max(scale.high, high);
        });
      }
    }
  }
  for (const [type, scale] of scales) {
    const { unit } = typeOf(scene.catalog, type);
    scale.low = 0 - scaleEnd(-scale.low, unit);
    scale.high = unit === "%" && scale.high < 101 ? 100 : scaleEnd(scale.high, unit);
    if (scale.high === scale.low) scale.high = 1;
  }
  return scales;
}

class Painter {
  readonly labels: Label[] = [];
  private readonly scales: Map<number, Scale>;
  private readonly colours = new Map<number, Colour>();

  constructor(
    private readonly raster: Raster,
    private readonly scene: Scene,
    private readonly style: Style,
  ) {
    this.scales = scalesOf(scene);
  }

  private colour(type: number, value: number): Colour {
    const key = value || -type;
    let colour = this.colours.get(key);
    if (colour === undefined) {
      colour = colourOf(this.scene, this.style, type, value);
      this.colours.set(key, colour);
    }
    return colour;
  }

  private eachSpan(piece: Piece, lane: Lane, visit: (i: number, x0: number, x1: number) => void) {
    const { picture, from, to } = piece;
    eachMark(piece, lane, (index) => {
      const x0 = xOf(this.scene, Math.max(from, picture.start(lane, index)));
      visit(index, x0, xOf(this.scene, Math.min(to, picture.end(lane, index))));
    });
  }

  /** Shades the time before and after its container's life. */
  ground(row: Row): void {
    const { raster, scene, style } = this;
    const top = row.top - scene.scroll;
    const container = scene.catalog.containers[row.container];
    if (container && row.container > 0) {
      const born = xOf(scene, Math.max(container.start, scene.range.from));
      const gone = xOf(scene, Math.min(container.end, scene.range.to));
      const bottom = top + row.height;
      if (born >= 1) raster.fill(0, top, born, bottom, style.inks.sunken);
      if (gone <= scene.width - 1) raster.fill(gone, top, scene.width, bottom, style.inks.sunken);
      if (row.kind === "heading" && container.children.length === 0 && gone >= born) {
        const middle = top + row.height / 2;
        raster.fill(born, middle - 1, gone, middle + 1, style.inks.line);
      }
    }
    if (row.first && row.top > 0) raster.fill(0, top, scene.width, top + 1, style.inks.softLine);
  }

  marks(row: Row): void {
    const pieces = piecesOf(this.scene.sheets, row, this.scene.range);
    for (const piece of pieces) {
      const lanes = piece.picture.lanesOf(row.container, row.type);
      for (const lane of lanes) {
        const inner = row.bands === 1 ? lanes.find(({ depth }) => depth > lane.depth) : undefined;
        if (row.kind === "state") this.states(row, piece, lane, inner);
        else if (row.kind === "variable") this.steps(row, piece, lane);
        else this.events(row, piece, lane);
      }
    }
    const scale = this.scales.get(row.type);
    if (scale && pieces.length > 0 && row.height > 30) {
      const { unit } = typeOf(this.scene.catalog, row.type);
      const low = scale.low < 0 ? `${quantity(scale.low, unit)} to ` : "";
      const text = low + quantity(scale.high, unit);
      const y = row.top - this.scene.scroll + 9;
      this.labels.push({ text, x: 4, y, room: 160, colour: this.style.inks.muted, small: true });
    }
  }

  /** Where a state's label must end, because of an `inner` state that is drawn over it. */
  private clearUntil(picture: Picture, inner: Lane | undefined, time: number): number {
    if (!inner) return Infinity;
    for (let index = picture.firstNear(inner, time); index < inner.count; index++) {
      if (picture.end(inner, index) > time) return xOf(this.scene, picture.start(inner, index));
    }
    return Infinity;
  }

  private states(row: Row, piece: Piece, lane: Lane, inner: Lane | undefined): void {
    const { raster, scene, style } = this;
    const band = bandOf(row, lane.depth);
    const top = band.top - scene.scroll;
    const bottom = top + band.height - (row.bands > 1 ? 1 : 0);
    let floor = bottom;
    const stack = (x0: number, x1: number, value: number, share: number) => {
      if (share <= 0 || (value > 0 && isHidden(scene, value))) return;
      const ceiling = Math.min(floor - share * (bottom - top), bottom - 1);
      raster.fill(x0, ceiling, x1, floor, this.colour(row.type, value));
      floor = ceiling;
    };
    this.eachSpan(piece, lane, (index, x0, x1) => {
      const mark = piece.picture.state(lane, index);
      const colour = this.colour(row.type, mark.value);
      if (mark.mixed) {
        // In a fixed order, so that neighbours join up into bands.
        const { value, share, second, secondShare } = mark;
        floor = bottom;
        if (second < value) stack(x0, x1, second, secondShare);
        stack(x0, x1, value, share);
        if (second >= value) stack(x0, x1, second, secondShare);
        stack(x0, x1, 0, mark.filled - share - secondShare - 1.5 / 255);
      } else if (!isHidden(scene, mark.value)) {
        raster.fill(x0, top, x1, bottom, colour);
        if (x1 - x0 >= 4 && piece.picture.end(lane, index) < piece.to) {
          raster.fill(x1 - 1, top, x1, bottom, mix(colour, style.inks.surface, 0.45));
        }
      }
      if (x1 - x0 < LEAST_LABEL_PX || mark.share < 1 || isHidden(scene, mark.value)) return;
      const start = Math.max(piece.from, piece.picture.start(lane, index));
      const room = Math.min(x1, this.clearUntil(piece.picture, inner, start)) - x0;
      if (room < LEAST_LABEL_PX || isDimmed(scene, style, row.type, mark.value)) return;
      const text = valueName(scene.catalog, mark.value);
      const y = (top + bottom) / 2;
      this.labels.push({ text, x: x0 + 4, y, room: room - 8, colour: textOn(colour) });
    });
  }

  private steps(row: Row, piece: Piece, lane: Lane): void {
    const { raster, scene, style } = this;
    const { low, high } = this.scales.get(row.type) ?? { low: 0, high: 1 };
    const bottom = row.top - scene.scroll + row.height - 2;
    const yOf = (value: number) =>
      bottom - ((Math.max(low, Math.min(high, value)) - low) / (high - low)) * (row.height - 6);
    const colour = this.colour(row.type, 0);
    const area = mix(colour, style.inks.surface, 0.34);
    const spread = mix(colour, style.inks.surface, 0.16);
    const overlap = mix(colour, style.inks.surface, 0.48);
    const zero = yOf(0);
    let [lastX, lastY] = [NaN, NaN];
    this.eachSpan(piece, lane, (index, x0, x1) => {
      const step = piece.picture.step(lane, index);
      if (Number.isNaN(step.mean)) return;
      const y = yOf(step.mean);
      raster.fill(x0, Math.min(y, zero), x1, Math.max(y, zero), area);
      raster.fill(x0, yOf(step.high), x1, y, step.mean < 0 ? overlap : spread);
      raster.fill(x0, y, x1, yOf(step.low), step.mean < 0 ? spread : overlap);
      if (x0 - lastX < 1.5) raster.fill(x0, Math.min(y, lastY), x0 + 1, Math.max(y, lastY), colour);
      raster.fill(x0, y - 0.5, x1, y + 1, colour);
      [lastX, lastY] = [x1, y];
    });
  }

  private events(row: Row, piece: Piece, lane: Lane): void {
    const middle = row.top - this.scene.scroll + row.height / 2;
    this.eachSpan(piece, lane, (index, x) => {
      const { value, mixed } = piece.picture.event(lane, index);
      if (!mixed && isHidden(this.scene, value)) return;
      const colour = this.colour(row.type, value);
      for (let offset = -EVENT_RADIUS; offset <= EVENT_RADIUS; offset++) {
        const half = EVENT_RADIUS + 1 - Math.abs(offset);
        this.raster.fill(x + offset - 0.5, middle - half, x + offset + 0.5, middle + half, colour);
      }
    });
  }
}

/** `grid` has the times of the axis's ticks. */
export function paintRows(raster: Raster, scene: Scene, style: Style, grid: number[]): Label[] {
  const painter = new Painter(raster, scene, style);
  const rows = rowsInView(scene);
  raster.fill(0, 0, scene.width, scene.height, style.inks.surface);
  for (const row of rows) painter.ground(row);
  for (const x of grid.map((time) => xOf(scene, time))) {
    raster.fill(x, 0, x, scene.height, style.inks.softLine);
  }
  for (const row of rows) painter.marks(row);
  return painter.labels;
}
