// Every request that the console makes. URLs are relative, to work under a proxy's path prefix.

import { percentEncode } from "../lib/bytes";
import { JsonLines } from "../lib/framing";
import { Problem } from "../lib/problem";
import { queryString, type Params } from "../lib/route";
import { isOwner } from "./me";
import type { Shape } from "./shape";
import { credential, credentialRefused, type Credential } from "./token";
import * as types from "./types";

const BASE = "api/v1";

export const url = (path: string, params: Params = {}) => path + queryString(params, percentEncode);

export function jobUrl(ref: string, route = "", params: Params = {}): string {
  return url(`/jobs/${percentEncode(ref)}${route && "/"}${route}`, params);
}

const unreachable = () =>
  new Problem(
    "the server does not answer",
    isOwner() ? "run `cox web` on its host, and check any ssh tunnel" : null,
  );

function refusal(status: number, body: string, used: Credential | null): Problem {
  if (status === 401) credentialRefused(used);
  try {
    const { message, hint, fields } = types.failure(JSON.parse(body)).error;
    return new Problem(message, hint, status, fields);
  } catch {
    // Not our server's wording, so a proxy's.
    return new Problem(`the request failed with HTTP status ${status}`, null, status);
  }
}

/** Resolves to a successful response, or throws a Problem. */
export async function request(
  path: string,
  init: RequestInit = {},
  used = credential.value,
): Promise<Response> {
  const headers = new Headers(used ? { Authorization: `Bearer ${used.secret}` } : {});
  if (init.body) headers.set("Content-Type", "application/json");
  const response = await fetch(BASE + path, { ...init, headers, cache: "no-store" }).catch(() => {
    throw unreachable();
  });
  if (!response.ok) throw refusal(response.status, await response.text(), used);
  return response;
}

export async function get<T>(path: string, shape: Shape<T>, signal?: AbortSignal): Promise<T> {
  return shape(await (await request(path, { signal })).json());
}

export async function send<T>(
  method: "POST" | "PUT" | "PATCH",
  path: string,
  body: object,
  shape: Shape<T>,
): Promise<T> {
  return shape(await (await request(path, { method, body: JSON.stringify(body) })).json());
}

/** For the routes that let one in. Their refusals say nothing of a login that is held. */
export async function sendAsStranger<T>(path: string, body: object, shape: Shape<T>): Promise<T> {
  const init = { method: "POST", body: JSON.stringify(body) };
  return shape(await (await request(path, init, null)).json());
}

export const remove = (path: string) => request(path, { method: "DELETE" });

/** The pieces of a reply as they arrive. Throws if it breaks off. */
export async function* chunks(response: Response): AsyncGenerator<Uint8Array> {
  const reader = response.body?.getReader();
  while (reader) {
    const { done, value } = await reader.read().catch(() => {
      throw unreachable();
    });
    if (done) return;
    yield value;
  }
}

export async function* jsonLines<T>(response: Response, shape: Shape<T>): AsyncGenerator<T> {
  const lines = new JsonLines();
  for await (const chunk of chunks(response)) {
    for (const value of lines.push(chunk)) yield shape(value);
  }
}

/** Has the browser save a reply itself, which takes no memory however large it is. */
export async function download(path: string): Promise<void> {
  const { ticket } = await send("POST", "/tickets", { path }, types.ticket);
  const link = document.createElement("a");
  link.href = `${BASE}${path}${path.includes("?") ? "&" : "?"}ticket=${percentEncode(ticket)}`;
  link.download = "";
  link.click();
}

/** Streams a file from disk, and gives the reply. Only XMLHttpRequest tells how far it has come. */
export function upload(
  path: string,
  file: File,
  onProgress: (bytes: number) => void,
  signal: AbortSignal,
): Promise<string> {
  return new Promise((resolve, reject) => {
    const used = credential.value;
    const xhr = new XMLHttpRequest();
    xhr.open("PUT", BASE + path);
    xhr.setRequestHeader("Authorization", `Bearer ${used?.secret ?? ""}`);
    xhr.setRequestHeader("Content-Type", "application/octet-stream");
    xhr.upload.onprogress = (event) => onProgress(event.loaded);
    xhr.onload = () => {
      if (xhr.status < 300) resolve(xhr.responseText);
      else reject(refusal(xhr.status, xhr.responseText, used));
    };
    xhr.onerror = () =>
      reject(new Problem(`the upload of '${file.name}' broke off`, "a folder cannot be uploaded"));
    xhr.onabort = () => reject(new Problem(`the upload of '${file.name}' was stopped`));
    signal.addEventListener("abort", () => xhr.abort());
    xhr.send(file);
  });
}
