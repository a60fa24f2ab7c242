// Draws runs' timelines: the live bytes at each tick, stacked by kind and then by tensor.
// The site loads this file, and --timeline copies it into its page. Names come from reports, so
// they enter the document only as text.
"use strict";

const headroom = (() => {
  // From the bottom of a stack to its top: what lives longest comes first.
  const KINDS = [
    "parameters", "gradients", "optimizer", "cache", "staging", "workspace", "activations",
  ];
  const MEBIBYTE = 2 ** 20;
  const HEIGHT_PX = 190;
  // A longer step is drawn at this many of its ticks, which is more than a screen has pixels.
  const MOST_COLUMNS = 2000;
  // The outlines of thinner blocks would wash out their colour.
  const OUTLINED_PX = 2;
  // The share of the width that a phase needs to carry its name on a phone.
  const LABELLED_SHARE = 0.2;

  // The same text as format_size in samples/common/core/size.cpp.
  function formatSize(bytes) {
    if (bytes < 1024) return `${bytes} B`;
    const [unit, name] = bytes < MEBIBYTE ? [1024, "KiB"] : [MEBIBYTE, "MiB"];
    const tenths = Math.round((bytes / unit) * 10);
    return `${Math.floor(tenths / 10).toLocaleString("en")}.${tenths % 10} ${name}`;
  }

  // Fills the %(name)s places of a translated text.
  const fill = (text, values) => text.replace(/%\((\w+)\)s/g, (_, name) => values[name]);

  const maker = (namespace) => (tag, attributes = {}, ...children) => {
    const element = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  };
  const html = maker("1999/xhtml");
  const svg = maker("2000/svg");
  const percent = (share) => `${(100 * share).toFixed(2)}%`;

  // Every block in the order of its allocation, after one for each kind that was already there.
  function blocksOf({ held, blocks, ticks }, words) {
    const before = Object.entries(held).filter(([, bytes]) => bytes > 0).map(([kind, bytes]) =>
      [fill(words.held, { kind: words.kinds[kind] }), kind, bytes, 0, Math.max(ticks, 1)]);
    return [...before, ...blocks].map(([name, kind, bytes, start, end]) =>
      ({ name, kind, bytes, start, end }));
  }

  // The fullest tick of each column's share of the step, so that no peak is lost.
  function fullestTicks(blocks, ticks) {
    const totals = new Array(ticks + 1).fill(0);
    for (const { bytes, start, end } of blocks) {
      totals[start] += bytes;
      totals[end] -= bytes;
    }
    const count = Math.min(ticks, MOST_COLUMNS);
    const fullest = [];
    for (let tick = 0; tick < ticks; tick++) {
      totals[tick + 1] += totals[tick];
      const column = Math.floor((tick * count) / ticks);
      if (!(totals[tick] <= totals[fullest[column]])) fullest[column] = tick;
    }
    return fullest;
  }

  // Gives each column its stack of live blocks. Each block that a column holds gets `first`, its
  // first column, and `floors`, the bytes under it in each column from there on.
  function stackRun(run, words) {
    const blocks = blocksOf(run.timeline, words);
    const ticks = Math.max(run.timeline.ticks, 1);
    let live = [];
    let next = 0;
    const columns = fullestTicks(blocks, ticks).map((tick, column) => {
      while (next < blocks.length && blocks[next].start <= tick) live.push(blocks[next++]);
      live = live.filter((block) => block.end > tick);
      live.sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind));
      const tops = {};
      let total = 0;
      for (const block of live) {
        block.first ??= column;
        (block.floors ??= []).push(total);
        tops[block.kind] = total += block.bytes;
      }
      return { stack: [...live], tops, total };
    });
    const totals = columns.map((column) => column.total);
    const peakBytes = Math.max(...totals);
    const drawn = blocks.filter((block) => block.floors);
    return { run, ticks, columns, peakBytes, peakColumn: totals.indexOf(peakBytes), drawn };
  }

  // The shape between two lines of steps, which give bytes for each column from `first` on.
  function outline(first, floors, tops, y) {
    const stepsOf = (levels) => levels
      .map((bytes, index) => [first + index, y(bytes).toFixed(1)])
      .filter(([, level], index, all) => index === 0 || level !== all[index - 1][1]);
    const [[, start], ...rest] = stepsOf(floors);
    const out = rest.map(([column, level]) => `H${column}V${level}`).join("");
    const back = stepsOf(tops).reverse().map(([column, level]) => `V${level}H${column}`).join("");
    return `M${first} ${start}${out}H${first + floors.length}${back}Z`;
  }

  const blockOutline = ({ first, floors, bytes }, y) =>
    outline(first, floors, floors.map((floor) => floor + bytes), y);

  const kindsOf = (stacks) => KINDS.filter((kind) =>
    stacks.some((stack) => stack.drawn.some((block) => block.kind === kind)));

  // Each band reaches down to zero, so the highest is drawn first.
  function bands(stack, y) {
    return kindsOf([stack]).reverse().map((kind) => {
      const tops = stack.columns.map((column) => column.tops[kind] ?? 0);
      return svg("path", { class: kind, d: outline(0, tops.map(() => 0), tops, y) });
    });
  }

  // Grid lines at round numbers of MiB.
  function axis(scaleBytes, y) {
    const top = scaleBytes / MEBIBYTE;
    const power = 10 ** Math.floor(Math.log10(top / 5));
    const step = power * [1, 2, 5, 10].find((factor) => top / (factor * power) <= 5);
    const marks = [svg("text", { class: "tick", x: -6, y: 4 }, "MiB")];
    for (let index = 0; index * step <= 0.92 * top; index++) {
      const level = y(index * step * MEBIBYTE);
      const label = (index * step).toLocaleString("en", { maximumSignificantDigits: 6 });
      marks.push(svg("line", { class: "grid", x2: "100%", y1: level, y2: level }),
        svg("text", { class: "tick", x: -6, y: level + 4 }, label));
    }
    return marks;
  }

  function phaseStrip({ run, ticks }, words) {
    return run.timeline.phases.flatMap(([name, start], index, phases) => {
      const share = ((phases[index + 1]?.[1] ?? ticks) - start) / ticks;
      const label = words.phases[name] ?? name;
      const shape = svg("rect", {
        class: `phase ${name in words.phases ? name : ""}`,
        x: percent(start / ticks), width: percent(share), y: HEIGHT_PX + 4, height: 18,
      }, svg("title", {}, label));
      const x = percent(start / ticks + share / 2);
      const text = svg("text", { class: "phase-name", x, y: HEIGHT_PX + 17 }, label);
      return share >= LABELLED_SHARE ? [shape, text] : [shape];
    });
  }

  function peakMark({ columns, peakBytes, peakColumn }, label, y) {
    const share = (peakColumn + 0.5) / columns.length;
    const anchor = share < 0.25 ? "start" : share > 0.75 ? "end" : "middle";
    const [x, level] = [percent(share), y(peakBytes)];
    return [
      svg("line", { class: "peak", x2: "100%", y1: level, y2: level }),
      svg("circle", { class: "peak", cx: x, cy: level, r: 3 }),
      svg("text", { class: "peak", x, y: level - 8, "text-anchor": anchor }, label),
    ];
  }

  // Calls `show` with the block that the pointer or the arrow keys choose, or with nothing.
  function followReader(plot, stack, scaleBytes, show) {
    let chosen;
    let column;
    const choose = (block, at = block?.first) => {
      [chosen, column] = [block, at];
      show(block);
    };
    const chooseLargestAtPeak = () => {
      const live = stack.columns[stack.peakColumn].stack;
      const topmost = live.filter((block) => block.kind === live.at(-1).kind);
      choose(topmost.sort((a, b) => b.bytes - a.bytes)[0], stack.peakColumn);
    };
    const point = (event) => {
      const box = plot.getBoundingClientRect();
      const at = Math.floor(((event.clientX - box.left) / box.width) * stack.columns.length);
      const level = (1 - (event.clientY - box.top) / HEIGHT_PX) * scaleBytes;
      const holdsLevel = ({ floors, first, bytes }) =>
        floors[at - first] <= level && level < floors[at - first] + bytes;
      choose(stack.columns[at]?.stack.find(holdsLevel), at);
    };
    const neighbour = (list, by) => list[list.indexOf(chosen) + by] ?? chosen;
    const keys = {
      ArrowLeft: () => choose(neighbour(stack.drawn, -1)),
      ArrowRight: () => choose(neighbour(stack.drawn, 1)),
      ArrowDown: () => choose(neighbour(stack.columns[column].stack, -1), column),
      ArrowUp: () => choose(neighbour(stack.columns[column].stack, 1), column),
    };

    plot.addEventListener("pointermove", point);
    plot.addEventListener("pointerdown", point);
    plot.addEventListener("mouseleave", () => choose());
    plot.addEventListener("blur", () => choose());
    plot.addEventListener("focus", () => chosen || chooseLargestAtPeak());
    plot.addEventListener("keydown", (event) => {
      if (!(event.key in keys) || event.altKey || event.metaKey) return;
      // Otherwise the arrows would scroll, and the site would turn the page.
      event.preventDefault();
      event.stopPropagation();
      (chosen ? keys[event.key] : chooseLargestAtPeak)();
    });
  }

  // A panel has a fixed height and the page's width. Only the shapes stretch, so its text keeps its
  // size on a phone.
  function panel(stack, scaleBytes, words) {
    const { run, columns, drawn } = stack;
    const y = (bytes) => HEIGHT_PX * (1 - bytes / scaleBytes);
    const outlined = drawn.filter((block) => y(0) - y(block.bytes) >= OUTLINED_PX);
    const highlight = svg("path", { class: "chosen" });
    const viewBox = `0 0 ${columns.length} ${HEIGHT_PX}`;
    const shapes = svg("svg", { viewBox, preserveAspectRatio: "none", height: HEIGHT_PX },
      ...bands(stack, y),
      svg("path", { class: "outlines", d: outlined.map((one) => blockOutline(one, y)).join("") }),
      highlight);

    const peak = fill(words.peak, { size: formatSize(stack.peakBytes) });
    // As an application, it gets the arrow keys from a screen reader too.
    const plot = html("div",
      { class: "plot", tabindex: 0, role: "application", "aria-label": `${run.name}: ${peak}` },
      svg("svg", { width: "100%", height: HEIGHT_PX + 24, "aria-hidden": true },
        ...axis(scaleBytes, y), shapes, ...phaseStrip(stack, words), ...peakMark(stack, peak, y)));
    const output = html("output");
    followReader(plot, stack, scaleBytes, (block) => {
      highlight.setAttribute("d", block ? blockOutline(block, y) : "");
      output.textContent = block ? `${block.name}: ${formatSize(block.bytes)}` : "";
    });

    const note = "peak_device_bytes" in run ? [] : [" ", html("em", {}, words.predicted)];
    const name = html("span", {}, html("code", {}, run.name), ...note);
    return html("div", { class: "panel" }, html("div", { class: "heading" }, name, output), plot);
  }

  // A swatch and a label for each pair of CSS class and text.
  const legend = (pairs) => html("ul", { class: "legend" },
    ...pairs.map(([name, label]) => html("li", {}, html("i", { class: name }), label)));

  // Adds a panel for each of a report's runs to `chart`, all on one scale.
  function drawTimelines(chart, runs, words) {
    const stacks = runs.map((run) => stackRun(run, words));
    // The room above the highest peak is for its label.
    const scaleBytes = 1.14 * Math.max(1, ...stacks.map((stack) => stack.peakBytes));
    chart.append(
      ...stacks.map((stack) => panel(stack, scaleBytes, words)),
      legend(kindsOf(stacks).map((kind) => [kind, words.kinds[kind]])),
      legend(Object.entries(words.phases)),
      html("p", { class: "hint" }, words.time, html("br"), words.pointing));
  }

  return { drawTimelines, fill, formatSize, html, svg };
})();
