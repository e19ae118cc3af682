// The form that corrects a document's status by hand.

import { ARCHIVE, send, showAgain } from "./api.js";
import { h, update } from "./dom.js";
import { t } from "./language.js";
import { card, field, problem, select } from "./parts.js";
import { STATUSES } from "./validity.js";

export function markCard(id, { marked, quote, since, by }) {
  const outcome = h("div");
  async function save(mark) {
    try {
      await send("PUT", `${ARCHIVE}/marks`, { id, ...mark });
      showAgain();
    } catch (error) {
      update(outcome, problem(error));
    }
  }
  function onsubmit(event) {
    event.preventDefault();
    save(Object.fromEntries(new FormData(event.target)));
  }
  const statuses = Object.entries(STATUSES).map(([name, words]) => [name, t(...words)]);
  return card(t("效力标注", "Status by hand"), h("details", { open: Boolean(marked) },
    h("summary", null, t("更正效力状态", "Correct the status")),
    h("form.mark", { onsubmit },
      field(t("状态", "Status"), select("status", statuses, marked?.status ?? "repealed")),
      field(t("理由", "Reason"), h("input", { name: "reason", required: true, maxlength: 1000, value: marked && quote })),
      field(t("起始日（可不填）", "From (optional)"), h("input", { type: "date", name: "since", max: "9999-12-31", value: marked && since })),
      field(t("依据文件的编号（可不填）", "Id of the document behind it (optional)"), h("input", { name: "by", value: marked && by })),
      h("div", null,
        h("button.primary", null, t("保存", "Save")), " ",
        marked && h("button", { type: "button", onclick: () => save({ status: "auto" }) }, t("撤销标注", "Take the mark back"))),
      outcome)));
}
