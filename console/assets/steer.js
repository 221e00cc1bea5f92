// Sends an action on one call or many, after asking the user to confirm it.

import { post } from "./api.js";
import { $, fill, h, toast } from "./dom.js";
import { t } from "./i18n.js";
import { providerSelect, targetName } from "./parts.js";

export async function steer(request, n) {
  const harmless = request.action === "retry" && request.call;
  const answer = harmless ? {} : await ask(request, n);
  if (!answer) return;
  try {
    if (request.filter) toast(t("steer.working", { n }));
    const { done, skipped, failed, error } = await post("steer", { ...request, ...answer });
    const report = [
      (done || !(skipped || failed)) && t("steer.done." + request.action, { n: done }),
      skipped && t("steer.skipped", { n: skipped }),
      failed && t("steer.failed", { n: failed, error }),
    ];
    toast(report.filter(Boolean).join(" "), failed > 0);
  } catch (problem) {
    toast(problem.text, true);
  }
}

// ask resolves to the fields to add to the request, or to null if the user declines.
function ask({ action, call, filter }, n) {
  const dialog = $("confirm");
  const provider = providerSelect("", t("steer.same"));
  const model = h("input", { placeholder: t("steer.same"), spellcheck: false });
  const scope = call ? call.workflow_id : [filter.state && t("state." + filter.state), filter.code, targetName(filter), filter.search].filter(Boolean).join(" · ");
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
