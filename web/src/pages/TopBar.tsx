import { useState } from "preact/hooks";
import { connection } from "../api/live";
import { caller, isGuest, isOwner, isTrusted } from "../api/me";
import { hasLogin } from "../api/token";
import type * as types from "../api/types";
import { signOut } from "../api/users";
import { printable } from "../lib/bytes";
import { timestamp } from "../lib/format";
import { Problem } from "../lib/problem";
import { Button, IconButton } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { useStore } from "../ui/hooks";
import { Icon } from "../ui/Icon";
import { SHORTCUTS } from "../ui/shortcuts";
import { theme, toggleTheme } from "../ui/theme";
import { leaveLink } from "./entry/Entry";
import { listedSections } from "./sections";

export function TopBar({ section, server }: { section: string; server?: types.Server }) {
  const [helping, setHelping] = useState(false);
  const link = useStore(connection);
  const status = link instanceof Problem ? "disconnected" : link;
  const dark = useStore(theme) === "dark";
  const current = (name: string) => (section === name ? "page" : undefined);
  const { name, portal, expires_at: expiry } = caller();
  return (
    <header class="top" data-portal={portal}>
      <div class="top-inner">
        <a class="brand" href="#/jobs" aria-label="Coxswain">
          <img src="icon.svg" alt="" width="26" height="26" />
          <span class="wide">Coxswain</span>
        </a>
        {isGuest() ? (
          <span class="muted clip">
            Shared with you{expiry && ` until ${timestamp(expiry).slice(0, -3)}`}
          </span>
        ) : (
          <nav aria-label="Sections">
            {listedSections().map(({ path, label, key }) => (
              <a key={path} href={`#/${path}`} aria-current={current(path)} aria-keyshortcuts={key}>
                {label}
              </a>
            ))}
          </nav>
        )}
        <span
          class="connection push"
          data-status={status}
          role="img"
          aria-label={status}
          title={status}
        >
          <span class="wide">{server && !portal && printable(server.host)}</span>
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
        {isGuest() ? (
          <Button aria-label={hasLogin() ? "Your jobs" : "Sign in"} icon="user" onClick={leaveLink}>
            <span class="wide">{hasLogin() ? "Your jobs" : "Sign in"}</span>
          </Button>
        ) : (
          <>
            {portal && (
              <a
                class="button plain who"
                href="#/account"
                aria-label="Account"
                title="Your account"
              >
                <Icon name="user" />
                <span class="wide clip">{printable(name)}</span>
              </a>
            )}
            <a
              class="button primary"
              href={isTrusted() ? "#/submit" : "#/catalogue"}
              aria-label="New job"
              aria-keyshortcuts="n"
            >
              <Icon name="plus" />
              <span class="wide">New job</span>
            </a>
          </>
        )}
      </div>
      {helping && <Help version={server?.version} onClose={() => setHelping(false)} />}
    </header>
  );
}

function Help({ version, onClose }: { version?: string; onClose: () => void }) {
  const shortcuts = [
    ...listedSections().map(({ key, label }) => [key, label] as const),
    ...(isGuest() ? [] : [["n", "New job"] as const]),
    ...SHORTCUTS,
  ];
  return (
    <Dialog title="Keyboard shortcuts" onClose={onClose}>
      <dl class="shortcuts" tabIndex={-1} autofocus>
        {shortcuts.map(([keys, meaning]) => (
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
          {isOwner() && (
            <>
              {" · "}
              <a href="#/account/users" onClick={onClose}>
                Invite people
              </a>
            </>
          )}
        </span>
        {!isGuest() && (
          <span class="push">
            <Button onClick={signOut}>Sign out</Button>
          </span>
        )}
      </div>
    </Dialog>
  );
}
