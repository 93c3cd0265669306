// The user's own settings and, for the owner, everybody's.

import { caller, isOwner } from "../../api/me";
import { signOut } from "../../api/users";
import { printable } from "../../lib/bytes";
import { sentence } from "../../lib/format";
import { href, type Route } from "../../lib/route";
import { Button } from "../../ui/controls";
import { useTitle } from "../../ui/hooks";
import { Audit } from "./Audit";
import { Notices } from "./Notices";
import { Profile } from "./Profile";
import { Users } from "./Users";

const PROFILE = { path: "", label: "Account", Content: Profile };
const OWN = [PROFILE, { path: "notices", label: "Notices", Content: Notices }];
const OWNERS = [
  { path: "users", label: "Users", Content: Users },
  { path: "audit", label: "Audit log", Content: Audit },
];

export function Account({ tab, params }: { tab?: string; params: Route["params"] }) {
  const tabs = isOwner() ? [...OWN, ...OWNERS] : OWN;
  const current = tabs.find(({ path }) => path === tab) ?? PROFILE;
  useTitle(current.label);
  return (
    <div class="account">
      <div class="page-head">
        <div class="row">
          <h1 class="clip">{printable(caller().name)}</h1>
          <span class="chip">{sentence(caller().role)}</span>
        </div>
        <Button onClick={signOut}>Sign out</Button>
      </div>
      <nav class="tabs" aria-label="Settings">
        {tabs.map(({ path, label }, index) => (
          <a
            key={path}
            href={href(["account", path])}
            aria-current={path === current.path ? "page" : undefined}
            aria-keyshortcuts={String(index + 1)}
          >
            {label}
          </a>
        ))}
      </nav>
      <current.Content params={params} />
    </div>
  );
}
