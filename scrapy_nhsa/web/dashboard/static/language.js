// Chinese and English. Each text stands with its translation where it is used.

const preferred = navigator.languages.some((tag) => tag.startsWith("zh")) ? "zh" : "en";
export let language = localStorage.getItem("language") ?? preferred;

export function switchLanguage() {
  language = language === "zh" ? "en" : "zh";
  localStorage.setItem("language", language);
}

export const t = (zh, en) => (language === "zh" ? zh : en);

// The service's own words: name -> Chinese, English, and the tone of its badge.
const WORDS = new Map(Object.entries({
  new: ["新增", "New", "good"],
  revised: ["修订", "Revised", "warn"],
  withdrawn: ["已撤回", "Withdrawn", "bad"],
  imported: ["首次导入", "First import"],

  idle: ["未开始", "Idle"],
  starting: ["启动中", "Starting", "busy"],
  running: ["运行中", "Running", "busy"],
  pausing: ["正在暂停", "Pausing", "warn"],
  paused: ["已暂停", "Paused", "warn"],
  stopping: ["正在停止", "Stopping", "warn"],
  stopped: ["已停止", "Stopped", "warn"],
  interrupted: ["已中断", "Interrupted", "bad"],
  completed: ["已完成", "Completed", "good"],
  error: ["失败", "Failed", "bad"],
  blocked: ["Redis 拒绝写入", "Blocked", "bad"],
  waiting: ["按网站要求等待", "Waiting for the site", "warn"],
  unfinished: ["未结束", "Not finished", "warn"],
  unknown: ["状态未知", "Unknown"],
  stalled: ["已卡住", "Stalled", "bad"],

  pending: ["待入队", "Pending"],
  queued: ["排队中", "Queued"],
  processing: ["处理中", "Processing", "busy"],
  retrying: ["等待重试", "Retrying", "warn"],
  failed: ["失败", "Failed", "bad"],
  cancelled: ["已取消", "Cancelled"],

  ocr: ["OCR 识别，请核对原件", "Read by OCR: check the original", "warn"],
  needs_ocr: ["待 OCR 识别", "Waiting for OCR", "warn"],
  to_retry: ["读取中断，待重试", "To be tried again", "warn"],
  partial: ["仅部分可检索", "Partly searchable", "warn"],
  no_text: ["无文字，不可检索", "No text to search", "warn"],
  unsupported: ["此格式不可检索", "Format not searchable", "warn"],
  encrypted: ["已加密，不可检索", "Encrypted, not searchable", "warn"],
  damaged: ["已损坏，不可检索", "Damaged, not searchable", "bad"],
  too_large: ["过大，不可检索", "Too large to search", "warn"],
  missing: ["未能下载", "Not downloaded", "bad"],

  same_text: ["其他网站的同一文本", "The same text on other sites"],
  explained_by: ["政策解读", "Explained by"],
  explains: ["所解读的文件", "Explains"],
  cites: ["本文引用", "Cites"],
  cited_by: ["引用本文", "Cited by"],

  title: ["标题", "Title"],
  index: ["索引号", "Index number"],
  issuer: ["发文机关", "Issuer"],
  signed_date: ["成文日期", "Signed"],
  document_number: ["发文字号", "Document number"],
  publish_date: ["发布日期", "Published"],
  file: ["文件", "File"],
  q: ["搜索词", "Words"],
  site: ["网站", "Site"],
  column: ["栏目", "Column"],
  version: ["版本", "Version"],
  status: ["状态", "Status"],
}));

export const word = (name) => (WORDS.has(name) ? t(...WORDS.get(name)) : name);
export const tone = (name) => WORDS.get(name)?.[2] ?? "plain";

export const number = (value) => Number(value).toLocaleString("en");
export const count = (value, zh, en) =>
  `${number(value)} ${t(zh, value === 1 ? en : `${en}s`)}`;

/** The service gives every time in Beijing, and it is shown so, whatever the browser's zone. */
export const minute = (stamp) => (stamp ?? "").slice(0, 16).replace("T", " ");
export const second = (stamp) => (stamp ?? "").slice(0, 19).replace("T", " ");
export const daysAgo = (days) =>
  new Date(Date.now() + (8 - 24 * days) * 3600_000).toISOString().slice(0, 10);

export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
}

export function duration(seconds) {
  if (seconds < 90) return t(`${seconds} 秒`, `${seconds} s`);
  if (seconds < 5400) return `${Math.round(seconds / 60)} ${t("分钟", "min")}`;
  return `${(seconds / 3600).toFixed(1)} ${t("小时", "h")}`;
}
