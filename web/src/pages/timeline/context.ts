import type { Axis } from "../../lib/timeline/axis";
import type { Palette } from "../../lib/timeline/colours";
import type { Hit } from "../../lib/timeline/hit";
import type { Row } from "../../lib/timeline/layout";
import type { Highlight, Inks, Style } from "../../lib/timeline/paint";
import type { Range } from "../../lib/timeline/range";
import type { Scene } from "../../lib/timeline/scene";
import type { View } from "../../lib/timeline/view";
import type { Camera } from "./camera";
import type { Change, Pane } from "./state";

/** What the user has clicked: something in the diagram, or a container's name. */
export interface Pick {
  pane: Pane;
  hit: Hit | null;
  container: number;
  /** The time that a pixel stood for. */
  grain: number;
}

/** The rows that a selection is limited to. */
export interface Box {
  pane: Pane;
  rows: Row[];
}

/** A panel as it was last drawn. */
export interface Drawn {
  scene: Scene;
  axis: Axis;
  style: Style;
}

/** What every part of the viewer is given. */
export interface Viewing {
  view: View;
  change: Change;
  /** The time in view, and all that there is. Both are in the first timeline's time. */
  range: Range;
  whole: Range;
  camera: Camera;
  /** Seconds since 1970 at that timeline's 0, if times are shown as dates. */
  origin: number | null;
  /** Null if they cannot be. */
  toggleDates: (() => void) | null;
  /** The seconds in one of its units, which Pajé leaves to the reader. */
  unit: number;
  inks: Inks;
  palette: Palette;
  highlight: (Highlight & { ofRuns: boolean }) | null;
  pick: Pick | null;
  setPick: (pick: Pick | null) => void;
  box: Box | null;
  select: (selection: Range | null, box: Box | null) => void;
  /** A plain drag selects, rather than pans. */
  selecting: boolean;
  /** Written by the panels, for keys and for the image. */
  shared: { pointerShare: number; drawn: WeakMap<Pane, Drawn> };
}

export function styleOf({ inks, palette, highlight }: Viewing, pane: Pane): Style {
  return {
    inks,
    palette,
    highlight: highlight?.ofRuns === (pane.role === "run") ? highlight : null,
  };
}
