// How much of the archive a search can see into, and why it cannot see the rest.

import { ARCHIVE, get } from "./api.js";
import { h } from "./dom.js";
import { count, number, t } from "./language.js";
import { documentLink } from "./listing.js";
import { badge, code, problem } from "./parts.js";
import { whyUnread } from "./reasons.js";

const LISTED = 100;

/** One line, which opens to the causes and then loads the files. */
export function coverageLine({ documents, searchable, percent, by_ocr, unread }) {
  if (!documents) return null;
  const share = [
    t(`${percent}% 的文件可全文检索（${number(searchable)}/${number(documents)}）`,
      `${percent}% of the documents are searchable in full (${number(searchable)} of ${number(documents)})`),
    by_ocr > 0 && t(`；${number(by_ocr)} 个附件或图片由 OCR 识别`, `; OCR has read ${count(by_ocr, "", "file")}`),
  ];
  if (searchable === documents) return h("p.hint.coverage", null, share);
  const cause = ([name, files]) => h("span", null, badge(name), " ", number(files));
  const list = h("div.tall");
  const ontoggle = async () => list.children.length || list.replaceChildren(await unreadFiles());
  return h("details.coverage", { ontoggle },
    h("summary.hint", null, share),
    h("div.card", null,
      h("p.news", null, Object.entries(unread).map(cause)),
      (unread.needs_ocr || unread.to_retry) && h("p.hint", null,
        t("识别图片和扫描件（需安装 ocr 扩展）、重试超时的附件，请运行 ", "To read pictures and scans (with the extra ocr) and retry time-outs, run "),
        code("scrapy nhsa search --update")),
      list));
}

async function unreadFiles() {
  const entry = ({ document, name, cause, reason }) => h("li", null,
    documentLink(document), h("p.hint", null, badge(cause), " ", name, " ", whyUnread(reason)));
  try {
    const { total, files } = await get(`${ARCHIVE}/unread`, { limit: LISTED });
    return h("ul.plain", null, files.map(entry), total > files.length && h("li.hint", null,
      t(`以上为最新的 ${LISTED} 个，全部请运行 `, `These are the newest ${LISTED}. For all, run `),
      code("scrapy nhsa search --unread")));
  } catch (error) {
    return problem(error);
  }
}
