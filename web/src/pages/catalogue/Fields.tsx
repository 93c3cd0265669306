// A control for each type of field, with the reason for a refusal under it.

import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import type { AppField } from "../../api/apps";
import { printable } from "../../lib/bytes";
import { size } from "../../lib/format";
import { Field, IconButton } from "../../ui/controls";
import { worded } from "../../ui/feedback";
import { Icon } from "../../ui/Icon";

export function defaultText({ default: value }: AppField): string {
  if (typeof value === "string") return value;
  return typeof value === "number" || typeof value === "boolean" ? String(value) : "";
}

function helpOf({ help, takes, type }: AppField, error?: string): string {
  const evident = type === "boolean" || type === "choice" || error?.includes(takes);
  const range = evident ? "" : `${worded(takes)}.`;
  return `${printable(help ?? "")} ${range}`.trim();
}

interface Described {
  id: string;
  "aria-invalid"?: true;
  "aria-describedby": string;
}

interface FrameProps {
  label: string;
  help?: string;
  error?: string;
  children: (attributes: Described) => ComponentChildren;
}

function Frame({ label, help, error, children }: FrameProps) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{printable(label)}</label>
      {children({
        id,
        "aria-invalid": error ? true : undefined,
        "aria-describedby": `${id}-${error ? "error" : "help"}`,
      })}
      {error && (
        <div class="help bad" id={`${id}-error`} role="alert">
          {worded(error)}
        </div>
      )}
      <div class="help" id={`${id}-help`} hidden={!help}>
        {help}
      </div>
    </div>
  );
}

interface ChoiceProps extends Omit<FrameProps, "children"> {
  value: string;
  choices: readonly (readonly [value: string, label: string])[];
  onChange: (value: string) => void;
}

export function ChoiceField({ value, choices, onChange, ...frame }: ChoiceProps) {
  return (
    <Frame {...frame}>
      {(attributes) => (
        <select {...attributes} value={value} onChange={(e) => onChange(e.currentTarget.value)}>
          {choices.map(([choice, text]) => (
            <option key={choice} value={choice}>
              {printable(text)}
            </option>
          ))}
        </select>
      )}
    </Frame>
  );
}

interface ValueProps {
  field: AppField;
  value: string;
  error?: string;
  onChange: (value: string) => void;
}

export function ValueField({ field, value, error, onChange }: ValueProps) {
  const frame = { label: printable(field.label), help: helpOf(field, error), error };
  if (field.type === "choice") {
    const choices = field.choices.map((choice) => [choice, choice] as const);
    if (field.required) choices.unshift(["", "Choose…"]);
    return <ChoiceField {...frame} value={value} choices={choices} onChange={onChange} />;
  }
  if (field.type !== "boolean") {
    const placeholder = field.type === "text" ? undefined : defaultText(field);
    return <Field {...frame} value={value} placeholder={placeholder} onChange={onChange} />;
  }
  return (
    <Frame {...frame}>
      {(attributes) => (
        <span class="checkbox">
          <input
            {...attributes}
            type="checkbox"
            checked={value === "true"}
            onChange={(event) => onChange(String(event.currentTarget.checked))}
          />
        </span>
      )}
    </Frame>
  );
}

interface FileProps {
  field: AppField;
  file?: File;
  error?: string;
  onChange: (file?: File) => void;
}

export function FileField({ field, file, error, onChange }: FileProps) {
  const label = field.required ? field.label : `${field.label} (optional)`;
  return (
    <Frame label={label} help={helpOf(field, error)} error={error}>
      {(attributes) => (
        <div class="row file-choice">
          <label class="button plain">
            <Icon name="upload" />
            Choose a file
            <input
              {...attributes}
              type="file"
              class="visually-hidden"
              onChange={({ currentTarget: input }) => {
                const picked = input.files?.[0];
                if (picked) onChange(picked);
                input.value = ""; // so that the same file can be chosen again after an edit
              }}
            />
          </label>
          {file && (
            <>
              <span class="clip mono">{printable(file.name)}</span>
              <span class="muted small">{size(file.size)}</span>
              <IconButton icon="close" label="Leave this file out" onClick={() => onChange()} />
            </>
          )}
        </div>
      )}
    </Frame>
  );
}
