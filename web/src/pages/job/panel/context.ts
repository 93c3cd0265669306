import type { Rect } from "../../../../../include/cox-panel";
import type { Published } from "../../../api/published";
import type { Offer } from "../../../api/steering";

/** What the user has chosen in the pictures, by the name of the field or the set. */
export interface Selections {
  regions: ReadonlyMap<string, Rect[]>;
  particles: ReadonlyMap<string, ReadonlySet<number>>;
}

/** What every part of the panel is given. */
export interface Program {
  id: string;
  maySteer: boolean;
  offer: Offer;
  published: Published;
  selections: Selections;
  select: (selections: Selections) => void;
}

export const isStepping = ({ state }: Offer) => state !== "waiting" && state !== "ended";
