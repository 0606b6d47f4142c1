import { chart, colour, html, lineage, table } from "./draw.js";

const show = (id, ...children) => document.getElementById(id).replaceChildren(...children);
const count = new Intl.NumberFormat("en").format;
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 }).format;
const duration = (seconds) => (seconds < 1 ? `${+(seconds * 1000).toPrecision(3)} ms` : `${+seconds.toPrecision(3)} s`);
const time = (text) => text?.replace("T", " ").replace(/(\.\d+)?Z$/, "") ?? "none yet";
const code = (text) => html("code", {}, text);
const sum = (values) => values.reduce((a, b) => a + b, 0);

function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(n || 1) / 10));
  return `${+(n / 1024 ** power).toPrecision(3)}\u00a0${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

async function get(path) {
  const response = await fetch(new URL(path, location.origin + location.pathname));
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function verdict(s) {
  if (s.state === "stalled") return [`${s.name} is stalled: since ${time(s.waiting_since)} UTC it has been waiting for ${s.waiting_for}`, "bad"];
  if (s.state !== "running") return [`${s.name} is ${s.state === "standby" ? "on standby" : s.state}`, s.error ? "bad" : "quiet"];
  if (s.unreachable_partitions > 0) return [`${s.name} cannot reach ${count(s.unreachable_partitions)} of its partitions`, "bad"];
  const stale = s.stale_tables?.[0];
  if (stale) return [`${s.name} has not been able to refresh ${stale.name} since ${time(stale.since)} UTC: ${stale.error}`, "bad"];
  if (s.lag > 0) return [`${s.name} is ${count(s.lag)} records behind`, "bad"];
  if (s.batch_seconds > s.interval_seconds) return [`${s.name} took longer than its interval for the last batch`, "bad"];
  return [`${s.name} is keeping up`, "good"];
}

function showPace(s) {
  const [text, tone] = verdict(s);
  show("verdict", html("span", { class: tone }, text));
  const t = s.totals;
  const figures = {
    Batch: s.batch, Read: t.read, Used: t.used, Filtered: t.filtered, Rejected: sum(Object.values(t.rejected)),
    "No match": t.unmatched, Written: t.written, Restarts: s.restarts,
  };
  show("totals", ...Object.entries(figures).map(([name, n]) => html("div", {}, html("dt", {}, name), html("dd", {}, count(n)))));

  // The last second is not over yet.
  const points = (s.points ?? []).filter((p) => s.interval_seconds > 1 || p !== s.points.at(-1));
  const series = (name, value, some = points) => ({ name, points: some.map((p, i) => [p.second, value(p, i)]) });
  const busy = points.filter((p) => p.batch_seconds > 0);
  const since = (p, i) => Math.max(s.interval_seconds, i ? p.second - points[i - 1].second : 1, 1);
  show("rate", chart([series("read", (p, i) => p.read / since(p, i), points)], brief));
  show("time", chart([series("longest batch", (p) => p.batch_seconds, busy)], duration, s.interval_seconds));
  const partitions = (s.partitions ?? []).slice(0, 32).map((p) => `${p.source} ${p.name}`);
  show("lag", chart(partitions.map((name) => series(name, (p) => p.lag?.[name] ?? 0, points.filter((p) => p.lag))), brief));
}

function showStages(graph) {
  const stages = graph.filter((v) => v.id === v.stage);
  show("graph", graph.length ? lineage(graph, stages.map((v) => v.id)) : "");
  show("stages", table(["Stage", "Tasks", "All together", "Median task", "Slowest task", "Skew"], stages.map((v, n) => {
    const name = html("span", {}, `${v.name} [${v.id}]`);
    name.style.color = colour(n);
    if (!v.tasks) return [name, "0", "", "", "", ""];
    const [median, slowest] = [v.tasks[(v.tasks.length - 1) >> 1], v.tasks.at(-1)];
    return [name, count(v.tasks.length), duration(sum(v.tasks)), duration(median), duration(slowest), `${(slowest / median).toFixed(1)}×`];
  }), "No batch has run yet."));
}

function showPipeline(s, rejected) {
  showPace(s);
  showStages(s.graph ?? []);
  const list = (id, items, headings, row, ifEmpty) => show(id, table(headings, (items ?? []).map(row), ifEmpty));
  show("waits", ...(s.waits ?? []).flatMap((w) => [html("p", { class: "quiet" }, w.operator), html("p", {}, w.reason)]));
  list("partitions", s.partitions, ["Source", "Partition", "Event time (UTC)", "Behind"],
    (p) => [p.source, p.name, time(p.event_time), count(p.lag) + (p.unreachable ? ", and unreachable" : p.blocked ? ", and blocked" : "")
      + (p.retained_bytes ? `; its server keeps ${bytes(p.retained_bytes)} of log` : "")], "No source is being read.");
  list("results", s.results?.slice(-6).reverse(), ["Batch", "Output", "Row"], (r) => [count(r.batch), r.output, code(r.row)], "Nothing has been written yet.");
  list("states", s.states, ["Operator", "Keys", "Size"], (o) => [o.operator, count(o.keys), bytes(o.bytes)], "No operator has state.");
  list("memory", s.memory ? [s.memory] : [], ["Driver's budget", "State and caches", "Shuffles"],
    (m) => [bytes(m.limit), bytes(m.state_and_caches), bytes(m.shuffles)], "");
  list("workers", s.workers, ["Worker", "Tasks running"], (w) => [w.name + (w.leaving ? " (leaving)" : ""), `${w.busy} of ${w.slots}`], "None is alive.");
  show("folder", s.checkpoint);
  list("checkpoints", s.checkpoints, ["Batch", "Time (UTC)", "State", ""],
    (c) => [count(c.batch), time(c.time), bytes(c.bytes), c.pinned ? "pinned" : ""], "None yet.");
  list("rejected", rejected, ["Batch", "Position", "Reason", "Why", "Missing from", "Record"],
    (r) => [count(r.batch), r.position, r.reason, r.message, r.outputs?.join(", ") ?? "", code(r.record.slice(0, 500))], "None.");
}

let rejections = { of: "", rows: [] };

async function refresh() {
  const pipelines = await get("api/pipelines");
  const chosen = pipelines.find((p) => `#${encodeURIComponent(p.name)}` === location.hash) ?? pipelines[0];
  show("pipelines", ...pipelines.map((p) => html("a", { href: `#${encodeURIComponent(p.name)}`, ...(p === chosen && { "aria-current": "page" }) },
    p.name, html("small", { class: verdict(p)[1] }, p.state))));
  document.getElementById("pipeline").hidden = !chosen;
  if (!chosen) return "There are no pipelines. Add one with: streamd submit PIPELINE.sql";

  const path = `api/pipelines/${encodeURIComponent(chosen.name)}`;
  const of = JSON.stringify([chosen.name, chosen.checkpoint, chosen.totals.rejected]);
  if (rejections.of !== of) rejections = { of, rows: await get(`${path}/rejected`) };
  showPipeline(await get(path), rejections.rows);
  return chosen.error;
}

async function update() {
  const notice = document.getElementById("notice");
  notice.textContent = (await refresh().catch((error) => `Cannot update this page: ${error.message}`)) ?? "";
  notice.hidden = !notice.textContent;
}

addEventListener("hashchange", update);
for (;;) {
  await update();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
