import { useState } from "preact/hooks";
import { download, jobUrl, remove } from "../../api/client";
import { useResource, valueOf } from "../../api/resource";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { count, size } from "../../lib/format";
import { imageType, joinPath, mayHoldColumns, sortEntries } from "../../lib/paths";
import { href } from "../../lib/route";
import { Button, FilePicker, IconButton, Search } from "../../ui/controls";
import { FormDialog } from "../../ui/Dialog";
import { Ago } from "../../ui/display";
import { Empty, Loaded, announce, complain } from "../../ui/feedback";
import { Icon, type IconName } from "../../ui/Icon";
import { setParams } from "../../ui/navigation";
import { about, mayWrite, type JobView } from "./context";
import { FileView } from "./FileView";
import { PathCrumbs } from "./PathCrumbs";
import { useUploads } from "./Uploads";

const ROWS_AT_ONCE = 200;
const LISTING_GAP_MS = 2000;

export function Files(view: JobView) {
  const { path = "", file } = view.params;
  if (file) return <FileView key={file} {...view} path={file} />;
  return <Directory key={path} {...view} path={path} />;
}

type DirectoryProps = JobView & { path: string };

function Directory(props: DirectoryProps) {
  const { job, id, path, params } = props;
  const [edits, setEdits] = useState(0);
  const address = jobUrl(id, "files", { path });
  const listing = useResource(address, types.listing, {
    staleOn: about(job),
    gapMs: LISTING_GAP_MS,
    revision: edits,
  });
  const refresh = () => setEdits((n) => n + 1);
  const uploads = useUploads(id, path, refresh);
  const [doomed, setDoomed] = useState<types.Entry | null>(null);
  const [dragging, setDragging] = useState(false);

  const drop = (event: DragEvent) => {
    setDragging(false);
    if (mayWrite(job)) uploads.start([...(event.dataTransfer?.files ?? [])]);
  };

  return (
    <div
      class={dragging ? "card files dragging" : "card files"}
      onDragOver={(event) =>
        setDragging(mayWrite(job) && !!event.dataTransfer?.types.includes("Files"))
      }
      onDragLeave={() => setDragging(false)}
      onDrop={drop}
    >
      <div class="toolbar">
        <PathCrumbs id={id} root={valueOf(listing)?.root ?? job.workdir} path={path} />
        <Search
          label="Filter names"
          value={params.filter ?? ""}
          onChange={(filter) => setParams({ filter })}
        />
        <IconButton icon="refresh" label="Refresh" onClick={refresh} />
        {mayWrite(job) && <FilePicker label="Upload" multiple onPick={uploads.start} />}
      </div>
      {uploads.view}
      <Loaded resource={listing}>
        {(value) => <Entries {...props} listing={value} onDelete={setDoomed} />}
      </Loaded>
      {doomed && (
        <Delete {...props} entry={doomed} onDeleted={refresh} onClose={() => setDoomed(null)} />
      )}
    </div>
  );
}

type EntriesProps = DirectoryProps & { onDelete: (entry: types.Entry) => void };

function Entries({ listing, ...props }: EntriesProps & { listing: types.Listing }) {
  const { filter = "", sort = "name" } = props.params;
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  const entries = sortEntries(
    listing.entries.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase())),
    sort,
  );
  if (entries.length === 0) {
    return filter ? (
      <Empty icon="search" title="No names match" />
    ) : (
      <Empty icon="folder" title="This directory is empty">
        {mayWrite(props.job) && <p>Drop files here to upload them.</p>}
      </Empty>
    );
  }
  const heading = (key: string, label: string, classes: string) => (
    <th
      class={classes}
      aria-sort={key !== sort ? undefined : key === "name" ? "ascending" : "descending"}
    >
      <button type="button" onClick={() => setParams({ sort: key })}>
        {label}
      </button>
    </th>
  );
  return (
    <>
      <table class="table" aria-label="Files">
        <thead>
          <tr>
            {heading("name", "Name", "name")}
            {heading("size", "Size", "number")}
            {heading("modified", "Modified", "number wide")}
            <th aria-label="Actions" />
          </tr>
        </thead>
        <tbody>
          {entries.slice(0, limit).map((entry) => (
            <EntryRow key={entry.name} {...props} entry={entry} />
          ))}
        </tbody>
      </table>
      {entries.length > limit && (
        <p class="footnote">
          <Button onClick={() => setLimit(limit + ROWS_AT_ONCE)}>
            Show more of {count(entries.length)}
          </Button>
        </p>
      )}
      {listing.truncated && (
        <p class="footnote">This directory has more entries than are listed.</p>
      )}
    </>
  );
}

function iconOf({ type, name }: types.Entry): IconName {
  if (type === "dir") return "folder";
  if (type === "link") return "link";
  return imageType(name) ? "image" : "file";
}

function EntryRow({ job, id, path, entry, onDelete }: EntriesProps & { entry: types.Entry }) {
  const full = joinPath(path, entry.name);
  const name = printable(entry.name);
  const isDir = entry.type === "dir";
  const save = () => download(jobUrl(id, isDir ? "tar" : "file", { path: full })).catch(complain);
  return (
    <tr>
      <td class="name">
        <a href={href(["jobs", id, "files"], { [isDir ? "path" : "file"]: full })} data-row>
          <Icon name={iconOf(entry)} />
          <span class="clip">{name}</span>
          {entry.target && <span class="clip muted">→ {printable(entry.target)}</span>}
        </a>
      </td>
      <td class="number muted">{entry.type === "file" && size(entry.size)}</td>
      <td class="number muted wide">
        <Ago time={entry.modified_at} />
      </td>
      <td class="actions">
        {!isDir && mayHoldColumns(entry.name) && (
          <a
            class="icon-button"
            href={href(["jobs", id, "plot"], { path: full })}
            aria-label={`Plot ${name}`}
            title={`Plot ${name}`}
          >
            <Icon name="chart" />
          </a>
        )}
        <IconButton icon="download" label={`Download ${name}`} onClick={() => void save()} />
        {mayWrite(job) && (
          <IconButton icon="trash" label={`Delete ${name}`} onClick={() => onDelete(entry)} />
        )}
      </td>
    </tr>
  );
}

type DeleteProps = DirectoryProps & {
  entry: types.Entry;
  onDeleted: () => void;
  onClose: () => void;
};

function Delete({ id, path, entry, onDeleted, onClose }: DeleteProps) {
  const isDir = entry.type === "dir";
  const confirm = async () => {
    const params = { path: joinPath(path, entry.name), recursive: isDir ? 1 : null };
    await remove(jobUrl(id, "file", params));
    announce(`Deleted ${entry.name}`);
    onDeleted();
  };
  return (
    <FormDialog
      danger
      title={isDir ? "Delete this directory?" : "Delete this file?"}
      confirm="Delete"
      onConfirm={confirm}
      onClose={onClose}
    >
      <p>
        <code>{printable(entry.name)}</code> {isDir && "and everything in it "}will be deleted from
        the host. This cannot be undone.
      </p>
    </FormDialog>
  );
}
