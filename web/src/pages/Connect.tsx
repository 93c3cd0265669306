import { useState } from "preact/hooks";
import { setToken, tokenRefused } from "../api/token";
import { tokenOfPaste } from "../lib/route";
import { Button, Field } from "../ui/controls";
import { Notice } from "../ui/feedback";
import { useStore, useTitle } from "../ui/hooks";

export function Connect() {
  useTitle("Connect");
  const refused = useStore(tokenRefused);
  const [pasted, setPasted] = useState("");
  const [unreadable, setUnreadable] = useState(false);

  const submit = (event: Event) => {
    event.preventDefault();
    const value = tokenOfPaste(pasted);
    if (value) setToken(value);
    else setUnreadable(true);
  };

  return (
    <main class="connect">
      <form class="card card-body stack" onSubmit={submit}>
        <img src="icon.svg" alt="" width="44" height="44" />
        <h1>Connect to Coxswain</h1>
        <p class="muted">
          This console can run programs as you, so it opens only with your private link. To get it,
          run this where your jobs are:
        </p>
        <pre class="snippet">cox web</pre>
        {unreadable ? (
          <Notice tone="error" title="that holds no token" hint="the link ends in #token=…" />
        ) : (
          refused && (
            <Notice
              tone="error"
              title="the server did not accept that token"
              hint="it may be cut short, or belong to another server"
            />
          )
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
      </form>
    </main>
  );
}
