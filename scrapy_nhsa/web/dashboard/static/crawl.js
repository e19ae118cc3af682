// The live crawl, over all its workers.

import { ARCHIVE, get, place, send } from "./api.js";
import { Chart } from "./chart.js";
import { DAILY, dailyPanel, names } from "./daily.js";
import { h, outsideLink, update } from "./dom.js";
import { failuresCard } from "./failures.js";
import { count, duration, minute, number, second, t, word } from "./language.js";
import { documentLink } from "./listing.js";
import { live } from "./live.js";
import { badge, blocked, card, code, empty, field, figure, filters, problem, table, withoutCommand } from "./parts.js";

const UNFINISHED = ["starting", "running", "pausing", "paused", "stopping", "interrupted", "waiting", "blocked"];
const charts = new Map();

export function crawlView(context) {
  const spider = context.query.spider || "nhsa";
  const path = `/api/v1/runs/${encodeURIComponent(spider)}`;
  const chart = charts.get(spider) ?? charts.set(spider, new Chart()).get(spider);
  const [state, controls, figures] = [h("div.state"), h("div.controls"), h("dl.figures")];
  const [hint, columns, graph, workers, runs] = Array.from({ length: 5 }, () => h("div"));
  const failures = failuresCard(path, context.query);
  const current = h("div", null, figures,
    h("div.halves", null,
      card(t("各栏目进度", "Progress by column"), columns),
      card(t("速度（页/秒）", "Throughput (pages a second)"), graph)),
    card(t("工作进程", "Workers"), workers),
    failures.element);
  let [archive, archiveOf] = [{ runs: [], lists: {} }, null];
  let run = null;
  let daily = null;

  const advise = () => update(hint, run && daily && advice(run, spider, daily, archive, act));
  const latest = () => archive.runs.find((each) => each.spider === spider);

  function changesOfDaily({ status, crawls }) {
    const live = status === "running" && run?.workers.length > 0 && latest()?.status === "running";
    return changes(live ? latest() : archive.runs.find((each) => each.spider === spider && crawls.includes(each.id)));
  }

  /** Asked again only when the crawl has moved, and never in the way of steering it. */
  async function readArchive() {
    const mark = run && `${run.status} ${run.details_crawled} ${run.started_at} ${run.updated_at}`;
    try {
      if (!mark || mark !== archiveOf) archive = await get(`${ARCHIVE}/runs`, { spider });
      archiveOf = latest()?.status === "running" ? null : mark;
      update(runs, history(archive.runs, spider, run));
    } catch (error) {
      update(runs, run ? problem(error) : history(archive.runs, spider, run));
    }
  }

  async function load() {
    run = await get(path);
    chart.add(run.rate);
    update(state, h("h1", null, spider), badge(run.status),
      run.started_at && h("span.hint", null, t("开始于 ", "started "), minute(run.started_at)));
    update(controls, buttons(run, act, (action) => send("POST", `${path}/${action}`)));
    update(figures, totals(run, latest()));
    update(graph, chart.draw());
    update(workers, workerTable(run.workers));
    advise();
    await Promise.all([failures.show(run), readArchive()]);
    update(figures, run && totals(run, latest()));
    update(columns, run && progress(run.columns, archive.lists));
    advise();
    // A Redis that has lost the last run knows neither its counts nor its failures.
    current.hidden = Boolean(run && latest() && !run.started_at && !waitingIn(run) && !run.blocked_by);
  }

  function forget() {
    run = null;
    current.hidden = true;
    update(state, h("h1", null, spider), badge("unknown"));
    update(controls);
    advise();
    readArchive();
  }

  const { notices, act } = live(context, 2, load, forget);
  return [
    h("div.bar", null, state, controls), notices, hint,
    dailyPanel(context, spider, (read) => advise((daily = read)), changesOfDaily, () => run?.status),
    current,
    card(t("历次抓取", "Runs"), runs),
    filters({ view: "crawl" },
      field(t("查看其他爬虫", "Watch another spider"), h("input", { name: "spider", value: spider, required: true })),
      h("button", null, t("查看", "Show"))),
  ];
}

function buttons(run, act, post) {
  const steerable = run.workers.length > 0 && run.status !== "stopping";
  const question = t("停止所有工作进程？进度会保留，下次抓取从这里继续。", "Stop all workers? Progress is kept, and the next crawl goes on from here.");
  const failed = number(run.queues.failed);
  return [
    run.queues.failed > 0 && act(t(`重试 ${failed} 个失败请求`, `Retry ${failed} failed`), () => post("retry")),
    run.paused
      ? act(t("继续", "Resume"), () => post("resume"), { kind: "primary" })
      : steerable && act(t("暂停", "Pause"), () => post("pause")),
    steerable && act(t("停止", "Stop"), () => post("stop"), { question, kind: "danger" }),
  ];
}

const waitingIn = ({ queues }) => queues.url_queue + queues.links_queue;

/** Why a run does not move, and what to do about it. */
function advice(run, spider, daily, { held_back, to_confirm, confirmation, runs }, act) {
  if (run.blocked_by) return blocked(run.blocked_by);
  if (run.status === "waiting") {
    const until = second(run.waits_until).slice(11);
    return h("p.notice.warn", null,
      t(`网站要求稍后再访问（Retry-After 或拒绝访问），抓取将于 ${until} 继续。`, `The site has asked for a wait (Retry-After, or a refusal). The crawl goes on at ${until}.`));
  }
  if (run.workers.length || daily.running) return null;
  const columns = `${run.arguments.columns ?? ""}`.split(",").filter((id) => /^\d+$/.test(id));
  const named = names(columns.map((id) => run.columns.find((each) => each.column === id)?.category || id));
  const scope = named && t(`（${named}）`, ` (${named})`);
  /** A button that crawls the same columns again, or else the command that does. */
  const again = (label, withdraw, question) => daily.available
    ? ["\n", act(label + scope, () => send("POST", DAILY, { finish: { site: spider, withdraw } }), { question })]
    : [t("请在服务器上运行 ", "Run this on the server: "),
      code([`scrapy crawl ${spider}`, named && `columns=${columns}`, withdraw && `withdraw=${withdraw}`].filter(Boolean).join(" -a "))];
  const waiting = waitingIn(run);
  if (held_back && !waiting) {
    const { message } = runs.find((each) => each.spider === spider) ?? {};
    const total = number(held_back);
    const question = t(`确认这 ${total} 项已从网站撤下？已存档的文件会标为“已撤回”，仍可阅读。`, `Confirm that the site no longer has these ${total}? Those that are archived are marked Withdrawn, and stay readable.`);
    const more = held_back - to_confirm.length;
    return h("div.notice.warn", null,
      h("b", null, t(`有 ${total} 个失效链接或撤回的文件等待确认。`, `${total} dead link(s) or withdrawal(s) await your confirmation.`)),
      message && `\n${withoutCommand(message)}.`,
      h("ol.to-confirm", { tabindex: 0 }, to_confirm.map(heldBack)),
      more > 0 && t(`另有 ${number(more)} 项。`, `And ${number(more)} more. `),
      again(t(`确认这 ${total} 项并重新抓取`, `Confirm ${total} and crawl again`), confirmation, question));
  }
  const finish = again(t("继续这次抓取", "Finish this crawl"), "");
  if (waiting) {
    return h("p.notice.warn", null,
      t(`有 ${number(waiting)} 个请求在排队，但没有工作进程。`, `No worker is running to fetch the ${count(waiting, "", "waiting request")}. `), finish);
  }
  return (daily.available ? ["stopped", "interrupted"].includes(run.status) : run.status !== "completed") &&
    h("p.notice.plain", null, t("当前没有工作进程。", "No worker is running. "), finish);
}

const heldBack = ({ id, url, title }) => h("li", null,
  id ? documentLink({ id, title: title || id }) : title, " ", Boolean(url) && outsideLink(url));

/** What a run of the archive found, as a link to it in Changes. */
function changes(past) {
  if (!past) return null;
  const found = Object.entries({ ...past.counts, imported: past.imported }).filter(([, total]) => total);
  const nothing = past.status === "completed" ? t("无变更", "No changes") : t("尚无发现", "Nothing so far");
  const onlyImported = found.length === 1 && past.imported > 0;
  return h("a.changes", { href: place({ view: "changes", run: past.id, imported: onlyImported }) },
    names(found.map(([change, total]) => `${word(change)} ${number(total)}`)) || nothing);
}

function totals(run, past) {
  const inAll = t(`累计 ${number(run.details_crawled)} / ${number(run.links_collected)}`, `${number(run.details_crawled)} of ${number(run.links_collected)} in all`);
  return [
    figure(t("本次已读", "Read in this run"), [number(run.items), h("small", null, inAll)]),
    past && past.id === run.id && figure(t("本次新增", "New in this run"), [number(past.counts.new), h("small", null, changes(past))]),
    figure(t("排队中", "Waiting"), number(waitingIn(run))),
    figure(t("失败", "Failing"), number(run.failing)),
    figure(t("页/秒", "Pages/s"), run.rate.toFixed(1)),
    figure(t("预计剩余", "Time left"), run.seconds_left ? duration(run.seconds_left) : "–"),
  ];
}

function progress(columns, lists) {
  if (!columns.length) return empty(t("还没有读取任何栏目。", "No column has been read yet."));
  const meter = (label, value, total, full) => h("label.meter", null,
    h("span", null, label),
    h("progress", full ? { value: 1 } : { value: total ? value : 0, max: total || 1 }),
    h("span", null, `${number(value)} / ${total === null ? "?" : number(total)}`));
  return h("ul.plain", null, columns.map(({ column, category, read, total, complete, error }) => {
    const { archived = 0, documents = total } = lists[column] ?? {};
    return h("li.column", null,
      h("b", null, category || column, " ", error && badge("failed")),
      meter(t("列表", "Listed"), read, total, complete && !error),
      meter(t("已存档", "Archived"), archived, documents));
  }));
}

function workerTable(workers) {
  if (!workers.length) return empty(t("没有运行中的工作进程。", "No worker is running."));
  return table(
    [t("主机", "Host"), "PID", t("处理中", "In hand"), t("已完成", "Done"), t("页/秒", "Pages/s"), t("上次心跳", "Last heard")],
    workers.map((each) => [
      [each.host, each.stalled && [" ", badge("stalled"), h("p.hint", null, each.stalled)]],
      each.pid, number(each.held), number(each.done), each.rate,
      duration(Math.max(Math.round(each.seconds_silent), 0)) + t("前", " ago"),
    ]));
}

/** The archive has a run as `running` until it ends well; only Redis knows what became of it. */
function outcomeOf(past, runs, spider, run) {
  if (past.status !== "running") return past.status;
  if (past !== runs.find((each) => each.spider === past.spider)) return "interrupted";
  return past.spider === spider && UNFINISHED.includes(run?.status) ? run.status : "unfinished";
}

function history(runs, spider, run) {
  if (!runs.length) return empty(t("还没有抓取记录。", "None yet."));
  return table(
    [t("开始", "Started"), t("结束", "Ended"), t("爬虫", "Spider"), t("结果", "Outcome"), t("发现", "Found")],
    runs.map((past) => [
      h("time", null, minute(past.started_at)), h("time", null, minute(past.ended_at) || "–"), past.spider,
      [badge(outcomeOf(past, runs, spider, run)), past.message && h("p.hint", null, withoutCommand(past.message))],
      changes(past),
    ]));
}
