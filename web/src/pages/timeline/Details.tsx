// What is under the pointer, or was clicked. The picture answers at once, and the server exactly.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { get } from "../../api/client";
import { useLoaded, valueOf } from "../../api/resource";
import { entities, rowParams, timelineUrl, type Entity, type Timeline } from "../../api/timeline";
import { printable } from "../../lib/bytes";
import { pause } from "../../lib/coalesce";
import { count, plural } from "../../lib/format";
import { href } from "../../lib/route";
import {
  containerName,
  lineage,
  pathOf,
  placeOf,
  typeOf,
  valueName,
} from "../../lib/timeline/catalog";
import type { Hit } from "../../lib/timeline/hit";
import { between, shift, withMargin } from "../../lib/timeline/range";
import { decimalsFor, lapse, moment, percent, quantity } from "../../lib/timeline/units";
import { Button, IconButton } from "../../ui/controls";
import { Facts } from "../../ui/display";
import { ProblemNotice } from "../../ui/feedback";
import { Actions } from "./Actions";
import type { Pick, Viewing } from "./context";
import type { Point } from "./gestures";
import { Swatch } from "./Legend";
import type { Arranged } from "./state";

/** The pointer must rest for this long before the server is asked. */
const REST_MS = 120;
const MOST_NEIGHBOURS = 4;

type Fact = [string, ComponentChildren];

interface Asked {
  viewing: Viewing;
  arranged: Arranged;
}

function useEntities({ pane, layout }: Arranged, pick: Omit<Pick, "pane">, delayMs: number) {
  const { hit, container, grain } = pick;
  const folded = layout.rows[layout.anchors[container] ?? -1]?.folded;
  const type = hit?.kind === "link" ? hit.type : hit?.row.type;
  const path = timelineUrl("entities", pane.feed.subject, {
    ...rowParams({ [folded && hit ? "folds" : "rows"]: new Set([container]) }),
    ...(hit && { at: hit.kind === "link" ? hit.from : hit.at, within: grain, types: type }),
  });
  // A pointer that moves along one state asks once.
  const key = hit ? JSON.stringify([container, type, hit.from, hit.to]) : path;
  return useLoaded(pane.key + key, async (signal) => {
    await pause(delayMs, signal);
    return get(path, entities, signal);
  });
}

/** Whether it stands for several things. */
function isGathered(hit: Hit): boolean {
  if (hit.kind === "variable") return hit.low !== hit.high || hit.row.folded;
  return hit.kind === "state" ? hit.mixed : hit.count > 1;
}

/** Those that may be what was hit, the likeliest first. */
function candidates(hit: Hit, found: Entity[]): Entity[] {
  const misfit = ({ start, end }: Entity) =>
    hit.kind === "link" ? Math.abs(start - hit.from) + Math.abs(end - hit.to) : 0;
  const astray = (entity: Entity) => Number(hit.kind === "link" && entity.to !== hit.receiver);
  return found
    .filter(({ depth }) => hit.kind !== "state" || depth === hit.depth)
    .sort((a, b) => astray(a) - astray(b) || misfit(a) - misfit(b));
}

function when({ viewing, arranged }: Asked, time: number, grain: number): string {
  const { origin, unit } = viewing;
  const { offset, role } = arranged.pane;
  // A run's times are its own; the hosts' mean something only beside the run's, or as dates.
  const shown = origin === null && role === "run" ? time : time - offset;
  return moment(origin, shown * unit, decimalsFor(grain * unit));
}

function fieldFacts(timeline: Timeline, fields: Entity["fields"]): Fact[] {
  return fields.map(({ name, text }) => {
    const isJob = timeline.kind !== "file" && name === "job" && /^\d+(\.\d+)?$/.test(text);
    const shown = printable(text);
    return [printable(name), isJob ? <a href={href(["jobs", text])}>{shown}</a> : shown];
  });
}

function Heading({ colour, children }: { colour?: number; children: string }) {
  return (
    <h4>
      {colour !== undefined && <Swatch colour={colour} />}
      <span>{printable(children)}</span>
    </h4>
  );
}

function Exact({ entity, grain, ...asked }: Asked & { entity: Entity; grain: number }) {
  const { timeline } = asked.arranged;
  const { kind, start, end, value } = entity;
  const type = typeOf(timeline, entity.type);
  const name = (id: number | null) => id !== null && printable(placeOf(timeline, id));
  const named = timeline.values.find((each) => each.type === entity.type && each.name === value);
  const painted = kind === "variable" ? type : named;
  const fine = Math.min(grain, Math.abs(end - start) / 100 || grain);
  return (
    <>
      <Heading colour={kind === "link" ? undefined : asked.viewing.palette.colourOf(painted)}>
        {entity.number === null ? value || type.name : quantity(entity.number, type.unit)}
      </Heading>
      <Facts
        rows={[
          ["Type", printable(type.name)],
          ["In", kind !== "link" && name(entity.container)],
          ["From", name(entity.from)],
          ["To", name(entity.to)],
          [kind === "event" ? "Time" : "Start", when(asked, start, fine)],
          [
            "Lasts",
            kind !== "event" &&
              lapse((end - start) * asked.viewing.unit) + (entity.open ? " so far" : ""),
          ],
          ["Sums up", entity.count > 1 && count(entity.count)],
          ["Key", printable(entity.key)],
          ...fieldFacts(timeline, entity.fields),
        ]}
      />
    </>
  );
}

/** What the picture alone tells. */
function Rough({ hit, grain, ...asked }: Asked & { hit: Hit; grain: number }) {
  const { timeline } = asked.arranged;
  const place = (id: number) => printable(placeOf(timeline, id));
  const type = typeOf(timeline, hit.kind === "link" ? hit.type : hit.row.type);
  const { palette } = asked.viewing;
  const heading = (value: number, after = "") => (
    <Heading colour={palette.colourOf(timeline.values[value])}>
      {(valueName(timeline, value) || "others") + after}
    </Heading>
  );
  const facts: Fact[] = [["Type", printable(type.name)]];
  let title: ComponentChildren;
  if (hit.kind === "link") {
    const name = valueName(timeline, hit.value) || type.name;
    title = <Heading>{hit.count > 1 ? `${name} × ${count(hit.count)}` : name}</Heading>;
    facts.push(["From", place(hit.sender)], ["To", place(hit.receiver)]);
  } else {
    facts.push(["In", place(hit.row.container) + (hit.row.folded ? " and all in it" : "")]);
  }
  if (hit.kind === "variable") {
    const amount = (value: number) => quantity(value, type.unit);
    const text = amount(hit.mean) + (isGathered(hit) ? " on average" : "");
    title = <Heading colour={palette.colourOf(type)}>{text}</Heading>;
    facts.push(["Range", hit.low !== hit.high && `${amount(hit.low)} to ${amount(hit.high)}`]);
  } else if (hit.kind === "event") {
    title = hit.count > 1 ? <Heading>{plural(hit.count, "event")}</Heading> : heading(hit.value);
  } else if (hit.kind === "state") {
    title = (
      <>
        {heading(hit.value, hit.mixed ? `, ${percent(hit.share)}` : "")}
        {hit.secondShare > 0 && heading(hit.second, `, ${percent(hit.secondShare)}`)}
      </>
    );
  }
  facts.push(["Near", when(asked, hit.kind === "link" ? hit.from : hit.at, grain)]);
  return (
    <>
      {title}
      <Facts rows={facts} />
    </>
  );
}

interface TooltipProps extends Asked {
  hit: Hit;
  grain: number;
  pointer: Point | null;
  stage: DOMRect;
}

function Refined({ hit, grain, ...asked }: Asked & { hit: Hit; grain: number }) {
  const container = hit.kind === "link" ? hit.sender : hit.row.container;
  const found = valueOf(useEntities(asked.arranged, { hit, container, grain }, REST_MS));
  const [entity] = candidates(hit, found?.entities ?? []);
  return entity ? (
    <Exact {...{ ...asked, entity, grain }} />
  ) : (
    <Rough {...{ ...asked, hit, grain }} />
  );
}

export function Tooltip({ pointer, stage, ...props }: TooltipProps) {
  const ref = useRef<HTMLDivElement>(null);
  const [x, y] = [stage.left + (pointer?.x ?? 0), stage.top + (pointer?.y ?? 0)];
  // It opens towards the middle of the window, where there is room whatever its size.
  useLayoutEffect(() => {
    const { clientWidth, clientHeight } = document.documentElement;
    const [across, down] = [x > clientWidth / 2, y > clientHeight / 2];
    const away = (back: boolean) => (back ? "calc(-100% - 14px)" : "14px");
    ref.current?.style.setProperty("translate", `${away(across)} ${away(down)}`);
  });
  return (
    <div ref={ref} class="tooltip details" role="tooltip" style={{ left: x, top: y }}>
      {isGathered(props.hit) ? <Rough {...props} /> : <Refined {...props} />}
    </div>
  );
}

function AboutContainer({ viewing, arranged, id }: Asked & { id: number }) {
  const { view, change, setPick } = viewing;
  const { timeline, pane } = arranged;
  const container = timeline.containers[id];
  if (!container || id === 0) return <Heading>{containerName(timeline, id)}</Heading>;
  const type = typeOf(timeline, container.type).name;
  const above = lineage(timeline, container.parent).map(({ name }) => name);
  const time = (at: number) => Number.isFinite(at) && when({ viewing, arranged }, at, 1e-3);
  const hide = () => {
    change({ hidden: [...view.hidden, pathOf(timeline, id)] });
    setPick(null);
  };
  return (
    <>
      <Heading>{container.name}</Heading>
      <Facts
        rows={[
          ["Type", printable(type)],
          ["In", printable(above.join(" › "))],
          ["Holds", container.children.length && plural(container.children.length, "container")],
          ["Start", time(container.start)],
          ["End", time(container.end)],
        ]}
      />
      <div class="buttons">
        {pane.role !== "load" && (
          <Button onClick={() => change({ only: [`${type}:${container.name}`] })}>Only this</Button>
        )}
        <Button onClick={hide}>Hide</Button>
      </div>
    </>
  );
}

export function Details({ pick, ...asked }: Asked & { pick: Pick }) {
  const { viewing, arranged } = asked;
  const { hit, container, grain } = pick;
  const resource = useEntities(arranged, pick, 0);
  const found = valueOf(resource);
  const gathered = hit !== null && isGathered(hit);
  const likely = hit ? candidates(hit, found?.entities ?? []) : [];
  const shown = likely.slice(0, gathered ? MOST_NEIGHBOURS : 1);
  const owner = found?.containers.find(({ id }) => id === container);
  const { subject } = arranged.pane.feed;
  const zoomTo = ({ start, end }: Entity) =>
    viewing.camera.glide(() => withMargin(shift(between(start, end), -arranged.pane.offset)));
  return (
    <section class="details" aria-label="Details">
      <h3>
        Details
        <IconButton icon="close" label="Close the details" onClick={() => viewing.setPick(null)} />
      </h3>
      {!hit && <AboutContainer {...asked} id={container} />}
      {hit && (gathered || shown.length === 0) && <Rough {...{ ...asked, hit, grain }} />}
      {gathered && shown.length > 0 && <p class="muted">Nearest to the pointer:</p>}
      {shown.map((entity, index) => (
        <div key={index} class={gathered ? "details neighbour" : "details"}>
          <Exact {...{ ...asked, entity, grain }} />
          <div class="buttons">
            {entity.end !== entity.start && (
              <Button onClick={() => zoomTo(entity)}>Zoom to it</Button>
            )}
            <Actions subject={subject} actions={entity.actions} />
          </div>
        </div>
      ))}
      {owner && !hit && <Facts rows={fieldFacts(arranged.timeline, owner.fields)} />}
      {owner && owner.actions.length > 0 && (
        <div class="buttons">
          <Actions subject={subject} actions={owner.actions} />
        </div>
      )}
      <ProblemNotice problem={resource.phase === "failed" ? resource.problem : null} />
    </section>
  );
}
