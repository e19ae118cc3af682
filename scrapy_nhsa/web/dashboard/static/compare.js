// What differs between two documents: the rows of their tables, and their sentences.

import { ARCHIVE, get, go, place } from "./api.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { number, t } from "./language.js";
import { documentLink, excelLink, facts, searchBox } from "./listing.js";
import { PAGE as CHOICES, badge, card, empty, pageOf, pager, problem } from "./parts.js";
import { whyUnread } from "./reasons.js";
import { placeOf, spotOf } from "./rows.js";
import { validityBadge } from "./validity.js";

const PAGE = 50;
const EDITS = { added: ["新增", "Added", "good"], removed: ["删除", "Removed", "bad"], changed: ["修改", "Changed", "warn"] };

const label = (edit) => t(...EDITS[edit]);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const total = (counts, edit) => (edit ? counts[edit] : sum(Object.keys(EDITS).map((each) => counts[each])));

export const compareLink = (old, later, text = t("比较两份文件", "Compare the two")) =>
  h("p", null, h("a", { href: place({ view: "compare", old, new: later }) }, text));

/** For a revision, leads to its comparison with the version before. */
export const versionsLink = ({ change, version, document: { id } }) => change === "revised"
  && compareLink(`${id}@${version - 1}`, `${id}@${version}`, t(`与第 ${version - 1} 版比较`, `Compare with version ${version - 1}`));

/** On a document's page: offers the document that repeals or replaces it, and any other. */
export function compareCard({ document: item, validity, version, latest }) {
  const id = version < latest ? `${item.id}@${version}` : item.id;
  return card(t("比较", "Compare"),
    validity.by && validity.status !== "expired" && compareLink(id, validity.by, validity.status === "superseded" || validity.by === validity.successor
      ? t("与下一版比较", "With the next edition") : t("与废止它的文件比较", "With the document that repeals it")),
    version > 1 && compareLink(`${item.id}@${version - 1}`, `${item.id}@${version}`, t("与上一版本比较", "With its version before")),
    version < latest && compareLink(id, item.id, t("与最新版本比较", "With its latest version")),
    compareLink(null, id, t("与其他文件比较", "With another document")));
}

export async function compareView({ query, setTitle }) {
  const pair = { old: query.old, new: query.new };
  setTitle(t("比较", "Compare"));
  if (!pair.old || !pair.new) return chooser(query);
  const paging = { change: query.change, limit: PAGE, offset: (pageOf(query) - 1) * PAGE };
  const found = await get(`${ARCHIVE}/comparison`, { ...pair, ...paging });
  const { counts, rows, sentences, caveats } = found;
  const totals = [counts.rows, counts.sentences].map((each) => total(each, query.change));
  const chip = (change) => h("a",
    { href: place({ view: "compare", ...pair, change }), "aria-current": change === (query.change || null) && "page" },
    change ? label(change) : t("全部", "All"), " ", number(total(counts.rows, change) + total(counts.sentences, change)));
  return [
    h("div.bar", null,
      h("h1", null, t("比较两份文件", "Two documents compared")),
      h("a", { href: place({ view: "compare", old: pair.new, new: pair.old }) }, t("对调新旧", "Swap old and new")),
      excelLink(`${ARCHIVE}/comparison.xlsx`, pair)),
    h("div.compared", null, side(t("原文件", "Old"), found.old, pair.old), side(t("新文件", "New"), found.new, pair.new)),
    caveats.length > 0 && h("div.notice.warn", null,
      h("b", null, t("以下内容未能完整比较，另一份文件的对应内容可能被误列为新增或删除：", "Not compared in full, so the other document's part may show as added or removed:")),
      caveats.map(({ id, attachment, reason }) => h("p", null, `${id} ${attachment} `, whyUnread(reason)))),
    h("div.chips.edits", null, [null, ...Object.keys(EDITS)].map(chip)),
    list(t("表格行", "Table rows"), counts.rows, rows.map(row)),
    list(t("句子", "Sentences"), counts.sentences, sentences.map(sentence)),
    !sum(totals) && empty(t("没有发现差异。", "No difference found.")),
    pager(query, Math.max(...totals), PAGE),
  ];
}

/** Searches for the other document. Of the two, the one published first counts as the old one. */
async function chooser(query) {
  const given = query.old || query.new;
  if (!given) return empty(t("请先打开一份文件，再选择“比较”。", "Open a document, and choose Compare there."));
  const paging = { limit: CHOICES, offset: (pageOf(query) - 1) * CHOICES };
  const [{ document: item }, found] = await Promise.all([
    get(`${ARCHIVE}/documents/${encodeURIComponent(given.replace(/@\d+$/, ""))}`),
    query.q?.trim() && get(`${ARCHIVE}/documents`, { q: query.q, near: "true", ...paging }).catch((error) => ({ error })),
  ]);
  const onsubmit = (event) => {
    event.preventDefault();
    go({ ...query, page: null, q: event.target.q.value });
  };
  const choice = (hit) => {
    const [old, later] = hit.publish_date > item.publish_date ? [given, hit.id] : [hit.id, given];
    return h("li", null, h("h2", null, marks(hit), h("a", { href: place({ view: "compare", old, new: later }) }, hit.title)), facts(hit));
  };
  const hits = found?.hits?.filter((hit) => hit.id !== item.id);
  return [
    h("div.bar", null, h("h1", null, t("选择要比较的文件：", "Choose what to compare with "), documentLink(item))),
    h("form.filters", { role: "search", onsubmit }, searchBox(query, t("标题、关键词或发文字号", "A title, words or a document number"))),
    found?.error && problem(found.error),
    hits && (hits.length ? h("ol.entries", null, hits.map(choice)) : empty(t("没有符合条件的文件。", "Nothing matches."))),
    hits && pager(query, found.total, CHOICES),
  ];
}

const marks = (entry) => [entry.withdrawn && badge("withdrawn"), validityBadge(entry.validity)];

const side = (title, entry, name) => h("section.card.found", null,
  h("p.hint", null, title, name !== entry.id && t(` · 第 ${entry.version} 版`, ` · version ${entry.version}`)),
  h("h2", null, marks(entry),
    h("a", { href: place({ view: "document", id: entry.id, version: name !== entry.id && entry.version }), lang: "zh-CN" }, entry.title)),
  facts(entry));

function list(title, counts, entries) {
  const tally = Object.keys(EDITS).map((edit) => `${label(edit)} ${number(counts[edit])}`);
  return card(title,
    h("p.hint.edits", null, [...tally, `${t("未变", "Unchanged")} ${number(counts.unchanged)}`].join(" · ")),
    entries.length > 0 && h("ol.plain", { lang: "zh-CN" }, entries));
}

const editBadge = (edit) => h(`span.badge.${EDITS[edit][2]}`, null, label(edit));

export function difference(before, after) {
  const lines = [before && `- ${before}`, after && `+ ${after}`].filter(Boolean);
  return diff({ diff: lines, diff_lines: lines.length });
}

function row({ change, name, old, new: later, cells, moved }) {
  const shown = later ?? old;
  const cell = (text, at) => text && h("span", null, shown.header[at] && h("span.hint", null, shown.header[at]), text);
  return h("li.edit", null,
    h("p.step", null, editBadge(change), h("b", null, name), h("span.hint", null, placeOf(shown), " ", spotOf(shown))),
    h("p.cells", null, shown.cells.map(cell)),
    moved && [h("h4", null, t("所在表", "Sheet")), difference(old.sheet, later.sheet)],
    cells.map((each) => [each.column && h("h4", null, each.column), difference(each.old, each.new)]));
}

const sentence = ({ change, attachment, old, new: later }) => h("li.edit", null,
  h("p.step", null, editBadge(change), h("span.hint", null, placeOf({ attachment }))),
  difference(old, later));
