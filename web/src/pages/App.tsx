import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { connection, followEvents, isNews } from "../api/live";
import { caller, isGuest, isTrusted, known } from "../api/me";
import { useOptional } from "../api/resource";
import * as types from "../api/types";
import { Problem } from "../lib/problem";
import type { Route } from "../lib/route";
import { Empty, Notice, Toast } from "../ui/feedback";
import { useStore, useTitle } from "../ui/hooks";
import { route } from "../ui/navigation";
import { Account } from "./account/Account";
import { Catalogue } from "./catalogue/Catalogue";
import { useEndNotices } from "./endings";
import { Entry } from "./entry/Entry";
import { Hosts } from "./hosts/Hosts";
import { JobPage } from "./job/JobPage";
import { Jobs } from "./Jobs";
import { Machines } from "./Machines";
import { Queues } from "./Queues";
import { isClosed } from "./sections";
import { Submit } from "./Submit";
import { TimelinePage } from "./timeline/Viewer";
import { TopBar } from "./TopBar";
import { Usage } from "./usage/Usage";

export function App() {
  return (
    <Entry>
      <Console />
    </Entry>
  );
}

function Console() {
  useStore(known);
  const view = useStore(route);
  const link = useStore(connection);
  const server = useOptional(isTrusted() && "/server", types.server, {
    staleOn: isNews,
    gapMs: 1000,
  });
  const main = useRef<HTMLElement>(null);
  const page = view.path.slice(0, 2).join("/");

  useEffect(followEvents, []);
  useEndNotices();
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

function Page({ view: { path, params }, server }: { view: Route; server?: types.Server }) {
  const [section = "jobs", ref, tab = ""] = path;
  if (isGuest()) {
    // Whatever the address says, a link has one job.
    const job = String(caller().job);
    const own = section === "jobs" && ref?.split(".")[0] === job;
    const jobRef = own ? ref : job;
    return <JobPage key={jobRef} jobRef={jobRef} tab={own ? tab : ""} params={params} />;
  }
  if (isClosed(section)) return <Missing title="This page is for the owner and developers" />;
  if (section === "jobs" && ref)
    return <JobPage key={ref} jobRef={ref} tab={tab} params={params} />;
  if (section === "jobs") return <Jobs params={params} server={server} />;
  if (section === "submit") return <Submit home={server?.user_home} />;
  if (section === "catalogue") return <Catalogue app={ref} params={params} />;
  if (section === "machines") return <Machines params={params} />;
  if (section === "hosts") return <Hosts params={params} />;
  if (section === "queues") return <Queues />;
  if (section === "timeline") return <TimelinePage />;
  if (section === "usage") return <Usage params={params} />;
  if (section === "account") return <Account tab={ref} params={params} />;
  return <Missing title="There is no such page" />;
}

function Missing({ title }: { title: string }) {
  useTitle("Not found");
  return (
    <Empty icon="lost" title={title}>
      <a href="#/jobs">Go to the jobs</a>
    </Empty>
  );
}
