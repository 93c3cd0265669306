// What links, invitations and tokens have in common: a lifetime, and an address to pass on.

import { timestamp } from "../lib/format";
import { isLoopback, linkToPassOn, type SecretKind } from "../lib/route";
import { Choice } from "../ui/controls";
import { Notice } from "../ui/feedback";
import { Secret } from "../ui/Secret";

const LIFETIMES = {
  "1h": "In an hour",
  "1d": "In a day",
  "7d": "In a week",
  "30d": "In 30 days",
  "365d": "In a year",
  never: "Never",
};
export type Lifetime = keyof typeof LIFETIMES;

interface ExpiryProps {
  among: Lifetime[];
  value: Lifetime;
  onChange: (value: Lifetime) => void;
}

export function Expiry({ among, ...rest }: ExpiryProps) {
  return (
    <Choice label="Expires" choices={among.map((each) => [each, LIFETIMES[each]])} {...rest} />
  );
}

export const until = (time: number | null) =>
  time === null ? "no expiry" : `until ${timestamp(time).slice(0, -3)}`;

interface HandoutProps {
  label: string;
  kind: SecretKind;
  secret: string;
  /** The link as the server would write it, if it knows its address. */
  served: string;
}

export function Handout({ label, kind, secret, served }: HandoutProps) {
  const link = linkToPassOn(`${location.origin}${location.pathname}#${kind}=${secret}`, served);
  return (
    <>
      <Secret label={label} value={link} />
      {isLoopback(link) && (
        <Notice
          tone="info"
          title="this address works only on the server’s machine, or through an ssh tunnel"
          hint="`cox server start --listen ADDRESS:PORT` serves others by HTTPS"
        />
      )}
    </>
  );
}
