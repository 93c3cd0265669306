import { caller, isGuest, isTrusted } from "../api/me";

const isUser = () => !isGuest();

/** In the order of the top bar. A lone owner's bar leaves out what is of the `portal`. */
const SECTIONS = [
  { path: "jobs", label: "Jobs", key: "l", open: isUser },
  { path: "catalogue", label: "Catalogue", key: "c", open: isUser, portal: true },
  { path: "machines", label: "Machines", key: "m", open: isUser, portal: true },
  { path: "hosts", label: "Hosts", key: "h", open: isTrusted },
  { path: "queues", label: "Queues", key: "q", open: isTrusted },
  { path: "timeline", label: "Timeline", key: "v", open: isTrusted },
  { path: "usage", label: "Usage", key: "u", open: isUser },
];

export const listedSections = () =>
  SECTIONS.filter(({ open, portal }) => open() && (caller().portal || !portal));

export const isClosed = (section: string) =>
  section === "submit"
    ? !isTrusted()
    : SECTIONS.some(({ path, open }) => path === section && !open());
