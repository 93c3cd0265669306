// A program's own panel, in the frame that web/src/sandbox describes.

import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { State, Value } from "../../../../../include/cox-panel";
import { jobUrl } from "../../../api/client";
import { useResource } from "../../../api/resource";
import { ownPanel } from "../../../api/steering";
import { clamp } from "../../../lib/panel/world";
import { Loaded, Notice } from "../../../ui/feedback";
import { useStore } from "../../../ui/hooks";
import { resolveColour, theme } from "../../../ui/theme";
import type { Program } from "./context";
import { PanelHost, type Surroundings } from "./host";

const LEAST_HEIGHT_PX = 120;
const MOST_HEIGHT_PX = 2000;
const MOST_ERROR_CHARACTERS = 500;
const COLOURS = [
  ..."surface sunken hover line line-soft text muted accent accent-fill green red amber".split(" "),
  ...Array.from({ length: 8 }, (_, index) => `series-${index}`),
];

export function OwnPanel(program: Program) {
  const resource = useResource(jobUrl(program.id, "panel"), ownPanel);
  return (
    <Loaded resource={resource}>{({ source }) => <Frame {...program} source={source} />}</Loaded>
  );
}

function Frame({ maySteer, offer, published, source }: Program & { source: string }) {
  const frame = useRef<HTMLIFrameElement>(null);
  const host = useRef<PanelHost>();
  const [height, setHeight] = useState(LEAST_HEIGHT_PX);
  const [error, setError] = useState("");
  const shownTheme = useStore(theme);
  const colours = useMemo(
    () =>
      Object.fromEntries(
        COLOURS.map((name) => [name, resolveColour(document.body, `var(--${name})`)]),
      ),
    // eslint-disable-next-line react-hooks/exhaustive-deps -- the variables follow the theme
    [shownTheme],
  );
  const { step = 0, progress = null, status = null } = published.summary ?? {};
  const params = Object.fromEntries(offer.params.map(({ name, value }) => [name, value as Value]));
  const state: State = {
    ...{ state: offer.state, ranks: offer.ranks, theme: shownTheme },
    ...{ step, progress, status, params },
  };
  const size = clamp(Math.round((frame.current?.clientWidth ?? 0) * devicePixelRatio), 256, 2048);
  const around = useRef<Surroundings>({ state, maySteer, colours, size, setHeight, setError });
  around.current = { state, maySteer, colours, size, setHeight, setError };

  const stateText = JSON.stringify(state);
  useEffect(() => host.current?.refresh(), [stateText]);
  useEffect(() => () => host.current?.close(), []);
  const connect = () => {
    const { port1, port2 } = new MessageChannel();
    host.current?.close();
    host.current = new PanelHost(port1, published, () => around.current, source);
    frame.current?.contentWindow?.postMessage(null, "*", [port2]);
  };

  return (
    <>
      {error && (
        <div class="card-body">
          <Notice
            tone="error"
            title={`the program’s panel failed: ${error.slice(0, MOST_ERROR_CHARACTERS)}`}
          />
        </div>
      )}
      <iframe
        ref={frame}
        title="The program’s own panel"
        src="sandbox.html"
        sandbox="allow-scripts"
        style={{ height: clamp(height, LEAST_HEIGHT_PX, MOST_HEIGHT_PX) }}
        onLoad={connect}
      />
    </>
  );
}
