import { useEffect, useState } from "preact/hooks";
import { download, get, jobUrl, request } from "../../api/client";
import { useLoaded, valueOf } from "../../api/resource";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { size, timestamp } from "../../lib/format";
import { imageType } from "../../lib/paths";
import { href } from "../../lib/route";
import { Button, IconButton, Segments } from "../../ui/controls";
import { Empty, Loaded, complain } from "../../ui/feedback";
import { Icon } from "../../ui/Icon";
import { setParams } from "../../ui/navigation";
import type { JobView } from "./context";
import { PathCrumbs } from "./PathCrumbs";

const MAX_TEXT_BYTES = 256 << 10;
const MAX_IMAGE_BYTES = 32 << 20;

type Content =
  { kind: "text"; text: string } | { kind: "image"; blob: Blob } | { kind: "none"; why: string };

async function readContent(
  id: string,
  path: string,
  bytes: number,
  fromEnd: boolean,
  signal: AbortSignal,
): Promise<Content> {
  if (bytes === 0) return { kind: "none", why: "This file is empty" };
  const type = imageType(path);
  if (type) {
    if (bytes > MAX_IMAGE_BYTES) return { kind: "none", why: "This image is too large to show" };
    const image = await request(jobUrl(id, "file", { path, length: MAX_IMAGE_BYTES }), { signal });
    return { kind: "image", blob: new Blob([await image.blob()], { type }) };
  }
  const offset = fromEnd ? Math.max(0, bytes - MAX_TEXT_BYTES) : 0;
  const part = await request(jobUrl(id, "file", { path, offset, length: MAX_TEXT_BYTES }), {
    signal,
  });
  const text = await part.text();
  return text.includes("\0")
    ? { kind: "none", why: "This file is not text" }
    : { kind: "text", text };
}

export function FileView({ job, id, path, params }: JobView & { path: string }) {
  const part = params.part === "end" ? "end" : "start";
  const file = useLoaded(part, async (signal) => {
    const stat = await get(jobUrl(id, "stat", { path, follow: 1 }), types.entry, signal);
    // The listing does not tell where a link leads.
    if (stat.type === "dir") location.replace(href(["jobs", id, "files"], { path }));
    return { stat, content: await readContent(id, path, stat.size, part === "end", signal) };
  });
  const { stat, content } = valueOf(file) ?? {};
  const isText = content?.kind === "text";
  const save = () => download(jobUrl(id, "file", { path })).catch(complain);

  return (
    <div class="card">
      <div class="toolbar">
        <PathCrumbs id={id} root={job.workdir} path={path} />
        {stat && (
          <span class="small muted">
            {size(stat.size)} · {timestamp(stat.modified_at)}
          </span>
        )}
        {isText && (stat?.size ?? 0) > MAX_TEXT_BYTES && (
          <Segments
            label="Part of the file"
            value={part}
            onChange={(value) => setParams({ part: value })}
            choices={[
              ["start", `First ${size(MAX_TEXT_BYTES)}`],
              ["end", `Last ${size(MAX_TEXT_BYTES)}`],
            ]}
          />
        )}
        <IconButton icon="refresh" label="Refresh" onClick={file.reload} />
        {isText && (
          <a class="button plain" href={href(["jobs", id, "plot"], { path })}>
            <Icon name="chart" />
            Plot columns
          </a>
        )}
        <Button icon="download" onClick={() => void save()}>
          Download
        </Button>
      </div>
      <Loaded resource={file}>{(value) => <Body name={printable(path)} {...value} />}</Loaded>
    </div>
  );
}

function Body({ name, content }: { name: string; content: Content }) {
  if (content.kind === "image") return <Picture name={name} blob={content.blob} />;
  if (content.kind === "none") return <Empty icon="file" title={content.why} />;
  return (
    <pre class="file-text" tabIndex={0} role="document" aria-label={name}>
      {content.text}
    </pre>
  );
}

function Picture({ name, blob }: { name: string; blob: Blob }) {
  const [source, setSource] = useState<string | null>();
  useEffect(() => {
    if (blob.type === "image/svg+xml") {
      // SVG can hold scripts. Opened in a tab, a blob: URL would have our origin; data: has none.
      const reader = new FileReader();
      reader.onload = () => setSource(reader.result as string);
      reader.readAsDataURL(blob);
      return () => reader.abort();
    }
    const address = URL.createObjectURL(blob);
    setSource(address);
    return () => URL.revokeObjectURL(address);
  }, [blob]);

  if (source === null) return <Empty icon="image" title="This image is damaged or half written" />;
  return (
    <div class="picture">
      {source && <img src={source} alt={name} onError={() => setSource(null)} />}
    </div>
  );
}
