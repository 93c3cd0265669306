import { sendAsStranger } from "../../api/client";
import { useLoaded } from "../../api/resource";
import { hasLogin, setInvitation } from "../../api/token";
import { offered, signIn } from "../../api/users";
import { Button, Field } from "../../ui/controls";
import { Loaded, Notice, ProblemNotice } from "../../ui/feedback";
import { Form } from "../../ui/Form";
import { useAction } from "../../ui/hooks";
import { useNewPassword } from "../NewPassword";
import { Door } from "./Door";

const leave = () => setInvitation(null);

export function Invitation({ secret }: { secret: string }) {
  const resource = useLoaded(secret, () =>
    sendAsStranger("/invitations/check", { invitation: secret }, offered),
  );
  if (resource.phase === "loading") return null;
  if (resource.phase === "failed" && resource.problem.status === 404) {
    return (
      <Door title="This invitation is no longer good">
        <p class="muted">
          It has been used, has expired, or was cut short. If you have chosen a password already,
          sign in with it. Otherwise ask for a new invitation.
        </p>
        <Button tone="primary" onClick={leave}>
          {hasLogin() ? "Go to your jobs" : "Sign in"}
        </Button>
      </Door>
    );
  }
  return (
    <Door title="Welcome to Coxswain">
      <Loaded resource={resource}>{(offer) => <Accept secret={secret} {...offer} />}</Loaded>
    </Door>
  );
}

function Accept({ secret, name, role }: { secret: string } & ReturnType<typeof offered>) {
  const action = useAction();
  const password = useNewPassword(action.problem);
  const accept = async () => {
    await signIn("/invitations/accept", { invitation: secret, password: password.take() });
  };
  return (
    <Form focused action={action} onSubmit={accept}>
      <p class="muted">
        You are invited as {role === "owner" ? "the" : "a"} {role}. Choose a password, and you can
        sign in from any browser.
      </p>
      {hasLogin() && (
        <Notice
          tone="warning"
          title="this browser is signed in already"
          hint="accepting replaces that login"
        >
          <button type="button" class="link" onClick={leave}>
            Keep it, and leave the invitation unused
          </button>
        </Notice>
      )}
      <Field readOnly label="Name" autocomplete="username" value={name} onChange={() => null} />
      {password.fields}
      <ProblemNotice problem={action.problem} shown={["password", "again"]} />
      <Button type="submit" tone="primary" aria-busy={action.busy}>
        Join
      </Button>
    </Form>
  );
}
