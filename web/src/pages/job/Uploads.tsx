import { useState } from "preact/hooks";
import { get, jobUrl, upload } from "../../api/client";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { plural, size } from "../../lib/format";
import { joinPath } from "../../lib/paths";
import { Problem } from "../../lib/problem";
import { IconButton } from "../../ui/controls";
import { FormDialog } from "../../ui/Dialog";
import { Meter } from "../../ui/display";
import { announce, complain } from "../../ui/feedback";

interface Progress {
  file: File;
  bytes: number;
  stop: () => void;
}

/** Uploads into one directory, a file at a time, and asks before it replaces any. */
export function useUploads(id: string, directory: string, onUploaded: () => void) {
  const [progress, setProgress] = useState<Progress | null>(null);
  const [question, setQuestion] = useState<{ files: File[]; taken: File[] } | null>(null);

  const sendAll = async (files: File[]) => {
    const controller = new AbortController();
    const stop = () => controller.abort();
    try {
      for (const file of files) {
        const address = jobUrl(id, "file", { path: joinPath(directory, file.name) });
        setProgress({ file, bytes: 0, stop });
        await upload(
          address,
          file,
          (bytes) => setProgress({ file, bytes, stop }),
          controller.signal,
        );
        onUploaded();
      }
      announce(`Uploaded ${plural(files.length, "file")}`);
    } finally {
      setProgress(null);
    }
  };

  const begin = async (files: File[]) => {
    if (files.length === 0) return;
    if (progress) throw new Problem("an upload is under way", "wait for it to finish");
    // The job may have written files since the listing on screen was read.
    const { entries } = await get(jobUrl(id, "files", { path: directory }), types.listing);
    const taken = files.filter((file) => entries.some(({ name }) => name === file.name));
    if (taken.length > 0) setQuestion({ files, taken });
    else await sendAll(files);
  };

  const view = (
    <>
      {progress && <UploadProgress {...progress} />}
      {question && (
        <FormDialog
          title={`Replace ${plural(question.taken.length, "file")}?`}
          confirm="Replace"
          onConfirm={() => Promise.resolve(void sendAll(question.files).catch(complain))}
          onClose={() => setQuestion(null)}
        >
          <p>
            <code>{question.taken.map((file) => printable(file.name)).join(", ")}</code> will be
            replaced in one step, so the job never reads half a file.
          </p>
        </FormDialog>
      )}
    </>
  );
  return { view, start: (files: File[]) => void begin(files).catch(complain) };
}

function UploadProgress({ file, bytes, stop }: Progress) {
  return (
    <div class="toolbar upload">
      <span class="clip">{printable(file.name)}</span>
      <Meter label="Upload" used={bytes} total={file.size} />
      <span class="small muted">
        {size(bytes)} of {size(file.size)}
      </span>
      <IconButton icon="close" label="Stop the upload" onClick={stop} />
    </div>
  );
}
