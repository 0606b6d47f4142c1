// Builds elements. Text only ever becomes text nodes, so a record cannot become markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function table(headings, rows, ifEmpty) {
  if (rows.length === 0) return html("p", { class: "quiet" }, ifEmpty);
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, row("th", headings), ...rows.map((cells) => row("td", cells)));
}

// Red is kept for what is wrong.
export const colour = (n) => `hsl(${30 + ((187 + n * 103) % 270)} 62% 48%)`;

// chart draws series of [second, value] pairs, and a limit if there is one.
export function chart(series, format, limit = 0) {
  const [width, height, left, top, bottom] = [400, 130, 52, 8, 18];
  const points = series.flatMap((s) => s.points);
  const last = Math.max(0, ...points.map(([second]) => second));
  const span = Math.max(30, ...points.map(([second]) => last - second));
  const peak = Math.max(limit, ...points.map(([, value]) => value)) * 1.1 || 2;
  const x = (second) => width - ((last - second) / span) * (width - left);
  const y = (value) => height - bottom - (value / peak) * (height - bottom - top);
  const level = (value, kind) => svg("line", { class: kind, x1: left, x2: width, y1: y(value), y2: y(value) });
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" },
    ...[0, peak / 2, peak].flatMap((value) => [
      level(value, "grid"),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    ]),
    svg("text", { x: left, y: height - 3 }, `${span} s ago`),
    svg("text", { x: width, y: height - 3, "text-anchor": "end" }, "now"),
    ...(limit ? [level(limit, "limit")] : []),
    ...series.map((s, n) => svg("polyline",
      { class: "series", stroke: colour(n), points: s.points.map(([second, value]) => `${x(second)},${y(value)}`).join(" ") },
      svg("title", {}, s.name))));
}

// lineage draws RDDs from left to right, each just before its first child, in its stage's colour.
export function lineage(vertices, stages) {
  const [width, height, across, down] = [104, 40, 122, 54];
  const byId = new Map(vertices.map((v) => [v.id, { ...v, parents: v.parents ?? [], depth: 0 }]));
  for (const v of [...byId.values()].reverse()) {
    for (const id of v.parents) byId.get(id).depth = Math.max(byId.get(id).depth, v.depth + 1);
  }
  const deepest = Math.max(...[...byId.values()].map((v) => v.depth));
  const taken = [];
  for (const v of byId.values()) {
    const row = Math.max(taken[v.depth] ?? 0, v.parents.length ? Math.min(...v.parents.map((id) => byId.get(id).row)) : 0);
    taken[v.depth] = row + 1;
    Object.assign(v, { row, x: 1 + (deepest - v.depth) * across, y: 1 + row * down });
  }
  const edge = (from, to) => {
    const [x1, y1, x2, y2] = [from.x + width, from.y + height / 2, to.x, to.y + height / 2];
    return svg("path", { class: from.id === from.stage ? "edge shuffle" : "edge", d: `M${x1},${y1} C${x1 + 14},${y1} ${x2 - 14},${y2} ${x2},${y2}` });
  };
  const box = (v) => {
    const frame = svg("rect", { x: v.x, y: v.y, width, height, rx: 6 });
    if (v.stage) frame.style.stroke = colour(stages.indexOf(v.stage));
    return svg("g", { class: "vertex" }, svg("title", {}, `${v.name} [${v.id}]`), frame,
      svg("text", { class: "name", x: v.x + 7, y: v.y + 17 }, v.name.length > 16 ? `${v.name.slice(0, 15)}…` : v.name),
      svg("text", { x: v.x + 7, y: v.y + 32 }, v.partitions === 1 ? "1 partition" : `${v.partitions} partitions`));
  };
  const all = [...byId.values()];
  return svg("svg", { width: deepest * across + width + 2, height: (Math.max(...taken) - 1) * down + height + 2, role: "img" },
    ...all.flatMap((v) => v.parents.map((id) => edge(byId.get(id), v))), ...all.map(box));
}
