// The Calls tab: what is stuck, why, and when it tries next.

import { about, get } from "./api.js";
import { $, debounce, h, latest, setText, sync } from "./dom.js";
import { filter, noCause, queryOf, states, updateFilter } from "./filter.js";
import { keepFocus } from "./focus.js";
import { clockTime, phrase, t } from "./i18n.js";
import { codeBadge, countdown, setClock, targetName, toneOf } from "./parts.js";
import { steerAll, steerOne } from "./steer.js";

let page = null;
let offset = 0;
// logs has the whole log of each call that is unfolded, and the row it was read for.
const logs = new Map();

const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);
const idOf = ({ workflow_id, run_id, call }) => ({ workflow_id, run_id, call });
const keyOf = (call) => JSON.stringify(idOf(call));

export const workflowsURL = () => `${about.web_ui}/namespaces/${encodeURIComponent(about.namespace)}/workflows`;
const runURL = ({ workflow_id, run_id }) => `${workflowsURL()}/${encodeURIComponent(workflow_id)}/${encodeURIComponent(run_id)}/timeline`;
export const isLoading = () => page?.progress.complete === false && !page.error && !$("calls-tab").hidden;
export const notices = () => [
  page?.error && ["bad", t("notice.temporal"), page.error],
  page?.progress.undecodable && ["warn", t("notice.undecodable", { n: page.progress.undecodable })],
];

export const refresh = latest(async (isCurrent) => {
  const asked = queryOf(filter);
  const next = await get("calls", { ...asked, offset });
  if (!isCurrent()) return;
  page = { ...next, filter: asked };
  offset = page.offset;
  setClock(page.now);
  page.calls.forEach(refreshLog);
  draw();
});

// The next poll reports what goes wrong here.
const refreshSoon = () => refresh().catch(() => {});

async function refreshLog(call) {
  const log = logs.get(keyOf(call));
  if (!log || log.row === JSON.stringify(call)) return;
  log.row = JSON.stringify(call);
  log.attempts = await get("attempts", idOf(call)).catch(() => null); // the row has the end of it
  draw();
}

function setFilter(change) {
  updateFilter(change);
  offset = 0;
  refreshSoon();
}

$("search").value = filter.search;
$("search").oninput = debounce(() => setFilter({ search: $("search").value }));
$("clear-cause").onclick = () => setFilter(noCause);

export function draw() {
  if (!page) return;
  const total = sum(page.states);
  const empty = !total && page.progress.complete && !page.error;
  document.title = total ? `(${total}) llmretry` : "llmretry";
  drawHeadline(total, empty);
  $("no-calls").hidden = !empty || page.failures.length > 0;
  $("failures").hidden = !page.failures.length;
  sync($("failure-groups"), page.failures, drawFailures);
  $("list").hidden = !total;
  sync($("causes"), page.causes.map((cause) => ({ ...cause, chosen: isChosen(cause), gate: gateOf(cause)?.mode, opens: gateOf(cause)?.shut_until })), drawCause);
  drawToolbar(total);
  sync($("calls"), page.calls.map((call) => ({ call, log: logs.has(keyOf(call)) && (logs.get(keyOf(call)).attempts ?? call.attempts) })), drawCall);
  sync($("pager"), [{ offset, shown: page.calls.length, total: sum(page.matching) }], drawPager);
  sync($("gates"), page.gates.length ? worstFirst(page.gates) : [null], drawGate);
  keepFocus();
}

function drawHeadline(total, empty) {
  const { complete, open, checked } = page.progress;
  const held = page.states.held;
  const words = total ? t("calls.stuck", { n: total }) : t(empty ? (page.failures.length ? "calls.noneButFailed" : "calls.none") : page.error ? "calls.unknown" : "calls.looking");
  sync($("headline"), [{ words, held }], () => h("span", words, held && h("span.needs", t("calls.held", { n: held }))));
  setText($("coverage"), complete ? t("calls.watching", { n: open }) : t("calls.checking", { checked, open }));
}

const gateModes = ["outage", "shut", "paced", "open"];
const worstFirst = (gates) => gates.toSorted((a, b) => gateModes.indexOf(a.mode) - gateModes.indexOf(b.mode));
const gateOf = ({ target }) => worstFirst(page.gates).find((gate) => gate.mode !== "open" && targetName(gate) === targetName(target));

// A cause without a code is a queue for which no failure is known.
const causeFilter = ({ code, target }) => ({ code, state: "", no_cause: !code, provider: target.provider ?? "", model: target.model ?? "" });
const isChosen = (cause) => Object.entries(causeFilter(cause)).every(([key, value]) => filter[key] === value);

function drawCause(cause) {
  const onclick = () => setFilter(cause.chosen ? noCause : causeFilter(cause));
  return h("button.cause." + (cause.held ? "bad" : cause.code ? toneOf(cause.code) : "queued"), { ariaPressed: cause.chosen, onclick, name: JSON.stringify(causeFilter(cause)) },
    h("span.top", h("strong.count", t("number", { n: cause.calls })), h("strong", cause.code ? t("code." + cause.code) : t("calls.atGate"))),
    h("span.target", targetName(cause.target), cause.gate && [" ", h("span.muted", "· " + t("gate.is." + cause.gate))]),
    h("span.message", { title: cause.message }, cause.message || t("state.help.queued")),
    h("span.when",
      cause.held > 0 && h("strong.needs", t("calls.held", { n: cause.held })),
      cause.next && h("span", t("next.soonest"), " ", countdown(cause.next)),
      !cause.next && !cause.held && (cause.opens ? h("span", t("next.opens"), " ", countdown(cause.opens)) : cause.running && t("next.now"))));
}

function drawFailures({ code, target, workflows, latest }) {
  const { status, message, time } = latest[0].cause;
  const more = workflows - latest.length;
  return h("div.failure.card",
    h("span.line", h("strong", t("failures.count", { n: workflows })), codeBadge(code, status), h("span", t("code." + code)), h("span.target", targetName(target))),
    h("span.message", { title: message ?? "" }, t("failures.last", { time: clockTime(time) }), " ", message),
    h("span.links", latest.map(drawWorkflow), more > 0 && h("span.muted", t("failures.more", { n: more }))));
}

const drawWorkflow = (run) =>
  about.web_ui ? h("a.id", { href: runURL(run), target: "_blank", rel: "noreferrer", title: t("webUI") }, run.workflow_id) : h("span.id", run.workflow_id);

function drawToolbar(total) {
  const segments = ["", ...states]
    .map((state) => ({ state, n: state ? page.states[state] ?? 0 : total, chosen: filter.state === state }))
    .filter(({ n, chosen }) => n || chosen);
  sync($("states"), segments, ({ state, n, chosen }) =>
    h("button", { name: "state " + state, ariaPressed: chosen, onclick: () => setFilter({ state }) }, t("state." + (state || "all")), h("span.muted", t("number", { n }))));

  const chosenCause = [filter.no_cause && t("calls.atGate"), filter.code, targetName(filter)].filter(Boolean).join(" · ");
  $("clear-cause").hidden = !chosenCause;
  setText($("clear-cause"), chosenCause + " ×");

  const { held = 0, waiting = 0, queued = 0 } = page.matching;
  const counts = { retry: waiting + queued, resume: held, cancel: sum(page.matching) };
  // A button acts with the filter that gave its count, which may not be the newest filter.
  const requests = Object.entries(counts).filter(([, n]) => n).map(([action, n]) => ({ action, n, filter: page.filter }));
  sync($("bulk"), requests, ({ action, n, filter }) => actionButton(t("bulk." + action, { n }), "all", () => steerAll(action, filter), action));
  for (const button of $("bulk").children) button.disabled = !page.progress.complete;
}

// busy has the names of the buttons whose actions are under way. Disabling one would cost it the focus.
const busy = new Set();

function actionButton(label, subject, act, action) {
  const name = action + " " + subject;
  const onclick = async (event) => {
    // By the second click of a double click, the button may stand for the next retry or another call.
    if (event.detail > 1 || busy.has(name)) return;
    busy.add(name);
    await act().finally(() => busy.delete(name));
    refreshSoon();
  };
  return h("button." + action, { name, onclick }, label);
}

function drawCall({ call, log }) {
  const action = (name) => actionButton(t("action." + name), keyOf(call), () => steerOne(name, call), name);
  const elsewhere = call.resumes_on && targetName(call.resumes_on) !== targetName(call.target);
  const unfold = () => {
    if (!logs.delete(keyOf(call))) logs.set(keyOf(call), {});
    refreshLog(call);
    draw();
  };
  return h("tbody." + call.state,
    h("tr.call",
      h("td.who",
        drawWorkflow(call),
        h("span.sub", call.workflow_type, call.call > 1 && " · " + t("calls.number", { n: call.call }))),
      h("td.stage", h("span.state", { title: t("state.help." + call.state) }, t("state." + call.state)), h("span.sub", position(call))),
      h("td.next", drawNext(call)),
      h("td.why",
        h("span.line", call.cause && codeBadge(call.cause.code, call.cause.status), h("span.target", targetName(call.target)),
          call.keyword && h("span.keyword", t("keyword", { keyword: call.keyword }))),
        h("span.message", { title: call.cause?.message ?? "" }, call.cause?.message ?? t("state.help." + call.state)),
        elsewhere && h("span.sub", t("calls.resumesOn", { target: targetName(call.resumes_on) }))),
      h("td.do", h("div.actions",
        call.state === "held" ? action("resume") : call.state !== "running" && action("retry"),
        action("cancel"),
        h("button.quiet.unfold", { name: "log " + keyOf(call), ariaExpanded: Boolean(log), onclick: unfold }, t("attempts.title"))))),
    log && h("tr.log", h("td", { colSpan: 5 }, drawLog(log))));
}

function position({ state, stage, retry, of }) {
  if (state === "held") return t("position.held");
  return retry || stage !== "retry" ? t("position." + stage, { retry, of }) : t("position.first");
}

// A countdown is to the call's next request only if nothing else can come between. Any other says what it is.
function drawNext({ state, stage, until, shared }) {
  if (state === "held") return [h("span.countdown.person", t("next.person")), until && h("span.sub", t("next.expires"), " ", countdown(until))];
  if (state === "running" || !until) return h("span.muted", t("next.unset." + (state === "waiting" && stage === "outage" ? stage : state)));
  if (state === "queued") return [h("span.muted", t("next.unset.queued")), h("span.sub", t("next.asks"), " ", countdown(until))];
  if (shared) return [countdown(until), h("span.sub", t("next.earliest"))];
  return [countdown(until), h("span.sub", t("next.at", { time: clockTime(until) }))];
}

// rounded drops the fraction of a second from a long duration, such as "2m47.26s".
const rounded = (duration) => duration.replace(/(?<=m\d+)\.\d+s$/, "s").replace(/(?<=m)0s$/, "");

function attemptName({ stage, number }) {
  const n = stage === "retry" ? number - 1 : number;
  return n ? t("attempts.number." + stage, { n }) : t("position.first");
}

function drawLog(attempts) {
  if (!attempts.length) return h("p.muted", t("attempts.none"));
  const columns = ["time", "target", "attempt", "took", "result", "then"];
  return h("table.attempts",
    h("thead", h("tr", columns.map((column) => h("th", t("attempts." + column))))),
    h("tbody", attempts.map((a) => h("tr",
      h("td", clockTime(a.time)),
      h("td", targetName(a.target)),
      h("td", attemptName(a)),
      h("td", rounded(a.duration)),
      h("td.result", codeBadge(a.code, a.status), " ", a.message, a.request_id && h("span.sub", a.request_id)),
      h("td.then", a.wait && t("attempts.wait", { wait: rounded(a.wait) }) + " · ", phrase(a.why))))));
}

function drawPager({ shown, total }) {
  const turn = (label, to) => h("button", { name: label, disabled: to < 0 || to >= total, onclick: () => ((offset = to), refreshSoon()) }, t(label));
  if (!total) return h("p.muted", t("calls.noMatch"));
  return h("div.actions", { hidden: shown === total },
    h("span.muted", t("pager.range", { from: offset + 1, to: offset + shown, total })),
    turn("pager.previous", offset - page.page_size), turn("pager.next", offset + page.page_size));
}

function drawGate(gate) {
  if (!gate) return h("p.muted", t("gates.none"));
  const facts = [
    gate.rate_per_second && t("gates.rate", { n: Number((gate.rate_per_second * 60).toPrecision(3)) }),
    gate.max_concurrent && t("gates.concurrent", { n: gate.max_concurrent }),
    gate.in_flight && t("gates.inFlight", { n: gate.in_flight }),
    gate.waiting && t("gates.inLine", { n: gate.waiting }),
  ];
  return h("div.gate.card." + gate.mode,
    h("span.top", h("span.target", targetName(gate)),
      h("span.state", { title: t("gate.help." + gate.mode) }, t("gate." + gate.mode), gate.shut_until && [" ", countdown(gate.shut_until)])),
    h("span.sub", facts.filter(Boolean).join(" · ") || t("gate.help." + gate.mode)));
}
