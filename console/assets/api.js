// Talks to the worker. Addresses are relative, so the console works under any prefix.

import { phrase, t } from "./i18n.js";

const tokenKey = "llmretry.token:" + location.pathname;

// What the worker last said of itself; see api/about.
export const about = {};

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (value) => sessionStorage.setItem(tokenKey, value),
};

// Problem is a refusal: its kind, the worker's message, and any field errors.
export class Problem extends Error {
  constructor({ kind, error, fields }) {
    super(error);
    Object.assign(this, { kind, fields: fields ?? [] });
  }

  get text() {
    return t("problem." + this.kind, { detail: phrase(this.message) }) ?? this.message;
  }
}

// A header carries bytes, so a token that is not ASCII goes as UTF-8.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

export async function request(method, path, body, headers = {}) {
  if (token.get()) headers.Authorization = "Bearer " + asBytes(token.get());
  if (body) headers["Content-Type"] = "application/json";
  let response, data;
  try {
    // A read that hangs would leave an old list on show as if it were current.
    const signal = method === "GET" ? AbortSignal.timeout(15000) : null;
    response = await fetch("api/" + path, { method, headers, signal, body: body && JSON.stringify(body) });
    data = await response.json();
  } catch (error) {
    throw new Problem({ kind: "unreachable", error: response ? `HTTP ${response.status}` : error.message });
  }
  if (!response.ok) throw new Problem(data);
  return { data, etag: response.headers.get("ETag") };
}

export const get = async (path, query = {}) => (await request("GET", path + "?" + new URLSearchParams(query))).data;
export const post = async (path, body) => (await request("POST", path, body)).data;
