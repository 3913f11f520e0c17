// @ts-check
"use strict";

/**
 * @typedef {{start: number, end: number, label: string, tone: string}} Span
 * @typedef {{time: number, title: string, author: string, diff: [string, string?, string?][]}} Mark
 * @typedef {{group: string, name: string, spans: Span[], marks: Mark[]}} Lane
 * @typedef {{id: number, state: string, owner?: string}} Cpu
 * @typedef {{node: string, numaNodes: Cpu[][], offline: number[]}} CpuMap
 * @typedef {{start: number, end: number, lanes: Lane[], omitted: number, cpuMaps: CpuMap[]}} Timeline
 * @typedef {{node: string, time: number, cause: string}} Reboot
 * @typedef {{kind: string, message: string, site: {file: string, line: number}}} Warning
 * @typedef {{name: string, file: string, description: string, verdict: string, seed: number, backend: string,
 *   clusterSeconds: number, realSeconds: number, writes: number, command: string, skipReason?: string,
 *   releaseText: string, failureText: string, notModelledLines: string[], warnings: Warning[],
 *   reboots?: Reboot[], timeline?: Timeline}} Run
 */

const TICKS = [0.01, 0.05, 0.2, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400];

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {{summary: string, runs: Run[]}} */
const page = JSON.parse(byId("data").textContent ?? "");

/**
 * Strings become text nodes, so nothing from a cluster is ever parsed as HTML.
 * @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement}
 */
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** @type {(seconds: number) => string} */
function clock(seconds) {
  const millis = Math.round(seconds * 1000);
  const [h, m, s] = [Math.floor(millis / 3600000), Math.floor(millis / 60000) % 60, (millis % 60000) / 1000];
  return `${h ? h + "h" : ""}${m ? m + "m" : ""}${s ? s + "s" : ""}` || "0s";
}

/** @type {(mark: Mark) => HTMLElement} */
function describe(mark) {
  const lines = mark.diff.map(([path, before, after]) =>
    make("div", "", path, ...(before ? [make("del", "", before)] : []), ...(after ? [make("ins", "", after)] : [])));
  const when = make("span", "faint", ` at ${clock(mark.time)}${mark.author ? ", by " + mark.author : ""}`);
  return make("div", "", make("strong", "", mark.title), when, make("div", "diff", ...lines));
}

/** @type {(timeline: Timeline) => HTMLElement[]} */
function drawTimeline(timeline) {
  const margin = Math.max((timeline.end - timeline.start) / 100, 0.01);
  const [first, last] = [Math.max(timeline.start - margin, 0), timeline.end + margin];
  let [from, width] = [first, last - first];
  const detail = make("div", "detail", make("span", "faint", "Click a mark to see what changed."));
  const axis = make("div", "track");
  const chart = make("div", "timeline", make("div", "lane", make("div", "name faint", "cluster time"), axis));
  /** @type {{element: HTMLElement, start: number, end?: number}[]} */
  const placed = [];

  timeline.lanes.forEach((lane, index) => {
    if (lane.group !== timeline.lanes[index - 1]?.group) chart.append(make("div", "lane group", lane.group));
    const track = make("div", "track");
    for (const { start, end, label, tone } of lane.spans) {
      const element = track.appendChild(make("div", `span ${tone}`, label));
      element.title = `${label} ${clock(start)} to ${clock(end)}`;
      placed.push({ element, start, end });
    }
    for (const mark of lane.marks) {
      const element = track.appendChild(make("button", "mark"));
      element.title = `${clock(mark.time)} ${mark.title}`;
      element.onclick = () => {
        chart.querySelector(".chosen")?.classList.remove("chosen");
        element.classList.add("chosen");
        // Marks that overlap on the screen are shown together.
        const reach = (4 * width) / axis.clientWidth;
        detail.replaceChildren(...lane.marks.filter((other) => Math.abs(other.time - mark.time) <= reach).map(describe));
      };
      placed.push({ element, start: mark.time });
    }
    chart.append(make("div", "lane", Object.assign(make("div", "name", lane.name), { title: lane.name }), track));
  });

  /** @type {(newFrom: number, newWidth: number) => void} */
  function view(newFrom, newWidth) {
    width = Math.min(Math.max(newWidth, 0.02), last - first);
    from = Math.min(Math.max(newFrom, first), last - width);
    const percent = (/** @type {number} */ time) => ((time - from) / width) * 100;
    for (const { element, start, end } of placed) {
      const left = end === undefined || end < from ? percent(start) : Math.max(percent(start), 0);
      element.style.left = `${left}%`;
      if (end !== undefined) element.style.width = `${Math.min(percent(end), 100) - left}%`;
    }
    const step = TICKS.find((candidate) => width / candidate <= 10) ?? width / 10;
    axis.replaceChildren();
    for (let time = Math.ceil(from / step) * step; time < from + width; time += step) {
      axis.appendChild(make("div", "tick", clock(time))).style.left = `${percent(time)}%`;
    }
  }

  /** @type {(factor: number, anchor: number) => void} */
  const zoom = (factor, anchor) => view(from + width * anchor * (1 - factor), width * factor);
  chart.onwheel = (event) => {
    const anchor = (event.clientX - axis.getBoundingClientRect().left) / axis.clientWidth;
    if (anchor < 0) return;
    event.preventDefault();
    zoom(event.deltaY < 0 ? 0.8 : 1.25, anchor);
  };
  chart.onpointermove = (event) => event.buttons === 1 && view(from - (event.movementX * width) / axis.clientWidth, width);
  /** @type {(label: string, onclick: () => void) => HTMLElement} */
  const button = (label, onclick) => Object.assign(make("button", "", label), { onclick });
  const omitted = timeline.omitted ? ` ${timeline.omitted} changes are only in the trace.` : "";
  const toolbar = make("div", "toolbar",
    button("Zoom in", () => zoom(0.5, 0.5)), button("Zoom out", () => zoom(2, 0.5)), button("Fit", () => view(first, Infinity)),
    make("span", "faint", `Scroll to zoom, drag to pan.${omitted}`));
  view(from, width);
  return [make("h3", "", "Timeline"), make("div", "", toolbar, chart, detail)];
}

/** @type {(maps: CpuMap[]) => HTMLElement[]} */
function drawCpus(maps) {
  if (!maps.length) return [];
  /** @type {(cpu: Cpu) => HTMLElement} */
  const cell = ({ id, state, owner }) =>
    Object.assign(make("span", `cpu ${state}`, owner ? `${id} ${owner}` : `${id}`), { title: state });
  const rows = maps.map(({ node, numaNodes, offline }) => make("div", "cpus", make("span", "name", node),
    ...numaNodes.map((cpus, id) => make("span", "numa", make("span", "faint", `NUMA ${id}\u00a0`), ...cpus.map(cell))),
    ...offline.map((id) => cell({ id, state: "offline" }))));
  const legend = ["shared", "reserved", "isolated", "exclusive", "offline"].map((state) => make("span", `cpu ${state}`, state));
  return [make("h3", "", "CPUs after the last step"), make("div", "cpus", ...legend), ...rows];
}

/** @type {(reboots: Reboot[]) => HTMLElement[]} */
function drawReboots(reboots) {
  if (!reboots.length) return [];
  /** @type {(tag: string, cells: string[]) => HTMLElement} */
  const row = (tag, cells) => make("tr", "", ...cells.map((text) => make(tag, "", text)));
  const rows = reboots.map(({ node, time, cause }) => row("td", [clock(Math.floor(time)), node, cause]));
  return [make("h3", "", "Reboots"), make("table", "reboots", row("th", ["Time", "Node", "Cause"]), ...rows)];
}

function showRuns() {
  const wanted = /** @type {HTMLInputElement} */ (byId("filter")).value.toLowerCase();
  byId("runs").replaceChildren(...page.runs.flatMap((run, index) => {
    const link = make("a", "", make("span", `verdict ${run.verdict}`, run.verdict), run.name);
    link.setAttribute("href", `#${index}`);
    if (index === chosen()) link.setAttribute("aria-current", "page");
    return `${run.verdict} ${run.name}`.toLowerCase().includes(wanted) ? [link] : [];
  }));
}

/** @returns {number} the run in the address, or else the first that failed */
function chosen() {
  const index = Number.parseInt(location.hash.slice(1));
  return page.runs[index] ? index : Math.max(page.runs.findIndex((run) => run.failureText), 0);
}

function show() {
  showRuns();
  const run = page.runs[chosen()];
  if (!run) return;
  const facts = [run.file, run.releaseText, `seed ${run.seed}`, run.backend, `${run.writes} writes`,
    `cluster time ${clock(Math.floor(run.clusterSeconds))}`, `real time ${run.realSeconds.toFixed(2)}s`];
  byId("run").replaceChildren(
    make("h2", "", make("span", `verdict ${run.verdict}`, run.verdict), " ", run.name),
    make("p", "", run.description),
    make("p", "faint", facts.join(" \u00b7 ")),
    make("pre", "", run.failureText || run.skipReason || run.command),
    ...run.warnings.map(({ kind, message, site }) => make("pre", "busy", `${site.file}:${site.line}: ${message} [${kind}]`)),
    ...run.notModelledLines.map((line) => make("p", "faint", `Not modelled: ${line}`)),
    ...drawReboots(run.reboots ?? []),
    ...(run.timeline ? [...drawTimeline(run.timeline), ...drawCpus(run.timeline.cpuMaps)] : []));
}

byId("summary").textContent = page.summary;
byId("filter").oninput = showRuns;
window.onhashchange = show;
show();
