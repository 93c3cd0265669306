import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { download, jobUrl } from "../../api/client";
import { NO_OUTPUT, followOutput, type Output } from "../../api/output";
import { count, size } from "../../lib/format";
import { href } from "../../lib/route";
import type { Line, Span } from "../../lib/scrollback";
import { hasEnded } from "../../lib/states";
import { Button, Checkbox, Search } from "../../ui/controls";
import { Card } from "../../ui/display";
import { Empty, Loading, Notice, ProblemNotice, complain } from "../../ui/feedback";
import { setParams } from "../../ui/navigation";
import { isMany, isTask, type JobView } from "./context";

const TAIL_BYTES = 256 << 10;
const MIN_TAIL_BYTES = 512;
const PREVIEW_BYTES = 8 << 10;
const PREVIEW_LINES = 40;

function useOutput(view: JobView, tailBytes: number): Output {
  const [output, setOutput] = useState(NO_OUTPUT);
  const { id: ref, job } = view;
  const maySkip = !isMany(view) && !hasEnded(job.state);
  const source = useRef({ jobId: job.id, ref, tailBytes, maySkip });
  source.current.maySkip = maySkip;
  useEffect(() => followOutput(source.current, setOutput), []);
  return output;
}

// Preact skips a node that it has seen before, so only lines that changed cost anything.
const drawn = new WeakMap<Span[], VNode>();

function drawLine({ id, task, spans }: Line, labelled: boolean): VNode {
  const node = drawn.get(spans) ?? (
    <div key={id} data-task={labelled ? task : undefined}>
      {spans.map(({ text, style }) => (style ? <span class={style}>{text}</span> : text))}
    </div>
  );
  drawn.set(spans, node);
  return node;
}

function NoLines({ output, filtered }: { output: Output; filtered?: boolean }) {
  if (output.problem?.final) return null;
  if (output.phase === "loading") return <Loading />;
  if (filtered) return <Empty icon="search" title="No lines match" />;
  const ended = output.phase === "ended";
  return <Empty icon="terminal" title={ended ? "It wrote no output" : "No output yet"} />;
}

export function Log(view: JobView) {
  const { job, id, params } = view;
  const { filter = "", wrap } = params;
  const many = isMany(view) || (!isTask(view) && job.spawned > 0);
  const sharers = many && job.output_bytes > TAIL_BYTES ? job.tasks.total : 1;
  const tailBytes = Math.max(MIN_TAIL_BYTES, Math.floor(TAIL_BYTES / sharers));
  const output = useOutput(view, tailBytes);
  const [startedLate] = useState(job.output_bytes > (many ? TAIL_BYTES : tailBytes));
  const [following, setFollowing] = useState(true);
  const pane = useRef<HTMLDivElement>(null);
  const lastTop = useRef(0);

  const wanted = filter.toLowerCase();
  const matches = ({ spans }: Line) =>
    spans.reduce((line, { text }) => line + text.toLowerCase(), "").includes(wanted);
  const lines = wanted ? output.lines.filter(matches) : output.lines;

  useLayoutEffect(() => {
    if (!following || !pane.current) return;
    pane.current.scrollTop = pane.current.scrollHeight;
    lastTop.current = pane.current.scrollTop;
  });
  const onScroll = ({ currentTarget: box }: { currentTarget: HTMLElement }) => {
    if (box.scrollHeight - box.scrollTop - box.clientHeight < 8) setFollowing(true);
    else if (box.scrollTop < lastTop.current) setFollowing(false);
    lastTop.current = box.scrollTop;
  };

  return (
    <div class="stack">
      {output.problem?.final && <ProblemNotice problem={output.problem} />}
      {output.warning && <Notice tone="warning" title={output.warning} />}
      <div class="card log-card">
        <div class="toolbar">
          <Search
            label="Filter lines"
            value={filter}
            onChange={(value) => setParams({ filter: value })}
          />
          <Checkbox
            label="Wrap"
            value={wrap !== "0"}
            onChange={(on) => setParams({ wrap: on ? null : 0 })}
          />
          <span class="push small muted">
            {(startedLate || output.overflowed) &&
              `The last ${count(output.lines.length)} lines of `}
            {size(job.output_bytes)}
          </span>
          <Button icon="download" onClick={() => void download(jobUrl(id, "logs")).catch(complain)}>
            Download
          </Button>
        </div>
        <div
          ref={pane}
          class={wrap === "0" ? "log" : "log wrapped"}
          role="log"
          aria-label="Output"
          aria-live="off"
          tabIndex={0}
          onScroll={onScroll}
        >
          {lines.length > 0 ? (
            lines.map((line) => drawLine(line, many))
          ) : (
            <NoLines output={output} filtered={output.lines.length > 0} />
          )}
        </div>
        {!following && (
          <div class="jump">
            <Button icon="down" tone="primary" onClick={() => setFollowing(true)}>
              Follow the end
            </Button>
          </div>
        )}
      </div>
    </div>
  );
}

export function LogPreview(view: JobView) {
  const output = useOutput(view, PREVIEW_BYTES);
  return (
    <Card flush title="Latest output" aside={<a href={href(["jobs", view.id, "log"])}>Open log</a>}>
      <div class="log-preview">
        {output.lines.length > 0 ? (
          <div class="log wrapped">
            {output.lines.slice(-PREVIEW_LINES).map((line) => drawLine(line, false))}
          </div>
        ) : (
          <NoLines output={output} />
        )}
      </div>
    </Card>
  );
}
