import { useState } from "preact/hooks";
import { get } from "../../api/client";
import { useLoaded, valueOf } from "../../api/resource";
import { loss, takeSecret } from "../../api/token";
import { health, signIn } from "../../api/users";
import { Problem } from "../../lib/problem";
import { linkOfPaste } from "../../lib/route";
import { Button, Field } from "../../ui/controls";
import { Notice, ProblemNotice } from "../../ui/feedback";
import { Form } from "../../ui/Form";
import { useAction, useStore } from "../../ui/hooks";
import { Door } from "./Door";

/** The address is left alone, so that the view it names opens afterwards. */
export function SignIn() {
  const server = useLoaded("health", (signal) => get("/health", health, signal));
  const [pasting, setPasting] = useState(loss.value === "wrong");
  if (server.phase === "loading") return null;
  const portal = valueOf(server)?.portal ?? false;
  const withPassword = portal && !pasting;
  return (
    <Door title={withPassword ? "Sign in to Coxswain" : "Connect to Coxswain"}>
      {withPassword ? <ByPassword /> : <ByLink />}
      {portal && (
        <button type="button" class="link small" onClick={() => setPasting(!pasting)}>
          {pasting ? "Use a name and password" : "Use a link or a token"}
        </button>
      )}
    </Door>
  );
}

function ByPassword() {
  const expired = useStore(loss) === "expired";
  const [name, setName] = useState("");
  const [password, setPassword] = useState("");
  const action = useAction();
  const submit = async () => {
    if (!name.trim() || !password) throw new Problem("give your name and your password");
    await signIn("/login", { name: name.trim(), password });
  };
  return (
    <Form focused action={action} onSubmit={submit}>
      {expired && !action.problem && (
        <Notice
          tone="info"
          title="your login has expired, or was ended"
          hint="your jobs carry on. Sign in to return to where you were"
        />
      )}
      <ProblemNotice problem={action.problem} />
      <Field label="Name" autocomplete="username" value={name} onChange={setName} />
      <Field
        label="Password"
        type="password"
        autocomplete="current-password"
        help="If you have none or have forgotten it, ask this server’s owner for an invitation."
        value={password}
        onChange={setPassword}
      />
      <Button type="submit" tone="primary" aria-busy={action.busy}>
        Sign in
      </Button>
    </Form>
  );
}

function ByLink() {
  const refused = useStore(loss) !== null;
  const [pasted, setPasted] = useState("");
  const action = useAction();
  const submit = () =>
    takeSecret(linkOfPaste(pasted))
      ? Promise.resolve()
      : Promise.reject(new Problem("that holds no token", "the link ends in #token=…"));
  return (
    <Form action={action} onSubmit={submit}>
      <p class="muted">
        This console can run programs as you, so it opens only with your private link. To get it,
        run this where your jobs are:
      </p>
      <pre class="snippet">cox web</pre>
      <ProblemNotice problem={action.problem} />
      {refused && !action.problem && (
        <Notice
          tone="error"
          title="the server did not accept that token"
          hint="it may be cut short, or belong to another server"
        />
      )}
      <Field
        label="Paste the link"
        code
        placeholder="http://127.0.0.1:8750/#token=…"
        value={pasted}
        onChange={setPasted}
      />
      <Button type="submit" tone="primary">
        Connect
      </Button>
    </Form>
  );
}
