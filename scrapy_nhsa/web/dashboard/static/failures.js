// What is failing now in a crawl, and apart from that, the log of its errors.

import { get } from "./api.js";
import { h, outsideLink, update } from "./dom.js";
import { number, second, t } from "./language.js";
import { card, code, empty, pageOf, pager, table, withoutCommand } from "./parts.js";

const PAGE = 100;

/** The card, and `show(run)`, which brings it up to date. */
export function failuresCard(path, query) {
  const [now, entries] = [h("div.failing"), h("div")];
  const log = h("details", { hidden: true },
    h("summary", null, t("错误日志（最近 100 条，含已解决的）", "Error log (the latest 100, mended ones too)")), entries);
  let [failed, failedAt] = [null, null];

  async function show(run) {
    const mark = `${run.started_at} ${run.error_count} ${run.queues.failed}`;
    if (mark !== failedAt) failed = await get(`${path}/failed`, { limit: PAGE, offset: (pageOf(query) - 1) * PAGE });
    failedAt = mark;
    update(now, failing(run, failed, query));
    update(entries, run.errors.length > 0 && errorTable(run.errors));
    log.hidden = !run.errors.length;
  }
  return { element: card(t("当前的失败", "Failing now"), now, log), show };
}

function failing(run, { total, failed }, query) {
  const lists = run.columns.filter((column) => column.error).map(({ column, category, error }) =>
    h("p.notice.bad", null, h("b", null, t(`未能读取“${category || column}”的列表。`, `The list of ${category || column} could not be read.`)), " ", error));
  return [
    run.blocked_by && h("p", null, t("Redis 拒绝写入，见页首。", "Redis takes no writes: see the top of the page.")),
    lists,
    run.cause && h("p.notice.bad", null, h("b", null, t("最后一个错误：", "The last error: ")), withoutCommand(run.cause)),
    total > 0 && [
      h("p.hint", null, t(`${number(total)} 个请求失败`, `Failed requests: ${number(total)}`)),
      errorTable(failed),
    ],
    pager(query, total, PAGE),
    !run.failing && empty(t("没有失败的请求。", "Nothing is failing.")),
  ];
}

const errorTable = (errors) => h("div.tall", null, table(
  [t("时间", "Time"), t("类型", "Kind"), t("详情", "Details")],
  errors.map((each) => [
    h("time", null, second(each.timestamp)), code(each.type), [withoutCommand(each.message), h("p.hint", null, outsideLink(each.url))],
  ])));
