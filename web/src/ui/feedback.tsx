// How the console says that something is loading, empty, wrong or done.

import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import type { Resource } from "../api/resource";
import { printable } from "../lib/bytes";
import { sentence } from "../lib/format";
import { toProblem, type Problem } from "../lib/problem";
import { Store } from "../lib/store";
import { Button, IconButton } from "./controls";
import { useStore } from "./hooks";
import { Icon, type IconName } from "./Icon";

export type Tone = "info" | "good" | "warning" | "error";

const TONE_ICONS = { info: "info", good: "done", warning: "alert", error: "failed" } as const;

/** A message of the server's, ready to show. */
export const worded = (message: string) => sentence(printable(message));

/** Hints set commands between backticks. */
function Hint({ text }: { text: string }) {
  const parts = worded(text).split(/`([^`]+)`/);
  return <p>{parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</p>;
}

interface NoticeProps {
  tone: Tone;
  title: string;
  hint?: string | null;
  children?: ComponentChildren;
}

export function Notice({ tone, title, hint, children }: NoticeProps) {
  return (
    <div class={`notice ${tone}`} role={tone === "error" ? "alert" : "status"}>
      <Icon name={TONE_ICONS[tone]} />
      <div>
        <p class="notice-title">{worded(title)}</p>
        {hint && <Hint text={hint} />}
        {children}
      </div>
    </div>
  );
}

/** `shown` names the fields that show their own reasons. */
export function ProblemNotice({ problem, shown }: { problem: Problem | null; shown?: string[] }) {
  if (shown?.some((name) => problem?.fields[name])) return null;
  return problem && <Notice tone="error" title={problem.message} hint={problem.hint} />;
}

interface EmptyProps {
  icon: IconName;
  title: string;
  children?: ComponentChildren;
}

export function Empty({ icon, title, children }: EmptyProps) {
  return (
    <div class="empty">
      <span class="empty-icon">
        <Icon name={icon} />
      </span>
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Loading() {
  return (
    <div class="loading" role="status" aria-label="Loading">
      <span />
      <span />
      <span />
    </div>
  );
}

export function Failed({ problem, retry }: { problem: Problem; retry: () => void }) {
  return (
    <div role="alert">
      <Empty icon="alert" title={worded(problem.message)}>
        {problem.hint && <Hint text={problem.hint} />}
        <Button icon="refresh" onClick={retry}>
          Try again
        </Button>
      </Empty>
    </div>
  );
}

interface LoadedProps<T> {
  resource: Resource<T>;
  children: (value: T, at: number) => ComponentChildren;
}

export function Loaded<T>({ resource, children }: LoadedProps<T>) {
  if (resource.phase === "loading") return <Loading />;
  if (resource.phase === "failed") {
    return <Failed problem={resource.problem} retry={resource.reload} />;
  }
  return <>{children(resource.value, resource.at)}</>;
}

const TOAST_MS = 5000;
const toast = new Store<NoticeProps | null>(null);

export const announce = (title: string) => tell({ tone: "good", title });

/** An error stays until it is dismissed. */
export function tell(notice: NoticeProps, link?: string): void {
  const open = (
    <a href={link} onClick={() => toast.set(null)}>
      Open it
    </a>
  );
  const shown = { ...notice, children: link && open };
  toast.set(shown);
  if (notice.tone === "error") return;
  setTimeout(() => {
    if (toast.value === shown) toast.set(null);
  }, TOAST_MS);
}

export function complain(error: unknown): void {
  const { message, hint } = toProblem(error);
  tell({ tone: "error", title: message, hint });
}

export function Toast() {
  const shown = useStore(toast);
  useEffect(() => () => toast.set(null), []); // it is not for the next to sign in
  return (
    <div aria-live="polite">
      {shown && (
        <div class="toast">
          <Notice {...shown} />
          <IconButton icon="close" label="Dismiss" onClick={() => toast.set(null)} />
        </div>
      )}
    </div>
  );
}
