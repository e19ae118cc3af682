// The Cite button, which copies a document's citation.

import { h, update } from "./dom.js";
import { t } from "./language.js";

/** The button, and the place where the citation then shows. */
export function citing(citation, label = t("引用", "Cite")) {
  const place = h("div", { "aria-live": "polite" });
  const text = h("span.citation", { lang: "zh-CN" }, citation);
  const said = h("b");

  async function onclick() {
    update(place, h("p.notice.plain", null, said, " ", text));
    said.textContent = (await copy(text)) ? t("已复制：", "Copied:") : t("请复制选中的文字：", "Copy the selected text:");
  }
  return [h("button.cite", { type: "button", onclick }, label), place];
}

/** Over plain HTTP a browser has no `navigator.clipboard`, but still copies a selection. */
async function copy(element) {
  try {
    await navigator.clipboard.writeText(element.textContent);
    return true;
  } catch {
    const oncopy = (event) => { // Else Word would paste the page's colours with it.
      event.clipboardData.setData("text/plain", element.textContent);
      event.preventDefault();
    };
    getSelection().selectAllChildren(element);
    document.addEventListener("copy", oncopy);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", oncopy);
    return copied;
  }
}
