// Views that keep themselves up to date, and their buttons that change something.

import { ApiError } from "./api.js";
import { h, update } from "./dom.js";
import { t } from "./language.js";
import { problem } from "./parts.js";

const SILENT_MS = 15_000;
const DOUBLE_CLICK_MS = 500;
const isOutage = ({ status }) => status === 0 || status >= 502;

let lastClick = null;

/** By the second click of a double click, another button may stand under the pointer. */
function isSecondClick(event) {
  const [before, { detail, timeStamp, clientX, clientY }] = [lastClick, event];
  lastClick = event;
  const isNear = before && Math.hypot(clientX - before.clientX, clientY - before.clientY) < 5;
  return detail > 1 || (detail === 1 && isNear && timeStamp - before.timeStamp < DOUBLE_CLICK_MS);
}

/**
 * Keeps a view up to date: calls `load` now and then every `seconds`, while the view is shown.
 * If a load fails or hangs, `forget` is called to take away what is no longer known to be true.
 * `notices` says what went wrong; `act` makes a button that changes something, or nothing for a
 * read-only caller.
 */
export function live({ signal, canWrite }, seconds, load, forget = () => {}) {
  const [outage, outcome] = [h("div"), h("div", { "aria-live": "polite" })];
  let queue = Promise.resolve();
  let timer;
  let outcomeIsOutage = false;

  function fail(error) {
    update(outage, problem(error));
    forget();
  }

  async function once() {
    clearTimeout(timer);
    if (signal.aborted) return;
    const watch = setTimeout(() => fail(new ApiError(0, "")), SILENT_MS);
    try {
      await load();
      if (outage.hasChildNodes() && outcomeIsOutage) update(outcome);
      update(outage);
    } catch (error) {
      fail(error);
    }
    clearTimeout(watch);
    timer = setTimeout(() => document.hidden || refresh(), seconds * 1000);
  }
  // One load at a time, so that an earlier reply never overwrites a later one.
  const refresh = () => (queue = queue.then(once));
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });

  /** `work` may return a sentence to show. */
  async function perform(button, work) {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true"; // `disabled` would drop the keyboard's focus.
    outcomeIsOutage = false;
    try {
      const said = await work();
      update(outcome, typeof said === "string" && h("p.notice.good", null, said));
    } catch (error) {
      outcomeIsOutage = isOutage(error);
      update(outcome, outcomeIsOutage ? unconfirmed(error) : problem(error));
      outcome.scrollIntoView({ block: "nearest" });
    }
    await refresh();
    button.ariaDisabled = null;
  }

  /** `key` names what the button acts on, where several have one label. */
  function act(label, work, { question, key, kind = "plain" } = {}) {
    const onclick = (event) =>
      !isSecondClick(event) && (!question || confirm(question)) && perform(event.currentTarget, work);
    return canWrite && h(`button.${kind}`, { type: "button", "data-key": key, onclick }, label);
  }

  refresh();
  return { notices: [outage, outcome], act, perform };
}

/** Speaks of the action and not of the present, as the outage may be over by the next load. */
const unconfirmed = (error) => h("p.notice.warn", { role: "alert" },
  h("b", null, t("该操作未得到确认，可以放心重试。", "That was not confirmed. It is safe to try again.")), " ", error.message);
