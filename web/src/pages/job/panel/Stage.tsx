// One picture at a time, or the program's own panel, so that only what is seen is copied.

import { Segments, Select } from "../../../ui/controls";
import { setParams } from "../../../ui/navigation";
import type { Program } from "./context";
import { OwnPanel } from "./OwnPanel";
import { Picture } from "./Picture";

const MOST_SEGMENTS = 3;

export interface Exhibit {
  kind: "panel" | "field" | "particles";
  name: string;
}

export function exhibitsOf({ offer, published }: Program): Exhibit[] {
  const { summary, fields, particles } = published;
  const of = (kind: Exhibit["kind"], known: Map<string, unknown>, names: string[] = []) =>
    names
      .filter((name) => summary?.state !== "ended" || known.has(name))
      .map((name) => ({ kind, name }));
  return [
    ...(offer.panel ? [{ kind: "panel", name: "Own panel" } as const] : []),
    ...of("field", fields, summary?.names.fields),
    ...of("particles", particles, summary?.names.particles),
  ];
}

const keyOf = ({ kind, name }: Exhibit) => (kind === "panel" ? kind : `${kind}/${name}`);

export function Stage(props: Program & { exhibits: Exhibit[]; chosen?: string }) {
  const { exhibits, chosen, ...program } = props;
  const exhibit = exhibits.find((exhibit) => keyOf(exhibit) === chosen) ?? exhibits[0];
  if (!exhibit) return null;
  const Chooser = exhibits.length > MOST_SEGMENTS ? Select : Segments<string>;
  const heading =
    exhibits.length === 1 ? (
      <h2 class="clip">{exhibit.name}</h2>
    ) : (
      <Chooser
        label="What to show"
        value={keyOf(exhibit)}
        choices={exhibits.map((exhibit) => [keyOf(exhibit), exhibit.name])}
        onChange={(show) => setParams({ show })}
      />
    );
  return (
    <section class="card stage" aria-label={exhibit.name}>
      <header class="card-head">{heading}</header>
      {exhibit.kind === "panel" ? (
        <OwnPanel
          key={`${program.published.summary?.launch ?? 0} ${program.offer.panel}`}
          {...program}
        />
      ) : (
        <Picture key={keyOf(exhibit)} {...program} {...exhibit} />
      )}
    </section>
  );
}
