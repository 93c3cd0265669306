// What passes through each switch, as `cox top` sums it.

import { useEffect, useRef } from "preact/hooks";
import { get, jsonLines, request } from "../../api/client";
import { keepReading } from "../../api/live";
import { useLoaded, valueOf } from "../../api/resource";
import { anything } from "../../api/shape";
import { timelineUrl, top } from "../../api/timeline";
import { quantity } from "../../lib/timeline/units";

type Switch = ReturnType<typeof top>["switches"][number];

/** Reloads a resource whenever the hosts' timeline grows. */
export function useSamples(wanted: boolean, reloadResource: () => void): void {
  const reload = useRef(reloadResource).current;
  useEffect(() => {
    if (!wanted) return undefined;
    const follow = async (signal: AbortSignal) => {
      const path = timelineUrl("follow", { source: "hosts", filter: [] });
      const lines = jsonLines(await request(path, { signal }), anything);
      while (!(await lines.next()).done) reload();
      return "again" as const;
    };
    return keepReading(follow, () => undefined);
  }, [wanted, reload]);
}

export function useSwitches(wanted: boolean): Switch[] {
  const load = async (signal: AbortSignal) =>
    wanted ? (await get("/top", top, signal)).switches : [];
  const resource = useLoaded(String(wanted), load, { gapMs: 2000 });
  useSamples(wanted, resource.reload);
  return valueOf(resource) ?? [];
}

export function Traffic({ of }: { of?: Switch }) {
  const { "network.in": received, "network.out": sent } = of?.readings ?? {};
  if (typeof received !== "number" || typeof sent !== "number") return null;
  return (
    <span class="small traffic">
      <b>{quantity(received, "bytes/s")}</b> in, <b>{quantity(sent, "bytes/s")}</b> out
    </span>
  );
}
