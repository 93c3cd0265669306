// Tells the user that one of their jobs has ended.

import { useEffect } from "preact/hooks";
import { get, jobUrl } from "../api/client";
import { watchEndings } from "../api/endings";
import { caller, isGuest } from "../api/me";
import { recall, remember } from "../api/storage";
import * as types from "../api/types";
import { printable } from "../lib/bytes";
import { href } from "../lib/route";
import { describeEnd, hasEnded, isFailure } from "../lib/states";
import { Store } from "../lib/store";
import { tell, worded } from "../ui/feedback";
import { useStore } from "../ui/hooks";
import { navigate, route } from "../ui/navigation";

const MANNERS = ["off", "page", "system"] as const;
export type Manner = (typeof MANNERS)[number];

const chosen = new Store(MANNERS.find((manner) => manner === recall("notices")));

export const systemMayNotify = () =>
  "Notification" in window && Notification.permission === "granted";

export function useManner(): Manner {
  const manner = useStore(chosen) ?? (caller().portal ? "page" : "off");
  return manner === "system" && !systemMayNotify() ? "page" : manner;
}

export function chooseManner(manner: Manner): void {
  remember("notices", manner);
  chosen.set(manner);
}

async function notify(id: number, manner: Manner): Promise<void> {
  const job = await get(jobUrl(String(id)), types.job);
  if (!hasEnded(job.state) || (caller().portal && job.user !== caller().name)) return;
  const title = describeEnd({ ...job, name: printable(job.name) });
  const link = href(["jobs", id]);
  const [section, ref] = route.value.path;
  if (section !== "jobs" || ref !== String(id)) {
    const tone = isFailure(job.state) ? "error" : job.state === "done" ? "good" : "info";
    tell({ tone, title, hint: job.reason }, link);
  }
  if (manner !== "system" || document.hasFocus()) return;
  // By its tag, several tabs make one notification.
  const tag = `${location.pathname} ${id} ${job.ended_at ?? ""}`;
  new Notification(title, { body: worded(job.reason), tag }).onclick = () => {
    focus();
    navigate(link);
  };
}

export function useEndNotices(): void {
  const manner = useManner();
  useEffect(() => {
    if (manner === "off" || isGuest()) return undefined;
    return watchEndings(manner === "system", (id) => void notify(id, manner).catch(() => null));
  }, [manner]);
}
