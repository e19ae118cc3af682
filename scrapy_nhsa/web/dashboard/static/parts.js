// What several views are made of.

import { go, place } from "./api.js";
import { h, update } from "./dom.js";
import { number, t, tone, word } from "./language.js";

export const PAGE = 20;

export const badge = (name) => h(`span.badge.${tone(name)}`, null, word(name));
export const empty = (...text) => h("p.empty", null, text);
export const code = (text) => h("code", null, text);
export const card = (title, ...body) => h("section.card", null, h("h2", null, title), body);
export const field = (label, control) => h("label", null, h("span", null, label), control);
export const figure = (label, value) => h("div", null, h("dt", null, label), h("dd", null, value));

export function problem(error) {
  const heading = {
    0: t("无法连接服务。", "The service does not answer."),
    403: t("没有权限。", "Not allowed."),
    404: t("未找到。", "Not found."),
    422: t("请检查输入。", "Check what you typed."),
    503: t("Redis 或存储暂时不可用。", "Redis or the store is unavailable."),
  }[error.status] ?? t("操作未成功。", "That did not work.");
  return h("p.notice.bad", { role: "alert" }, h("b", null, heading), " ", error.message);
}

/** `options` are pairs of a value and its label. */
export function select(name, options, chosen, attributes) {
  const option = ([value, label]) => h("option", { value, selected: `${value}` === chosen }, label);
  return h("select", { name, ...attributes }, options.map(option));
}

/** A form whose fields become the view's address, as soon as a choice in it changes. */
export function filters(fixed, ...controls) {
  const onsubmit = (event) => {
    event.preventDefault();
    go({ ...fixed, ...Object.fromEntries(new FormData(event.target)) });
  };
  // A date fires `change` at each digit that is typed, so it waits for Enter or the button.
  const onchange = ({ target }) => target.matches("select, [type=checkbox]") && target.form.requestSubmit();
  return h("form.filters", { role: "search", onsubmit, onchange }, controls);
}

/** Each cell carries its heading, for the narrow layout, where a row becomes a block. */
export function table(headings, rows) {
  const cell = (value, column) => h("td", { "data-label": headings[column] }, h("div", null, value));
  return h("table.rows", null,
    h("thead", null, h("tr", null, headings.map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", null, rows.map((row) => h("tr", null, row.map(cell)))));
}

export const pageOf = (query) => Math.min(Math.max(parseInt(query.page) || 1, 1), 10 ** 6);

export function pager(query, total, length = PAGE) {
  const [page, last] = [pageOf(query), Math.max(Math.ceil(total / length), 1)];
  const link = (to, label) => h("a.button", { href: place({ ...query, page: to }) }, label);
  return (last > 1 || page > 1) && h("nav.pager", { "aria-label": t("翻页", "Pages") },
    page > 1 && link(Math.min(page - 1, last), t("上一页", "Previous")),
    h("span", null, `${number(page)} / ${number(last)}`),
    page < last && link(page + 1, t("下一页", "Next")));
}

/**
 * Keeps a view up to date: calls `load` now and then every `seconds`, while the view is shown.
 * `notices` says what went wrong; `act` makes a button that changes something, or nothing for a
 * read-only caller.
 */
export function live({ signal, canWrite }, seconds, load) {
  const [outage, outcome] = [h("div"), h("div", { "aria-live": "polite" })];
  let queue = Promise.resolve();
  let timer;

  async function once() {
    clearTimeout(timer);
    if (signal.aborted) return;
    try {
      await load();
      update(outage);
    } catch (error) {
      update(outage, problem(error));
    }
    timer = setTimeout(() => document.hidden || refresh(), seconds * 1000);
  }
  // One load at a time, so that an earlier reply never overwrites a later one.
  const refresh = () => (queue = queue.then(once));
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });

  /** `work` may return a sentence to show. */
  async function perform(button, work) {
    button.disabled = true;
    try {
      const said = await work();
      update(outcome, typeof said === "string" && h("p.notice.good", null, said));
    } catch (error) {
      update(outcome, problem(error));
      outcome.scrollIntoView({ block: "nearest" });
    }
    await refresh();
    button.disabled = false;
  }

  function act(label, work, { question, kind = "plain" } = {}) {
    const onclick = ({ currentTarget }) => (!question || confirm(question)) && perform(currentTarget, work);
    return canWrite && h(`button.${kind}`, { type: "button", onclick }, label);
  }

  refresh();
  return { notices: [outage, outcome], act, perform };
}
