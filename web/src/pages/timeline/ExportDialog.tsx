import { useState } from "preact/hooks";
import { download } from "../../api/client";
import { timelineUrl } from "../../api/timeline";
import { printable } from "../../lib/bytes";
import { shift } from "../../lib/timeline/range";
import { Segments, Select } from "../../ui/controls";
import { FormDialog } from "../../ui/Dialog";
import type { Viewing } from "./context";
import { saveImage } from "./image";
import type { Pane } from "./state";

const FORMATS = {
  png: ["Image", "A PNG of what is in view, with its names and legend."],
  paje: ["Pajé", "Text that pj_dump, ViTE and cox read."],
  chrome: ["Chrome", "JSON for Perfetto."],
  csv: ["CSV", "A row for each state, step, event and link."],
} as const;
type Format = keyof typeof FORMATS;

interface ExportDialogProps {
  viewing: Viewing;
  panes: Pane[];
  onClose: () => void;
}

export function ExportDialog({ viewing, panes, onClose }: ExportDialogProps) {
  const { selection } = viewing.view;
  const [format, setFormat] = useState<Format>("png");
  const [time, setTime] = useState(selection ? "selection" : "view");
  const [key, setKey] = useState(panes[0]?.key ?? "");
  const pane = panes.find((each) => each.key === key);

  const save = async () => {
    if (format === "png") {
      const parts = panes.flatMap((each) => {
        const drawn = viewing.shared.drawn.get(each);
        return drawn ? { ...drawn, title: each.title } : [];
      });
      await saveImage(parts, printable(panes[0]?.title ?? "timeline"));
    } else if (pane) {
      const range = time === "all" ? null : time === "view" ? viewing.range : selection;
      const params = { as: format, ...(range && shift(range, pane.offset)) };
      await download(timelineUrl("export", pane.feed.subject, params));
    }
  };
  return (
    <FormDialog title="Export" confirm="Save" onConfirm={save} onClose={onClose}>
      <div class="row">
        <Segments
          label="Format"
          value={format}
          onChange={setFormat}
          choices={Object.entries(FORMATS).map(([name, [label]]) => [name as Format, label])}
        />
      </div>
      <p class="muted">
        {FORMATS[format][1]}{" "}
        {format !== "png" && "Filters apply; what is only folded or hidden is kept."}
      </p>
      {format !== "png" && (
        <div class="row wrap">
          <Select
            label="Time"
            value={time}
            onChange={setTime}
            choices={[
              ...(selection ? [["selection", "The selected time"] as const] : []),
              ["view", "The time in view"],
              ["all", "All the time"],
            ]}
          />
          {panes.length > 1 && (
            <Select
              label="Timeline"
              value={key}
              onChange={setKey}
              choices={panes.map((each) => [each.key, printable(each.title)])}
            />
          )}
        </div>
      )}
    </FormDialog>
  );
}
