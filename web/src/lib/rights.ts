export const ROLES = ["guest", "member", "developer", "owner"] as const;
export type Role = (typeof ROLES)[number];

/** None implies another. */
export const RIGHTS = ["view", "files", "steer", "control"] as const;
export type Right = (typeof RIGHTS)[number];

export const MEANINGS: Record<Right, string> = {
  view: "Its output, panel and timeline",
  files: "Read, upload and delete its files",
  steer: "Set parameters, call actions, pause",
  control: "Cancel, hold, retry and signal",
};

/** "view, files and steer" */
export function describeRights(rights: readonly Right[]): string {
  const held = RIGHTS.filter((right) => rights.includes(right));
  return held.join(", ").replace(/, (\w+)$/, " and $1");
}
