// Decides between the pages that let one in and the console itself.

import type { ComponentChildren } from "preact";
import { useLoaded } from "../../api/resource";
import { credential, hasLogin, invitation, loss, setLink } from "../../api/token";
import { identify } from "../../api/users";
import { Button } from "../../ui/controls";
import { Failed, Loading } from "../../ui/feedback";
import { useStore } from "../../ui/hooks";
import { navigate } from "../../ui/navigation";
import { Door } from "./Door";
import { Invitation } from "./Invitation";
import { SignIn } from "./SignIn";

export function Entry({ children }: { children: ComponentChildren }) {
  const held = useStore(credential);
  const lost = useStore(loss);
  const invited = useStore(invitation);
  if (invited) return <Invitation key={invited} secret={invited} />;
  if (held) return <Identified key={held.secret}>{children}</Identified>;
  return lost === "link" ? <LinkEnded /> : <SignIn />;
}

function Identified({ children }: { children: ComponentChildren }) {
  // No event tells of a change, but each new connection asks again.
  const resource = useLoaded("me", identify, { staleOn: () => false });
  if (resource.phase === "loading") return <Loading />;
  if (resource.phase === "failed") {
    return <Failed problem={resource.problem} retry={resource.reload} />;
  }
  return <>{children}</>;
}

export function leaveLink(): void {
  setLink(null);
  navigate("#/");
}

function LinkEnded() {
  return (
    <Door title="This link no longer works">
      <p class="muted">
        It has expired, has been revoked, or was cut short. Ask whoever shared it with you for a new
        one.
      </p>
      <Button onClick={leaveLink}>{hasLogin() ? "Go to your jobs" : "Sign in"}</Button>
    </Door>
  );
}
