import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "./controls";

/** A link or a token that is shown once, ready to be copied. */
export function Secret({ label, value }: { label: string; value: string }) {
  const input = useRef<HTMLInputElement>(null);
  const [said, setSaid] = useState("Copy");
  useLayoutEffect(() => {
    setSaid("Copy");
    input.current?.focus();
  }, [value]);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(value);
      setSaid("Copied");
    } catch {
      // Plain HTTP has no clipboard.
      input.current?.select();
      setSaid("Press Ctrl-C");
    }
  };
  return (
    <div class="row secret">
      <input
        ref={input}
        type="text"
        class="mono"
        readOnly
        aria-label={label}
        value={value}
        onFocus={(event) => event.currentTarget.select()}
      />
      <Button
        icon={said === "Copied" ? "done" : "copy"}
        aria-live="polite"
        onClick={() => void copy()}
      >
        {said}
      </Button>
    </div>
  );
}
