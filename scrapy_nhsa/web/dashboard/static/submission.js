// The form that submits crawl tasks.

import { ApiError, send } from "./api.js";
import { h } from "./dom.js";
import { count, number, t } from "./language.js";
import { plainly } from "./mistakes.js";
import { field, select } from "./parts.js";

const MAX_ADDRESSES = 1000;
const BETWEEN = /[,;]?[\s，；、]+(?=https?:\/\/)/i;
const LISTED_MISTAKES = 5;

// These outlive the form, which a filter, the pager and the language all build anew.
const draft = { urls: "", priority: "2", render: false };
let unconfirmed = null;

export function submission(perform) {
  const urls = h("textarea", { name: "urls", rows: 3, required: true, spellcheck: "false", placeholder: "https://" }, draft.urls);
  const priority = select("priority", [[1, t("高", "High")], [2, t("普通", "Normal")], [3, t("低", "Low")]], draft.priority);
  const render = h("input", { type: "checkbox", checked: draft.render });
  const button = h("button.primary", null, t("提交", "Submit"));
  const oninput = () => Object.assign(draft, { urls: urls.value, priority: priority.value, render: render.checked });
  const onsubmit = (event) => {
    event.preventDefault();
    perform(button, submit);
  };
  return h("form.filters", { onsubmit, oninput },
    h("div.whole", null, field(t("网址，每行一个", "Addresses, one a line"), urls)),
    field(t("优先级", "Priority"), priority),
    h("label.check", null, render, t("用浏览器加载", "Load in a browser")),
    button);
}

async function submit() {
  const typed = draft.urls;
  const lines = typed.split("\n")
    .flatMap((text, place) => text.split(BETWEEN).map((url) => ({ url: url.trim(), line: place + 1 })))
    .filter(({ url }) => url);
  if (!lines.length || lines.length > MAX_ADDRESSES) {
    const most = number(MAX_ADDRESSES);
    throw new ApiError(422, t(`每次请提交 1 至 ${most} 个网址。`, `Submit 1 to ${most} addresses at a time.`));
  }
  const tasks = lines.map(({ url }) => ({ url, priority: Number(draft.priority), render: draft.render }));
  try {
    await send("POST", "/api/v1/crawl/tasks/batch", { tasks }, { "Idempotency-Key": keyFor(tasks) });
  } catch (error) {
    if (error.status === 422 && Array.isArray(error.detail)) error.message = refusals(error.detail, lines) || error.message;
    throw error;
  }
  unconfirmed = null;
  if (draft.urls === typed) { // Else more was typed meanwhile.
    draft.urls = "";
    document.getElementsByName("urls").forEach((box) => (box.value = ""));
  }
  return t(`已提交 ${tasks.length} 个任务。`, `Submitted ${count(tasks.length, "", "task")}.`);
}

/** The same key until a reply confirms the tasks, so that sending them again adds none. */
function keyFor(tasks) {
  const request = JSON.stringify(tasks);
  if (unconfirmed?.request !== request) {
    unconfirmed = { request, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  return unconfirmed.key;
}

function refusals(detail, lines) {
  const said = detail.filter(({ loc }) => lines[loc[2]]).map(({ loc, msg }) => {
    const { url, line } = lines[loc[2]];
    const short = url.length > 80 ? `${url.slice(0, 80)}…` : url;
    return t(`第 ${line} 行（${short}）：${plainly(msg)}`, `Line ${line} (${short}): ${plainly(msg)}`);
  });
  const shown = said.length > LISTED_MISTAKES ? [...said.slice(0, LISTED_MISTAKES), "…"] : said;
  return said.length ? [t("没有提交任何任务。", "Nothing was submitted."), ...shown].join("\n") : "";
}
