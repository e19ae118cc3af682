// Whether a document is in force: a badge, and the sentence that it rests on.

import { place } from "./api.js";
import { h } from "./dom.js";
import { t } from "./language.js";

export const STATUSES = {
  in_force: ["现行有效", "In force"],
  repealed: ["已废止", "Repealed"],
  expired: ["已过有效期", "Expired"],
  superseded: ["已被替代", "Superseded"],
  pending: ["尚未施行", "Not yet in effect"],
};
const COMING = {
  repealed: ["即将废止", "To be repealed"],
  expired: ["即将到期", "To expire"],
  superseded: ["即将被替代", "To be superseded"],
};
const AMENDMENTS = { partly_repealed: ["部分废止", "Partly repealed"], amended: ["已修改", "Amended"] };

/** The status that an `unrepealed` document will have from `since`, if it will change. */
const coming = ({ status, by, successor, marked }) =>
  status === "unrepealed" && (marked ? marked.status : by && (by === successor ? "superseded" : "repealed"));

/** The label, and the tone; "plain" if nothing was found. */
function wording(validity) {
  const { status, marked, amendments } = validity;
  if (status !== "unrepealed") return [t(...STATUSES[status]), status === "pending" ? "warn" : "bad"];
  if (COMING[coming(validity)]) return [t(...COMING[coming(validity)]), "warn"];
  if (marked) return [t(...STATUSES.in_force), "good"];
  const kinds = [...new Set(amendments.map(({ kind }) => t(...AMENDMENTS[kind])))];
  return kinds.length ? [kinds.join(t("、", ", ")), "warn"] : [t("未发现废止", "No repeal found"), "plain"];
}

export function validityBadge(validity) {
  const [label, tone] = wording(validity);
  return tone !== "plain" && h(`span.badge.${tone}`, null, label, validity.marked && t("（人工标注）", " (by hand)"));
}

const link = (id, label) => [h("a", { href: place({ view: "document", id }) }, label), " "];
const from = (day) => day && t(`自 ${day} 起：`, `From ${day}: `);
const sentence = (quote) => [quote && h("q", { lang: "zh-CN" }, quote), " "];

function grounds(validity, id) {
  const { status, since, by, quote, successor, current, marked, or_later } = validity;
  const day = or_later ? t(`${since} 或稍后`, `${since} or later`) : since;
  const isEdition = status === "superseded" || coming(validity) === "superseded";
  const isStart = !by && !marked && ["pending", "unrepealed"].includes(status);
  const label = status === "expired" && !marked ? t("查看依据", "See the document")
    : isEdition ? t("查看下一版", "See the next edition") : t("查看废止它的文件", "See what repeals it");
  const later = current || successor;
  return [
    marked && t(`${marked.user} 于 ${marked.day} 人工标注。`, `Marked by hand on ${marked.day}${marked.user && `, by ${marked.user}`}. `),
    isStart ? day && t(`自 ${day} 起施行：`, `In effect from ${day}: `) : from(day),
    sentence(quote),
    by && !(isEdition && by === current) && link(by, label),
    current && (isEdition || by !== current) && link(current, t("查看现行版本", "Read the current edition")),
    id && later && h("a", { href: place({ view: "compare", old: id, new: later }) }, t("比较新旧版本", "Compare the editions")),
  ];
}

const amendment = ({ kind, since, by, quote }) =>
  [t(...AMENDMENTS[kind]), t("，", ". "), from(since), sentence(quote), link(by, t("查看依据", "See the document"))];

/** The line under a search result. With the document's `id`, it links to the comparison of its editions. */
export function validityLine(validity, id) {
  const { status, by, marked, amendments } = validity;
  if (status !== "unrepealed" || by || marked) return h("p.validity.hint", null, grounds(validity, id));
  return amendments.length > 0 && h("p.validity.hint", null, amendment(amendments.at(-1)));
}

/** The notice above a document. */
export function validityNotice(validity, id) {
  const [label, tone] = wording(validity);
  const caution = t("这只表示未在档案中读到废止它的语句，不能证明它现行有效。", "This means only that none was read in the archive; it is no proof of being in force. ");
  const { status, by, marked, amendments } = validity;
  const [bold, basis] = [h("b", null, label, t("。", ". ")), grounds(validity, id)];
  const changes = amendments.map((each) => h("p", null, amendment(each)));
  // Beside the label of a change, the document's own date of effect would pass for that of the change.
  const isOnlyChanged = status === "unrepealed" && !by && !marked && changes.length > 0;
  return h(`div.validity.notice.${tone}`, null,
    isOnlyChanged ? [changes, h("p", null, basis)] : [h("p", null, bold, tone === "plain" && caution, basis), changes]);
}
