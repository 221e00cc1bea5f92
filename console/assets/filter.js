// The filter of the Calls tab. It lives in the page's address, so that a link or a reload keeps it.

import { about } from "./api.js";
import { t } from "./i18n.js";

export const states = ["held", "waiting", "queued", "running"];
export const noCause = { state: "", code: "", no_cause: false, provider: "", model: "" };

const address = new URLSearchParams(location.search);
const fromAddress = ([key, empty]) => [key, empty === false ? address.has(key) : address.get(key) ?? ""];

export const filter = Object.fromEntries(Object.entries({ search: "", ...noCause }).map(fromAddress));

export function updateFilter(change) {
  const url = new URL(location);
  url.search = new URLSearchParams(Object.entries(Object.assign(filter, change)).filter(([, value]) => value));
  history.replaceState(null, "", url);
}

// queryOf adds the codes, states and stages whose words on this page contain the search, which the worker cannot know.
export function queryOf(filter) {
  const search = filter.search.trim().toLowerCase();
  const labelled = (prefix, names) => names.filter((name) => search && t(prefix + name, { retry: "", of: "" })?.toLowerCase().includes(search));
  const labels = [labelled("code.", about.codes), labelled("state.", states), labelled("position.", ["held", "fallback", "outage"])];
  return { ...filter, labels: labels.flat() };
}
