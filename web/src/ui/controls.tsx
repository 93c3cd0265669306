import type { ComponentChildren, JSX } from "preact";
import { useId } from "preact/hooks";
import { printable } from "../lib/bytes";
import { sentence } from "../lib/format";
import { Icon, type IconName } from "./Icon";

type ButtonProps = JSX.IntrinsicElements["button"] & {
  icon?: IconName;
  tone?: "primary" | "danger" | "plain";
};

export function Button({ icon, tone = "plain", children, ...rest }: ButtonProps) {
  return (
    <button type="button" class={`button ${tone}`} {...rest}>
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function IconButton({
  icon,
  label,
  ...rest
}: ButtonProps & { icon: IconName; label: string }) {
  return (
    <button type="button" class="icon-button" aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}

interface Input<T> {
  label: string;
  value: T;
  onChange: (value: T) => void;
}

interface FieldProps extends Input<string> {
  help?: ComponentChildren;
  placeholder?: string;
  code?: boolean;
  /** Makes it a text area of this height. */
  rows?: number;
  suggestions?: readonly string[];
  /** Why the value was refused. */
  error?: string | null;
  type?: "text" | "password";
  /** What a password manager should take it for. */
  autocomplete?: "username" | "current-password" | "new-password";
  readOnly?: boolean;
}

export function Field(props: FieldProps) {
  const { label, value, onChange, help, placeholder, code, rows, suggestions, error } = props;
  const { type = "text", autocomplete, readOnly } = props;
  const id = useId();
  const shared = {
    id,
    value,
    placeholder,
    class: code ? "mono" : undefined,
    spellcheck: false,
    autocapitalize: "off" as const,
    autocomplete: autocomplete ?? "off",
    name: autocomplete,
    readOnly,
    "aria-invalid": error ? true : undefined,
    "aria-describedby": error ? `${id}-error` : help ? `${id}-help` : undefined,
    onInput: (event: { currentTarget: { value: string } }) => onChange(event.currentTarget.value),
  };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {rows ? (
        <textarea rows={rows} {...shared} />
      ) : (
        <input type={type} list={suggestions && `${id}-list`} {...shared} />
      )}
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((suggestion) => (
            <option key={suggestion} value={suggestion} />
          ))}
        </datalist>
      )}
      {error && (
        <div class="help bad" id={`${id}-error`} role="alert">
          {sentence(printable(error))}
        </div>
      )}
      {help && (
        <div class="help" id={`${id}-help`}>
          {help}
        </div>
      )}
    </div>
  );
}

export function Checkbox({ label, value, onChange, help }: Input<boolean> & { help?: string }) {
  return (
    <label class="checkbox">
      <input type="checkbox" checked={value} onChange={(e) => onChange(e.currentTarget.checked)} />
      <span>
        {label}
        {help && <span class="help">{help}</span>}
      </span>
    </label>
  );
}

export function Search({ label, value, onChange }: Input<string>) {
  return (
    <div class="search">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        aria-keyshortcuts="/"
        placeholder={label}
        spellcheck={false}
        value={value}
        onInput={(event) => onChange(event.currentTarget.value)}
      />
      <kbd aria-hidden="true">/</kbd>
    </div>
  );
}

type Choices<T> = { choices: readonly (readonly [value: T, label: string])[] } & Input<T>;

/** One of a few choices, all in view. */
export function Segments<T extends string>({ label, value, onChange, choices }: Choices<T>) {
  const name = useId();
  return (
    <div class="segments" role="radiogroup" aria-label={label}>
      {choices.map(([choice, text]) => (
        <label key={choice}>
          <input
            type="radio"
            name={name}
            checked={choice === value}
            onChange={() => onChange(choice)}
          />
          <span>{text}</span>
        </label>
      ))}
    </div>
  );
}

export function Select({ label, value, onChange, choices }: Choices<string>) {
  return (
    <select aria-label={label} value={value} onChange={(e) => onChange(e.currentTarget.value)}>
      {choices.map(([choice, text]) => (
        <option key={choice} value={choice}>
          {text}
        </option>
      ))}
    </select>
  );
}

/** A select among a form's fields. */
export function Choice<T extends string>({ label, value, onChange, choices }: Choices<T>) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} value={value} onChange={(e) => onChange(e.currentTarget.value as T)}>
        {choices.map(([choice, text]) => (
          <option key={choice} value={choice}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

interface FilePickerProps {
  label: string;
  multiple?: boolean;
  onPick: (files: File[]) => void;
}

export function FilePicker({ label, multiple, onPick }: FilePickerProps) {
  return (
    <label class="button plain">
      <Icon name="upload" />
      {label}
      <input
        type="file"
        class="visually-hidden"
        multiple={multiple}
        onChange={({ currentTarget: input }) => {
          onPick([...(input.files ?? [])]);
          input.value = ""; // so that the same file can be chosen again after an edit
        }}
      />
    </label>
  );
}

interface PagerProps {
  /** A label and a link; the link is null where there is no such page. */
  back: [string, string | null];
  forward: [string, string | null];
}

export function Pager({ back, forward }: PagerProps) {
  if (!back[1] && !forward[1]) return null;
  return (
    <nav class="pager" aria-label="Pages">
      {back[1] && (
        <a class="button plain" href={back[1]}>
          <Icon name="previous" />
          {back[0]}
        </a>
      )}
      {forward[1] && (
        <a class="button plain push" href={forward[1]}>
          {forward[0]}
          <Icon name="next" />
        </a>
      )}
    </nav>
  );
}
