// The table rows that hold all the words, each whole and under its header.

import { ARCHIVE, get, place } from "./api.js";
import { h } from "./dom.js";
import { whileIndexing } from "./indexing.js";
import { count, number, t } from "./language.js";
import { asOfField, checkField, sourceFields, dateFields, documentLink, excelLink, facts, lastRunWarning, readOverview, searchBox } from "./listing.js";
import { badge, empty, filters, pageOf, pager, problem, table } from "./parts.js";
import { highlighted, wordsOf } from "./prose.js";
import { validityBadge, validityLine } from "./validity.js";

const PAGE = 100;

export async function rowsView({ query, signal, setTitle }) {
  const { q, site, column, since, until, current, in_force, on, near, document } = query;
  const selection = { q, site, column, since, until, current, in_force, on, near, document };
  const paging = { limit: PAGE, offset: (pageOf(query) - 1) * PAGE };
  const [overview, found] = await Promise.all([
    readOverview(),
    q?.trim() && get(`${ARCHIVE}/rows`, { ...selection, ...paging }).catch((error) => ({ error })),
  ]);
  setTitle(t("表格行", "Table rows"));
  return [
    lastRunWarning(overview),
    form(overview, query),
    modes(query),
    !found ? empty(t("请输入药品名或其他关键词。", "Type a drug's name, or other words."))
      : found.error ? problem(found.error) : [whileIndexing(found.behind, signal), results(found, query, selection)],
  ];
}

/** Switches one search between its documents and its table rows. */
export function modes({ view, page, newest, near, document, ...search }) {
  const link = (to, label) =>
    h("a", { href: place({ view: to, ...search }), "aria-current": (view === "rows") === (to === "rows") && "page" }, label);
  return h("div.chips.modes", null, link(null, t("文件", "Documents")), link("rows", t("表格行", "Table rows")));
}

/** Where a row stands: its file, or the page, and its sheet. */
export const placeOf = ({ attachment, sheet }) => [attachment || t("正文", "The page"), sheet].filter(Boolean).join(" · ");

/** A row's number in its sheet, or its page. */
export const spotOf = ({ place: at, unit }) =>
  at > 0 && (unit === "page" ? t(`第 ${at} 页`, `page ${at}`) : t(`第 ${at} 行`, `row ${at}`));

/** How a row holds the words that it does not have as typed. */
export function nearNotes({ near }) {
  const note = ({ how, found }) => ({
    salt: t(`不计酸根、盐基即“${found}”`, `${found}, apart from the salt`),
    form: t(`剂型归入“${found}”`, `the form falls under ${found}`),
    other_name: t(`别名见“${found}”`, `another name, in ${found}`),
    synonym: t(`别名见“${found}”`, `another name, in ${found}`),
    heading: t(`见标题“${found}”`, `under the heading ${found}`),
  })[how] ?? t(`写作“${found}”`, `written as ${found}`);
  return near.map((each) => h("p.hint", null, `≈ ${each.word}${t("：", ": ")}${note(each)}`));
}

function form(overview, query) {
  return filters({ view: "rows" },
    searchBox(query, t("药品名或其他关键词", "A drug, or other words")),
    sourceFields(overview, query),
    dateFields(t("发布日期", "Published from"), query),
    checkField(query, "current", t("不含已撤回", "Hide withdrawn")),
    checkField(query, "in_force", t("不含已失效或尚未施行的", "Hide what has lapsed or not yet begun")),
    asOfField(query),
    checkField(query, "near", t("含别名", "Other names too")));
}

function results({ total, complete, rows, documents, elsewhere, behind }, query, selection) {
  return [
    h("div.bar", null,
      h("h1", null, !complete && t("至少 ", "At least "), count(total, "行", "row")),
      query.document && h("a", { href: place({ ...query, document: null, page: null }) }, t("在全部文件中查找", "Search all documents")),
      (total > 0 || behind > 0) && excelLink(`${ARCHIVE}/rows.xlsx`, selection)),
    runs(rows, (row) => row.id).map((some) => source(documents[some[0].id], some, query.q)),
    !total && !behind && empty(t("没有哪一行含有全部搜索词。", "No row holds all the words.")),
    elsewhere > 0 && h("p.hint", null, h("a", { href: place({ ...selection, near: null }) }, t(
      `另有 ${number(elsewhere)} 份文件含有这些词，但不在同一行。`,
      `The words are in ${count(elsewhere, "", "other document")}, but not in one row.`))),
    pager(query, total, PAGE),
  ];
}

function source(entry, rows, q) {
  const words = wordsOf(q);
  const sheet = (some) => {
    const hasNotes = some.some((row) => row.place || row.near.length);
    const header = hasNotes ? [...some[0].header, t("出处", "Where")] : some[0].header;
    const line = (row) => [...row.cells.map((cell) => highlighted(cell, words)), [h("p.hint", null, spotOf(row)), nearNotes(row)]];
    return [
      h("h3", null, placeOf(some[0])),
      h("div.scroll", { lang: "zh-CN" }, table(header, some.map((row) => line(row).slice(0, header.length)))),
    ];
  };
  return h("section.card.found", null,
    h("h2", null, entry.withdrawn && badge("withdrawn"), validityBadge(entry.validity), documentLink(entry, q)),
    facts(entry),
    validityLine(entry.validity),
    runs(rows, (row) => JSON.stringify([row.attachment, row.sheet, row.header])).map(sheet));
}

/** Groups the neighbours that have the same key. */
function runs(items, key) {
  const groups = [];
  for (const item of items) {
    if (groups.length && key(groups.at(-1)[0]) === key(item)) groups.at(-1).push(item);
    else groups.push([item]);
  }
  return groups;
}
