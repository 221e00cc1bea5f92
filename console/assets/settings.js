// The Settings tab: edits a draft of the policy, and saves it if nobody else has.

import { about, post, request } from "./api.js";
import { $, debounce, fill, h, latest, setText, sync, toast } from "./dom.js";
import { describeValue, sections } from "./fields.js";
import { phrase, t } from "./i18n.js";
import { differs, merge, read, write } from "./merge.js";
import { plot } from "./plot.js";

const controls = Object.assign({}, ...Object.values(sections));
const keys = Object.keys(controls);

// saved is the policy that the draft began from, and etag its version.
let saved, etag;
export let draft;
let schedule = null;
let fieldErrors = [];
let refusal = null;
// busy is true while a button's request is in flight.
let busy = false;
// theirKeys are those that a merge found someone else had changed, and conflicts are what it left to settle.
let theirKeys = [];
let conflicts = [];
// The same codes mean the opposite in the other mode, so each mode remembers its own list.
// listMode is the mode that the draft's codes are for, which "any" leaves as it was.
let codesByMode, listMode;

export const editedKeys = () => (draft ? keys.filter((key) => differs(draft, saved, key)) : []);

// refresh follows the file for as long as there is no edit to lose.
export async function refresh() {
  const idle = () => !busy && !editedKeys().length;
  if (!idle()) return;
  const before = etag;
  const current = await request("GET", "policy");
  if (current.etag === etag || before !== etag || !idle()) return;
  rebase(current);
  await replaceDraft(saved);
}

function rebase(current) {
  ({ data: saved, etag } = current);
  [refusal, theirKeys, conflicts] = [null, [], []];
}

function replaceDraft(policy) {
  draft = structuredClone(policy);
  codesByMode = { whitelist: about.defaults.retry.codes, blacklist: about.blacklist_codes };
  listMode = listModeOf(draft.retry);
  draw();
  return check();
}

// A policy does not record the mode that came before "any", but a blacklist has mostly permanent codes.
function listModeOf({ mode, codes }) {
  if (mode !== "any") return mode;
  return codes.filter((code) => about.blacklist_codes.includes(code)).length > codes.length / 2 ? "blacklist" : "whitelist";
}

// replaceValue changes the draft and redraws one control, so the others keep their text and the focus.
function replaceValue(key, value) {
  write(draft, key, structuredClone(value));
  $(key).replaceWith(control(key));
}

function edit(key, value) {
  if (key === "retry.mode" && value !== "any") {
    codesByMode[listMode] = draft.retry.codes;
    listMode = value;
    replaceValue("retry.codes", codesByMode[value]);
  }
  write(draft, key, value);
  if (refusal?.kind !== "changed") refusal = null;
  settle(key);
}

// settle ends any conflict over a key, in favour of what the draft now has.
function settle(key) {
  conflicts = conflicts.filter((group) => !group.includes(key));
  drawState();
  checkSoon();
}

function takeTheirs(group) {
  for (const key of group) replaceValue(key, read(saved, key));
  if (group.includes("retry.mode")) listMode = listModeOf(draft.retry);
  settle(group[0]);
}

const check = latest(async (isCurrent) => {
  const result = await post("schedule", draft).then((schedule) => ({ schedule, fields: [] }), (problem) => problem);
  if (!isCurrent()) return;
  fieldErrors = result.fields;
  // While a value is invalid the last plot stays, dimmed. After any other failure it would pass for current.
  if (!fieldErrors.length) schedule = result.schedule;
  if (result.kind === "unreachable") setTimeout(checkSoon, 1000);
  drawState();
});
const checkSoon = debounce(check);

// buttonAction runs one request at a time, and shows a refusal beside the buttons or the invalid fields.
const buttonAction = (action) => async (event) => {
  event.preventDefault();
  if (busy) return;
  busy = true;
  drawState();
  try {
    await action();
  } catch (problem) {
    [refusal, fieldErrors] = problem.kind === "invalid" ? [null, problem.fields] : [problem, fieldErrors];
  }
  busy = false;
  drawState();
  document.querySelector(".field.invalid, .conflict")?.scrollIntoView({ block: "center" });
};

$("policy").onsubmit = buttonAction(async () => {
  const sent = structuredClone(draft);
  rebase(await request("PUT", "policy", sent, { "If-Match": etag }));
  // The worker may spell a value differently, as 1m for 60s. What was typed meanwhile stays an edit.
  for (const key of editedKeys()) if (!differs(draft, sent, key)) replaceValue(key, read(saved, key));
  toast(t("settings.saved"));
});
$("discard").onclick = buttonAction(async () => {
  rebase(await request("GET", "policy"));
  await replaceDraft(saved);
});
$("reset").onclick = () => {
  conflicts = [];
  replaceDraft(about.defaults);
};
$("merge").onclick = buttonAction(async () => {
  const current = await request("GET", "policy");
  const base = saved;
  const merged = merge(base, draft, current.data, keys);
  rebase(current);
  theirKeys = keys.filter((key) => differs(base, saved, key));
  conflicts = merged.conflicts;
  await replaceDraft(merged.policy);
});
// Save takes the merge button's place, and a double click on that must not save the result unseen.
$("save").addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
addEventListener("beforeunload", (event) => editedKeys().length && event.preventDefault());

const control = (key) => controls[key]({ key, value: read(draft, key), standard: read(about.defaults, key), set: (value) => edit(key, value) });

export function draw() {
  if (!draft) return;
  fill($("policy"), Object.entries(sections).map(([name, fields]) =>
    h("section.card", { id: "section-" + name },
      name !== "general" && [h("h2", t("section." + name)), h("p.muted", t("section.help." + name))],
      h("div.fields", Object.keys(fields).map(drawField)))));
  drawState();
}

function drawField(key) {
  return h("div.field." + (controls[key].name || "choice"), { id: "field-" + key },
    h("label.name", { htmlFor: key }, t("key." + key), " ", h("code", key.split(".").at(-1))),
    control(key),
    h("p.error", { id: "error-" + key, role: "alert" }),
    h("p.help", { id: "help-" + key }, t("help." + key)),
    h("div.conflicts", { id: "conflict-" + key }));
}

// drawState updates all but the controls, which may be in the middle of an edit.
function drawState() {
  const edited = editedKeys();
  for (const key of keys) {
    const own = fieldErrors.filter(({ field }) => field === key || field.startsWith(key + "["));
    setText($("error-" + key), own.map(describeFault).join("\n"));
    $(key).ariaInvalid = own.length > 0;
    $("field-" + key).classList.toggle("invalid", own.length > 0);
    $("field-" + key).classList.toggle("edited", edited.includes(key));
    sync($("conflict-" + key), conflicts.filter((group) => group[0] === key), drawConflict);
  }
  $("section-retry").classList.toggle("ignored", !draft.enabled);
  $("section-fallback").classList.toggle("ignored", !draft.enabled || !draft.fallback.enabled);
  $("field-retry.codes").classList.toggle("ignored", draft.retry.mode === "any");
  $("schedule").classList.toggle("ignored", fieldErrors.length > 0);
  sync($("schedule"), schedule ? [schedule] : [], drawSchedule);
  drawSaveCard(edited.length);
}

function drawSchedule({ code, retried, steps, stop }) {
  return h("div",
    plot(steps),
    h("p.muted", t(retried ? "schedule.code" : "schedule.noCode", { code })),
    stop === "call deadline" && h("p.muted", t("schedule.deadline")));
}

function drawSaveCard(edits) {
  const state = conflicts.length ? t("settings.conflicts", { n: conflicts.length })
    : fieldErrors.length ? t("settings.invalid", { n: fieldErrors.length })
    : edits ? t("settings.edited", { n: edits }) : t("settings.inForce");
  setText($("save-state"), refusal?.text ?? state);
  $("save-state").className = refusal || conflicts.length || fieldErrors.length ? "error" : "";
  setText($("their-keys"), theirKeys.length ? t("settings.theirKeys", { keys: theirKeys.join(", ") }) : "");
  $("save").disabled = busy || !edits || conflicts.length > 0;
  $("discard").disabled = busy || !edits;
  $("save").hidden = refusal?.kind === "changed";
  $("merge").hidden = !$("save").hidden;
  setText($("file"), about.file ? t("settings.file", { file: about.file }) : t("settings.noFile"));
}

function drawConflict(group) {
  const theirs = group.map((key) => describeValue(key, read(saved, key))).join(" · ");
  return h("div.conflict.notice.warn", { role: "alert" },
    h("p", t("conflict.theirs"), h("code", theirs)),
    h("div.actions",
      h("button.mine", { type: "button", onclick: () => settle(group[0]) }, t("conflict.keepMine")),
      h("button.theirs", { type: "button", onclick: () => takeTheirs(group) }, t("conflict.useTheirs"))));
}

function describeFault({ field, message }) {
  const index = field.match(/\[(\d+)\]/)?.[1];
  return index ? t("failover.error", { n: Number(index) + 1, error: phrase(message) }) : phrase(message);
}
