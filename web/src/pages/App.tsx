import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { connection, followEvents, isNews } from "../api/live";
import { useResource, valueOf } from "../api/resource";
import { setToken, token } from "../api/token";
import * as types from "../api/types";
import { printable } from "../lib/bytes";
import { Problem } from "../lib/problem";
import type { Route } from "../lib/route";
import { Button, IconButton } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { Empty, Notice, Toast } from "../ui/feedback";
import { useStore, useTitle } from "../ui/hooks";
import { Icon } from "../ui/Icon";
import { route } from "../ui/navigation";
import { SHORTCUTS } from "../ui/shortcuts";
import { theme, toggleTheme } from "../ui/theme";
import { Connect } from "./Connect";
import { Hosts } from "./hosts/Hosts";
import { JobPage } from "./job/JobPage";
import { Jobs } from "./Jobs";
import { Queues } from "./Queues";
import { Submit } from "./Submit";
import { TimelinePage } from "./timeline/Viewer";
import { Usage } from "./usage/Usage";

export function App() {
  const current = useStore(token);
  return current === null ? <Connect /> : <Console key={current} />;
}

function Console() {
  const view = useStore(route);
  const link = useStore(connection);
  const server = valueOf(useResource("/server", types.server, { staleOn: isNews, gapMs: 1000 }));
  const main = useRef<HTMLElement>(null);
  const page = view.path.slice(0, 2).join("/");

  useEffect(followEvents, []);
  // A new page starts at its top, for the eye and for the keyboard.
  useLayoutEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page]);

  return (
    <>
      <TopBar section={view.path[0] ?? "jobs"} server={server} />
      <main ref={main} tabIndex={-1}>
        <div class="banners">
          {link instanceof Problem && (
            <Notice tone="warning" title={`disconnected: ${link.message}`} hint={link.hint}>
              <p>Running jobs carry on. This page shows what it last knew, and keeps trying.</p>
            </Notice>
          )}
          {server?.problems.map((problem) => (
            <Notice key={problem} tone="error" title={problem} />
          ))}
        </div>
        <Page view={view} server={server} />
      </main>
      <Toast />
    </>
  );
}

function Page({ view, server }: { view: Route; server?: types.Server }) {
  const [section = "jobs", ref, tab = ""] = view.path;
  if (section === "jobs" && ref) {
    return <JobPage key={ref} jobRef={ref} tab={tab} params={view.params} />;
  }
  if (section === "jobs") return <Jobs params={view.params} server={server} />;
  if (section === "submit") return <Submit home={server?.user_home} />;
  if (section === "hosts") return <Hosts params={view.params} />;
  if (section === "queues") return <Queues />;
  if (section === "timeline") return <TimelinePage />;
  if (section === "usage") return <Usage params={view.params} />;
  return <NotFound />;
}

function NotFound() {
  useTitle("Not found");
  return (
    <Empty icon="lost" title="There is no such page">
      <a href="#/jobs">Go to the jobs</a>
    </Empty>
  );
}

function TopBar({ section, server }: { section: string; server?: types.Server }) {
  const [helping, setHelping] = useState(false);
  const link = useStore(connection);
  const status = link instanceof Problem ? "disconnected" : link;
  const dark = useStore(theme) === "dark";
  const current = (name: string) => (section === name ? "page" : undefined);
  return (
    <header class="top">
      <div class="top-inner">
        <a class="brand" href="#/jobs" aria-label="Coxswain">
          <img src="icon.svg" alt="" width="26" height="26" />
          <span class="wide">Coxswain</span>
        </a>
        <nav aria-label="Sections">
          <a href="#/jobs" aria-current={current("jobs")} aria-keyshortcuts="l">
            Jobs
          </a>
          <a href="#/hosts" aria-current={current("hosts")} aria-keyshortcuts="h">
            Hosts
          </a>
          <a href="#/queues" aria-current={current("queues")} aria-keyshortcuts="q">
            Queues
          </a>
          <a href="#/timeline" aria-current={current("timeline")} aria-keyshortcuts="v">
            Timeline
          </a>
          <a href="#/usage" aria-current={current("usage")} aria-keyshortcuts="u">
            Usage
          </a>
        </nav>
        <span
          class="connection push"
          data-status={status}
          role="img"
          aria-label={status}
          title={status}
        >
          <span class="wide">{server && printable(server.host)}</span>
        </span>
        <IconButton
          icon={dark ? "sun" : "moon"}
          label={dark ? "Switch to light" : "Switch to dark"}
          aria-keyshortcuts="t"
          onClick={toggleTheme}
        />
        <IconButton
          icon="info"
          label="Shortcuts and version"
          aria-keyshortcuts="?"
          onClick={() => setHelping(true)}
        />
        <a class="button primary" href="#/submit" aria-label="New job" aria-keyshortcuts="n">
          <Icon name="plus" />
          <span class="wide">New job</span>
        </a>
      </div>
      {helping && <Help version={server?.version} onClose={() => setHelping(false)} />}
    </header>
  );
}

function Help({ version, onClose }: { version?: string; onClose: () => void }) {
  return (
    <Dialog title="Keyboard shortcuts" onClose={onClose}>
      <dl class="shortcuts" tabIndex={-1} autofocus>
        {SHORTCUTS.map(([keys, meaning]) => (
          <div key={keys}>
            <dt>
              {keys.split(" ").map((key) => (
                <kbd key={key}>{key}</kbd>
              ))}
            </dt>
            <dd>{meaning}</dd>
          </div>
        ))}
      </dl>
      <div class="row">
        <span class="muted">
          Coxswain {version} · <a href="api/v1/openapi.json">API</a>
        </span>
        <span class="push">
          <Button onClick={() => setToken(null)}>Sign out</Button>
        </span>
      </div>
    </Dialog>
  );
}
