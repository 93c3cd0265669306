// The chain of filters, in the words of `--filter`, and whatever else narrows the view.

import { useMemo, useRef, useState } from "preact/hooks";
import { fetchCatalog, type Timeline } from "../../api/timeline";
import { printable } from "../../lib/bytes";
import { plural } from "../../lib/format";
import { toProblem, type Problem } from "../../lib/problem";
import { examplesFor } from "../../lib/timeline/examples";
import type { View } from "../../lib/timeline/view";
import { worded } from "../../ui/feedback";
import { Icon } from "../../ui/Icon";
import { subjectOf, type Change } from "./state";

const FORMS = [
  "select container ",
  "select type ",
  "select value ",
  "hide container ",
  "hide type ",
  "hide value ",
  "window from ",
  "group by ",
  "sum ",
  "mean ",
  "min ",
  "max ",
  "count where ",
  "derive ",
];

interface TagProps {
  text: string;
  code?: boolean;
  onOpen?: () => void;
  onRemove?: () => void;
}

export function Tag({ text, code, onOpen, onRemove }: TagProps) {
  const shown = printable(text);
  const Text = onOpen ? "button" : "span";
  return (
    <span class="tag">
      <Text class={code ? "clip mono" : "clip"} title={shown} onClick={onOpen}>
        {shown}
      </Text>
      {onRemove && (
        <button type="button" aria-label={`Remove ${shown}`} onClick={onRemove}>
          <Icon name="close" />
        </button>
      )}
    </span>
  );
}

interface FilterBarProps {
  view: View;
  change: Change;
  sources: readonly string[];
  timeline: Timeline | undefined;
}

export function FilterBar({ view, change, sources, timeline }: FilterBarProps) {
  const { filters, only, hidden, hiddenValues } = view;
  const input = useRef<HTMLInputElement>(null);
  const [draft, setDraft] = useState("");
  const [editing, setEditing] = useState<number | null>(null);
  const [problem, setProblem] = useState<Problem | null>(null);
  const [busy, setBusy] = useState(false);
  const examples = useMemo(() => (timeline ? examplesFor(timeline) : []), [timeline]);

  const edit = (text: string, index: number | null) => {
    setDraft(text);
    setEditing(index);
    setProblem(null);
  };
  // A chain is tried first, so that a slip leaves the picture as it is.
  const apply = (chain: string[]) => {
    if (busy) return;
    setBusy(true);
    Promise.all(
      sources.map((source) => fetchCatalog(subjectOf(source, { ...view, filters: chain }))),
    )
      .then(() => {
        edit("", null);
        change({ filters: chain });
      })
      .catch((error: unknown) => setProblem(toProblem(error)))
      .finally(() => setBusy(false));
  };
  const submit = (event: Event) => {
    event.preventDefault();
    const typed = draft.trim() ? [draft.trim()] : [];
    if (editing !== null) apply(filters.toSpliced(editing, 1, ...typed));
    else if (typed.length > 0) apply([...filters, ...typed]);
  };
  const open = (index: number) => {
    edit(filters[index] ?? "", index);
    input.current?.focus();
  };
  const remove = (index: number) => {
    edit(editing === null ? draft : "", null);
    change({ filters: filters.toSpliced(index, 1) });
  };
  const [firstOnly = ""] = only;
  const onlyText = only.length > 1 ? plural(only.length, "container") : firstOnly.replace(":", " ");

  return (
    <form class="filter-bar" aria-label="Filters" aria-busy={busy} onSubmit={submit}>
      <Icon name="filter" />
      {only.length > 0 && <Tag text={`only ${onlyText}`} onRemove={() => change({ only: [] })} />}
      {hidden.length > 0 && (
        <Tag
          text={`${plural(hidden.length, "container")} hidden`}
          onRemove={() => change({ hidden: [] })}
        />
      )}
      {hiddenValues.length > 0 && (
        <Tag
          text={`${plural(hiddenValues.length, "value")} hidden`}
          onRemove={() => change({ hiddenValues: [] })}
        />
      )}
      {filters.map(
        (spec, index) =>
          index !== editing && (
            <Tag
              key={index}
              code
              text={spec}
              onOpen={() => open(index)}
              onRemove={() => remove(index)}
            />
          ),
      )}
      <input
        ref={input}
        type="text"
        class="mono"
        list="filter-forms"
        aria-label="Add a filter"
        aria-invalid={problem !== null}
        placeholder="Add a filter, as for --filter"
        spellcheck={false}
        autocapitalize="off"
        autocomplete="off"
        value={draft}
        onInput={(event) => edit(event.currentTarget.value, editing)}
        onKeyDown={(event) => event.key === "Escape" && edit("", null)}
      />
      <datalist id="filter-forms">
        {FORMS.map((form) => (
          <option key={form} value={form} />
        ))}
      </datalist>
      {examples
        .filter((example) => !example.filters.some((spec) => filters.includes(spec)))
        .map(({ label, filters: added }) => (
          <button
            key={label}
            type="button"
            class="example"
            title={printable(added.join("; "))}
            onClick={() => apply([...filters, ...added])}
          >
            {printable(label)}
          </button>
        ))}
      {problem && (
        <p class="filter-problem small" role="alert">
          <span class="bad">{worded(problem.message)}</span>{" "}
          {problem.hint && <span class="muted">{worded(problem.hint)}</span>}
        </p>
      )}
    </form>
  );
}
