import { useState } from "preact/hooks";
import { Problem } from "../lib/problem";
import { Field } from "../ui/controls";

/** The two fields in which a password is chosen. `take` throws if they differ. */
export function useNewPassword(problem: Problem | null) {
  const [password, setPassword] = useState("");
  const [again, setAgain] = useState("");
  const kind = { type: "password", autocomplete: "new-password" } as const;
  const fields = (
    <>
      <Field
        {...kind}
        label="New password"
        help="At least 8 characters. A few unrelated words make a good one."
        error={problem?.fields.password}
        value={password}
        onChange={setPassword}
      />
      <Field
        {...kind}
        label="New password again"
        error={problem?.fields.again}
        value={again}
        onChange={setAgain}
      />
    </>
  );
  const take = () => {
    if (password === again) return password;
    throw Problem.ofField("again", "the two passwords differ");
  };
  return { fields, take };
}
