// What several views are made of.

import { go, place, showAgain } from "./api.js";
import { h } from "./dom.js";
import { number, t, tone, word } from "./language.js";

export const PAGE = 20;

export const badge = (name) => h(`span.badge.${tone(name)}`, null, word(name));
export const empty = (...text) => h("p.empty", null, text);
export const code = (text) => h("code", null, text);
export const card = (title, ...body) => h("section.card", null, h("h2", null, title), body);
export const field = (label, control) => h("label", null, h("span", null, label), control);
export const figure = (label, value) => h("div", null, h("dt", null, label), h("dd", null, value));

export const blocked = (cause) => h("p.notice.bad", { role: "alert" },
  h("b", null, t("Redis 拒绝写入，恢复之前不会有进展。", "Redis takes no writes, so nothing moves until that is mended.")), " ", cause);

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

/** Whether an address turns a choice on, in any of the spellings that the service takes. */
export const isSet = (value) => /^(true|1|on|yes|t|y)$/i.test(value);

/** `options` are pairs of a value and its label. A chosen value that they lack is added. */
export function select(name, options, chosen, attributes) {
  const isListed = !chosen || options.some(([value]) => `${value}` === chosen);
  const option = ([value, label]) => h("option", { value, selected: `${value}` === chosen }, label);
  return h("select", { name, ...attributes }, [...options, ...(isListed ? [] : [[chosen, chosen]])].map(option));
}

/** A form whose fields become the view's address, as soon as a choice in it changes. */
export function filters(fixed, ...controls) {
  let isTyping = false;
  const onsubmit = (event) => {
    event.preventDefault();
    go({ ...fixed, ...Object.fromEntries(new FormData(event.target)) });
  };
  // A picked date applies at once. A typed one changes at each digit, so it applies on leaving it.
  const onkeydown = ({ key }) => (isTyping = /^(\d|Arrow|Backspace|Delete)/.test(key));
  const onkeyup = () => (isTyping = false);
  const onchange = ({ target }) =>
    target.matches(`select, [type=checkbox]${isTyping ? "" : ", [type=date]"}`) && target.form.requestSubmit();
  const onfocusout = ({ target, relatedTarget }) =>
    target.matches("[type=date]") && relatedTarget?.matches("main, input:not([type=date])") && applyFilters();
  return h("form.filters", { role: "search", onsubmit, onchange, onkeydown, onkeyup, onfocusout }, controls);
}

const editedFields = () => [...document.querySelectorAll("[role=search] input:not([type=checkbox])")]
  .filter((input) => input.value !== input.defaultValue);
const editedField = () => editedFields()[0];

/** A chip's address, with the words and dates that are typed but not yet applied. */
export function withTyped(href) {
  const [shown, asked] = [location.search, new URL(href).search].map((each) => Object.fromEntries(new URLSearchParams(each)));
  // A chip that names a period replaces the dates.
  const isPeriod = ["days", "run", "since", "until"].some((name) => asked[name] !== shown[name]);
  const typed = editedFields().filter(({ name }) => !(isPeriod && asked.view === "changes" && name !== "q"));
  return place({ ...asked, ...Object.fromEntries(typed.map(({ name, value }) => [name, value])) });
}

/** Whether the filters hold typed text that the view does not follow yet. */
export const isEdited = () => Boolean(editedField());
export const applyFilters = () => editedField()?.form.requestSubmit();

/** Each cell carries its heading, for the narrow layout, where a row becomes a block. */
export function table(headings, rows) {
  const cell = (value, column) => h("td", { "data-label": headings[column] }, h("div", null, value));
  return h("table.rows", null,
    h("thead", null, h("tr", null, headings.map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", null, rows.map((row) => h("tr", null, row.map(cell)))));
}

export const pageOf = (query) => Math.min(Math.max(parseInt(query.page) || 1, 1), 10 ** 6);

/** A page past the end leads to the last one. */
export function pager(query, total, length = PAGE) {
  const [page, last] = [pageOf(query), Math.max(Math.ceil(total / length), 1)];
  const link = (to, label) => h("a.button", { href: place({ ...query, page: to }) }, label);
  const isShown = () => place(query) === place(Object.fromEntries(new URLSearchParams(location.search)));
  if (page > last && isShown()) showAgain({ ...query, page: last > 1 && last });
  return last > 1 && page <= last && h("nav.pager", { "aria-label": t("翻页", "Pages") },
    page > 1 && link(page - 1, t("上一页", "Previous")),
    h("span", null, `${number(page)} / ${number(last)}`),
    page < last && link(page + 1, t("下一页", "Next")));
}

/** A run's message without its advice for the terminal: the page has a button for that. */
export const withoutCommand = (message) => message.replace(/\. If they are really gone.*? -a withdraw=[\w-]+/, "");
