// Pages a second over the last minutes, from the samples that this page has taken.

import { h, svg } from "./dom.js";
import { t } from "./language.js";

const MINUTE = 60_000;
const KEPT = 10 * MINUTE;
const GAP = 15_000; // Samples further apart are not joined: nobody was looking in between.

export class Chart {
  #samples = [];

  add(rate) {
    const at = Date.now();
    this.#samples = [...this.#samples.filter((sample) => sample.at > at - KEPT), { at, rate }];
  }

  draw() {
    const peak = Math.max(...this.#samples.map((sample) => sample.rate));
    const top = roundUp(Math.max(peak, 1));
    const end = this.#samples.at(-1).at;
    const minutes = Math.ceil((end - this.#samples[0].at) / MINUTE) || 1;
    const x = ({ at }) => (100 - (100 * (end - at)) / (minutes * MINUTE)).toFixed(2);
    const y = ({ rate }) => (100 - (100 * rate) / top).toFixed(2);
    const shapes = this.#stretches().map((stretch) => {
      const line = `M${stretch.map((sample) => `${x(sample)},${y(sample)}`).join("L")}h0`;
      return [svg("path.area", { d: `${line}V100H${x(stretch[0])}Z` }), svg("path.line", { d: line })];
    });
    const label = t(`每秒页数，最高 ${peak}`, `Pages a second, at most ${peak}`);
    const ticks = (name, labels) => h(`div.${name}`, null, labels.map((text) => h("span", null, text)));
    return h("div.chart", null,
      ticks("y", [top, top / 2, 0]),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
        svg("path.grid", { d: "M0,0H100M0,50H100M0,100H100" }), shapes),
      ticks("x", [t(`${minutes} 分钟前`, `${minutes} min ago`), t("现在", "now")]));
  }

  #stretches() {
    const stretches = [];
    this.#samples.forEach((sample, place) => {
      if (!place || sample.at - this.#samples[place - 1].at > GAP) stretches.push([]);
      stretches.at(-1).push(sample);
    });
    return stretches;
  }
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 10].find((step) => power * step >= value);
}
