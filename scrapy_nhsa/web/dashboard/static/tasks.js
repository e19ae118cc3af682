// Crawl tasks: the list with its form, and one task with its result.

import { get, place, send } from "./api.js";
import { h, outsideLink, update } from "./dom.js";
import { minute, number, second, t, word } from "./language.js";
import { live } from "./live.js";
import { inFormWords } from "./mistakes.js";
import { PAGE, badge, blocked, card, code, empty, figure, filters, select, table } from "./parts.js";
import { prose } from "./prose.js";
import { submission } from "./submission.js";

const CRAWL = "/api/v1/crawl";
const HEADINGS = "/api/v1/dashboard/tasks";
const UNFINISHED = ["pending", "queued", "processing", "retrying"];
const STATUSES = [...UNFINISHED, "completed", "failed", "cancelled"];

export function tasksView(context) {
  const { status, cursor } = context.query;
  const [hint, figures, list] = [h("div.floating"), h("dl.figures"), h("div.tasks")];
  let [ids, next] = ["", null];

  /** Under the pointer the rows keep their places, so that a click hits the task that it aims at. */
  async function read() {
    const isHeld = () => ids && matchMedia("(hover: hover)").matches && list.matches(":hover");
    if (!isHeld()) {
      const page = await get(HEADINGS, { status, cursor, limit: PAGE });
      if (!isHeld()) {
        [ids, next] = [page.tasks.map((task) => task.id).join(), page.next];
        return page.tasks;
      }
    }
    return (await get(HEADINGS, { ids })).tasks;
  }

  const { notices, act, perform } = live(context, 3, async () => {
    const tasks = await read();
    const link = (to, label) => h("a.button", { href: place({ view: "tasks", status, cursor: to }) }, label);
    update(list, taskTable(tasks, act), (cursor || next) && h("nav.pager", null,
      cursor && link(null, t("最新", "Newest")), next && link(next, t("更早", "Older"))));

    const queue = await get("/api/v1/dashboard/queue"); // Last, as only this needs Redis.
    update(figures,
      figure(t("排队中", "Waiting"), number(queue.waiting)),
      figure(word("retrying"), number(queue.retrying)),
      figure(t("失败待处理", "Failed, kept"), number(queue.dead_letters)),
      figure(t("工作进程", "Workers"), number(queue.workers)));
    update(hint, queue.blocked_by ? blocked(queue.blocked_by) : queue.waiting > 0 && !queue.workers && h("p.notice.warn", null,
      t("有任务在排队，但没有工作进程。请在服务器上运行 ", "Tasks are waiting, but no worker is running. Run this on the server: "),
      code("scrapy nhsa worker")));
  }, () => [hint, figures, list].forEach((part) => update(part)));

  const statuses = [["", t("全部", "All")], ...STATUSES.map((each) => [each, word(each)])];
  return [
    figures,
    context.canWrite && card(t("提交任务", "Submit tasks"), submission(perform)),
    notices,
    h("section.card", null,
      h("div.bar", null, h("h2", null, t("任务", "Tasks")),
        filters({ view: "tasks" }, select("status", statuses, status, { "aria-label": t("状态", "Status") }))),
      list, hint),
  ];
}

function action({ id, status }, act) {
  const name = encodeURIComponent(id);
  const button = (label, method, path) => act(label, () => send(method, `${CRAWL}/${path}`), { key: id });
  if (status === "failed") return button(t("重新排队", "Requeue"), "POST", `dead-letters/${name}/requeue`);
  if (status === "cancelled") return button(t("撤销取消", "Undo"), "POST", `tasks/${name}/undo-cancel`);
  return UNFINISHED.includes(status) && button(t("取消", "Cancel"), "DELETE", `tasks/${name}`);
}

function taskTable(tasks, act) {
  const note = (text) => text && h("p.hint.address", { title: text }, text);
  if (!tasks.length) return empty(t("没有任务。", "No tasks."));
  return table([t("页面", "Page"), t("状态", "Status"), t("提交时间", "Submitted"), ""], tasks.map((task) => [
    [
      h("a.address", { href: place({ view: "task", id: task.id }) }, task.result?.title || task.url),
      note(task.error ? inFormWords(task.error) : task.result?.title && task.url),
    ],
    badge(task.status),
    h("time", null, minute(task.created_at)),
    action(task, act),
  ]));
}

export function taskView(context) {
  const path = `${CRAWL}/tasks/${encodeURIComponent(context.query.id || "-")}`;
  const body = h("div");
  let settled = false;
  const { notices, act } = live(context, 3, async () => {
    if (settled) return;
    const task = await get(path);
    settled = task.status === "completed";
    update(body, details(task, path, act));
  }, () => update(body));
  return [notices, body];
}

/** What a completed task's text lacks. An extractor may put anything into `extra`. */
const unread = (task) => extras(task, "unread").map(inFormWords);
const extras = ({ result }, name) => [result?.extra?.[name] ?? []].flat().filter(Boolean);

const linkList = (title, links) => links.length > 0 &&
  card(title, h("ul.plain", null, links.map(([url, label]) => h("li", null, outsideLink(`${url}`, `${label || url}`)))));

function details(task, path, act) {
  const { result } = task;
  const reasons = task.metadata.retry_reasons ?? [];
  const known = [
    [t("网址", "Address"), outsideLink(task.url)],
    [t("提交时间", "Submitted"), second(task.created_at)],
    [t("结束时间", "Ended"), second(task.completed_at)],
    [t("重试", "Retries"), `${task.retry_count} / ${task.max_retries}`],
    [t("作者", "Author"), result?.author],
    [word("publish_date"), second(result?.publish_time)],
    ["ID", task.id],
  ].filter(([, value]) => value);
  return [
    h("div.bar", null, badge(task.status), h("div.controls", null,
      action(task, act),
      result?.page && h("a.button", { href: `${path}/page` }, t("下载原始页面", "Download the page")))),
    h("article.card", null,
      h("h1.address", null, result?.title || task.url),
      h("dl.heading", null, known.map((pair) => figure(...pair))),
      task.error && h("p.notice.bad", null, inFormWords(task.error)),
      unread(task).length > 0 && h("p.notice.warn", null,
        h("b", null, t("以下内容未能读取：", "Not all of it was read:")), unread(task).map((each) => `\n${each}`)),
      result && prose(result.content)),
    linkList(t("附件", "Files"), extras(task, "attachments").map((file) => [file.url, file.name])),
    linkList(t("图片", "Pictures"), extras(task, "pictures").map((url) => [url])),
    reasons.length > 0 && card(t("失败的尝试", "Tries that failed"),
      h("ol.plain", null, reasons.map((reason) => h("li", null, inFormWords(reason))))),
  ];
}
