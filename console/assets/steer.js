// Sends an action on one call or many, after asking the user to confirm it.

import { get, post } from "./api.js";
import { $, fill, h, toast } from "./dom.js";
import { t } from "./i18n.js";
import { providerSelect, targetName } from "./parts.js";

// A request has at most this many calls, which keeps the longest ids under the limit on a body.
const callsPerRequest = 200;

export async function steerOne(action, { workflow_id, run_id, call, next_id, resumes_on }) {
  const answer = action === "retry" ? {} : await ask(action, 1, workflow_id, resumes_on);
  if (answer) await send({ action, ...answer }, [{ workflow_id, run_id, call, next_id }]);
}

// steerAll acts on the calls that match when the user is asked, and on none that come to match later.
export async function steerAll(action, filter) {
  const calls = await get("selection", { ...filter, action }).catch((problem) => toast(problem.text, true));
  if (!calls) return;
  if (!calls.length) return toast(t("calls.noMatch"), true);
  const scope = [filter.state && t("state." + filter.state), filter.no_cause && t("calls.atGate"), filter.code, targetName(filter), filter.search];
  const answer = await ask(action, calls.length, scope.filter(Boolean).join(" · "));
  if (!answer) return;
  toast(t("steer.working", { n: calls.length }));
  await send({ action, filter, ...answer }, calls);
}

async function send(request, calls) {
  const total = { done: 0, skipped: 0, failed: 0, no_worker: 0 };
  let error;
  for (let start = 0; start < calls.length; start += callsPerRequest) {
    const part = calls.slice(start, start + callsPerRequest);
    const counts = await post("steer", { ...request, calls: part }).catch((problem) => ({ failed: part.length, error: problem.text }));
    for (const key in total) total[key] += counts[key] ?? 0;
    error ??= counts.error;
  }
  const { done, skipped, failed, no_worker } = total;
  const report = [
    done ? t("steer.done." + request.action, { n: done }) : t("steer.nothing"),
    no_worker && t("steer.noWorker", { n: no_worker }),
    skipped && t("steer.skipped", { n: skipped }),
    failed && t("steer.failed", { n: failed, error }),
  ];
  toast(report.filter(Boolean).join(" "), !done || failed + no_worker > 0);
}

// ask resolves to the fields to add to the request, or to null if the user declines.
function ask(action, n, scope, resumesOn = {}) {
  const dialog = $("confirm");
  const provider = providerSelect("", resumesOn.provider ?? t("steer.own"));
  const model = h("input", { placeholder: resumesOn.model ?? t("steer.own"), spellcheck: false });
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  fill(dialog, h("form", { onsubmit },
    h("h2", t("steer.ask." + action, { n })),
    h("p.target", scope || t("steer.everything")),
    h("p.muted", t("steer.help." + action)),
    action === "resume" && h("div.pair", h("label", t("provider"), provider), h("label", t("model"), model)),
    h("div.actions",
      h("button", { type: "button", onclick: () => dialog.close() }, t("steer.back")),
      h("button.primary." + action, t("steer.yes." + action, { n })))));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? { target: { provider: provider.value, model: model.value.trim() } } : null);
  });
}
