// Plots over time: the loop, and measured against expected with its bounds, alarms and score.

const REASONS = ["out of range", "warming up", "bad data", "unit off"];
const TOP_SCORE = 2;
const CLOSE = 0.125; // the share of the view that a close-up must fill to be drawn

function tagHeading(tag) {
  const about = [tag.name !== tag.label && tag.name, unitOf(tag)];
  return [tagTitle(tag), element("span.quiet", ` (${about.filter(Boolean).join(", ")})`)];
}

/** One tag's readings and the alarms. A subclass says what the dashed line is, and adds its own. */
class Trend extends TimePlot {
  constructor(trace, valve, timeline, height) {
    super(timeline, height);
    Object.assign(this, { trace, valve });
    [this.band, this.peaks, this.lone, this.unjudged] = Array.from({ length: 4 }, () => source());
    this.drawValues(this.plots[0]);
  }

  heading() {
    return tagHeading(this.trace.target);
  }

  drawValues(plot) {
    const area = { xs: field("xs"), ys: field("ys"), line_color: null };
    plot.patches({ ...area, source: this.band, fill_color: BAND });
    plot.patches({
      ...area,
      source: this.peaks,
      fill_color: FAINT,
      fill_alpha: 0.8,
      line_color: FAINT,
      line_width: 0.6,
    });
    plot.quad({
      ...{ left: field("left"), right: field("right"), bottom: 0, top: field("share") },
      ...{ source: this.unjudged, y_range_name: "share", fill_color: null, line_color: null },
      ...{ hatch_pattern: "/", hatch_color: "#9aa1aa", hatch_scale: 11, hatch_weight: 0.6 },
    });
    const { span } = this.valve;
    // Failures are drawn last, over any other alarm.
    const episodes = this.valve.episodes.toSorted((a, b) => rankOf(b) - rankOf(a));
    const blamed = ({ latest }) => this.trace.signal && latest.signal === this.trace.signal;
    const alarms = source({
      left: episodes.map(({ raised }) => Date.parse(raised)),
      right: episodes.map(({ cleared }) => (cleared ? Date.parse(cleared) : span[1] + DAY)),
      colour: episodes.map(({ latest }) => colourOf(latest)),
      tint: episodes.map((episode) => (blamed(episode) ? 0.07 : 0)),
    });
    const marks = { source: alarms, y_range_name: "share", color: field("colour") };
    const during = { ...marks, left: field("left"), right: field("right"), top: 1, line_alpha: 0 };
    plot.quad({ ...during, bottom: 0, fill_alpha: field("tint") });
    plot.quad({ ...during, bottom: 0.975 });
    plot.segment({ ...marks, x0: field("left"), x1: field("left"), y0: 0, y1: 1, line_width: 1.5 });
    const line = { x: field("time"), source: this.points };
    plot.line({ ...line, y: field("expected"), ...DASHED });
    plot.line({ ...line, y: field("measured"), color: INK, line_width: 1.2 });
    plot.scatter({ x: field("x"), y: field("y"), source: this.lone, color: INK, size: 4 });
  }

  /** Find the view with every sample that best fills the plot, or -1. The whole period has none. */
  closeUp() {
    const { times, span } = this.timeline;
    const width = times.end - times.start;
    const shares = this.valve.views.map(({ start, end }, at) =>
      this.trace.finer[at] ? (Math.min(end, times.end) - Math.max(start, times.start)) / width : 0,
    );
    const best = Math.max(...shares);
    return best > CLOSE && width < span[1] - span[0] ? shares.indexOf(best) : -1;
  }

  follow() {
    const shown = [this.closeUp(), this.timeline.chosen.deviations];
    if (`${shown}` !== `${this.shown}`) this.show(...(this.shown = shown));
    super.follow();
  }

  traced({ whole, finer, sparse }, closeUp, deviations) {
    const { span, period } = this.valve;
    const series = finer[closeUp] ? spliced(whole, finer[closeUp], period) : whole;
    // A monitor may not have saved the present hour yet, which is no gap.
    return traced(series, period, deviations, [span[0], span[1] - LIVE * HOUR], sparse);
  }

  draw({ points, unjudged }) {
    const { time, measured } = points;
    const lone = [...time.keys()].filter(
      (at) => isNaN(measured[at - 1]) && isNaN(measured[at + 1]),
    );
    this.points.data = points;
    this.unjudged.data = unjudged;
    this.lone.data = { x: lone.map((at) => time[at]), y: lone.map((at) => measured[at]) };
    this.band.data = areas(time, points.low, points.high);
    this.peaks.data = areas(time, points.least, points.most);
  }

  /** Far bounds and rare spikes may leave the frame. */
  frame(seen) {
    const values = [...seen.measured, ...seen.expected];
    const shares = { low: 0.5, high: 0.5, least: 0.005, most: 0.995 };
    const bounds = Object.entries(shares).map(([name, share]) => quantile(seen[name], share));
    const step = this.trace.target.step;
    return values.some(Number.isFinite) && extent([...values, ...bounds], 0.1, step);
  }

  amount(value) {
    return quantity(value, this.trace.target);
  }
}

/** The command, or the pv with its setpoint as the dashed line. */
class LoopTrend extends Trend {
  constructor(trace, setpoint, valve, timeline) {
    super(trace, valve, timeline, 145);
    this.setpoint = setpoint;
  }

  heading() {
    return [super.heading(), this.setpoint && ", with its setpoint dashed"];
  }

  show(closeUp) {
    const own = this.traced(this.trace, closeUp);
    const { time = [], measured } = this.setpoint ? this.traced(this.setpoint, closeUp).points : {};
    const wanted = new Map(time.map((one, at) => [one, measured[at]]));
    own.points.expected = own.points.time.map((one) => wanted.get(one) ?? NaN);
    this.draw(own);
  }

  describe({ measured, expected }) {
    if (isNaN(measured)) return ["no usable readings"];
    return [this.amount(measured), this.setpoint && `setpoint ${this.amount(expected)}`];
  }
}

class RelationTrend extends Trend {
  constructor(relation, valve, timeline) {
    super(relation, valve, timeline, 165);
    this.scores = source();
    const y_range = new Bokeh.Range1d({ start: 0, end: TOP_SCORE });
    const strip = this.addPlot({ height: 70, y_range });
    strip.yaxis.ticker = new Bokeh.FixedTicker({ ticks: [1] });
    strip.yaxis.major_label_overrides = new Map([[1, "score 1"]]);
    strip.patches({ xs: field("xs"), ys: field("ys"), source: this.scores, color: FAINT });
    strip.hspan([1], { line_color: INK, line_dash: "dotted" });
  }

  heading() {
    const how = this.timeline.chosen.deviations ? ": deviation from" : ", against";
    return [super.heading(), `${how} ${this.trace.against}`];
  }

  show(closeUp, deviations) {
    if (this.title) fill(this.title, this.heading());
    const own = this.traced(this.trace, closeUp, deviations);
    const { time, score } = own.points;
    const capped = score.map((one) => Math.min(one, TOP_SCORE));
    this.scores.data = areas(
      time,
      time.map(() => 0),
      capped,
    );
    this.draw(own);
  }

  describe({ measured, expected, low, high, reason, unjudged, score }) {
    const what = this.timeline.chosen.deviations ? "deviation" : "measured";
    const read = !isNaN(measured) && `${what} ${this.amount(measured)}`;
    if (isNaN(expected) && !unjudged) return [read, "this comparison does not apply here"];
    if (isNaN(expected)) return [read, `not judged: ${REASONS[reason] ?? "no usable readings"}`];
    const bounds = `bounds ${this.amount(low)} to ${this.amount(high)}`;
    return [read, `expected ${this.amount(expected)}`, bounds, `score ${figure(score, 3)}`];
  }
}

function loopTrends(valve, timeline) {
  const [command, position, pv, setpoint] = ["command", "position", "pv", "setpoint"].map((role) =>
    valve.loop.find(
      ({ target, whole }) => target.role === role && whole.measured.some(Number.isFinite),
    ),
  );
  return [
    pv && new LoopTrend(pv, setpoint, valve, timeline),
    (command ?? position) && new LoopTrend(command ?? position, null, valve, timeline),
  ].filter(Boolean);
}

function timelineOf({ span, views, period, relations: [{ whole, finer }] }, chosen) {
  const closeUps = views.filter((_, at) => finer[at]).map(({ start, end }) => [start, end]);
  const kept = LIVE || whole.length.some(Boolean) ? closeUps : [span];
  const thinned = "Each point is the mean of a stretch of time";
  return new Timeline({ span, views, kept, period, thinned }, chosen);
}

function trendsKey({ episodes }, timeline) {
  const { deviations } = timeline.chosen;
  const first = (kind) => episodes.find(({ latest }) => latest.kind === kind)?.latest;
  const legend = key(
    ["line", deviations ? "measured less expected" : "measured"],
    ["peaks", deviations ? "± 2 standard deviations" : "lowest to highest"],
    ["dashed", "expected"],
    ["band", "bounds"],
    first("failure") && ["alarm", "valve alarm"],
    first("process") && ["upset", "process alarm"],
    first("data") && ["outage", "data alarm"],
    ["hatched", "not judged"],
    timeline.legend(),
  );
  legend.style.setProperty("--alarm", colourOf(first("failure") ?? { kind: "failure" }));
  return legend;
}

/** `chosen` remembers the view, the zoom, and whether deviations are shown. */
function trends(valve, chosen, canvas) {
  const timeline = timelineOf(valve, chosen);
  const loop = loopTrends(valve, timeline);
  const relations = valve.relations.map((one) => new RelationTrend(one, valve, timeline));
  const [title, legend] = [element("h2"), element("div")];
  const name = () => {
    fill(title, chosen.deviations ? "Deviations from the expected" : "Measured against expected");
    fill(legend, trendsKey(valve, timeline));
  };
  const choose = (index) => ((chosen.deviations = index === 1), name(), timeline.follow());
  const placed = (some) => some.map((trend) => trend.place(canvas));
  name();
  timeline.begin();
  return [
    element("div.bar", element("h2", loop.length ? "The loop" : "Trends"), timeline.controls()),
    loop.length && element("section.card.loop", placed(loop)),
    element("div.bar", title, choices(["Values", "Deviations"], +chosen.deviations, choose)),
    element(
      "section.card.relations",
      legend,
      placed(relations),
      timeline.footnote(),
      element(
        "p.quiet.small",
        "A score above 1 raises an alarm: a small deviation reaches it by lasting, even within the bounds.",
        valve.relations.some(({ gated }) => gated) &&
          " Some comparisons apply only at some openings, and have no bounds elsewhere.",
        valve.unused.map(
          ({ target, against }) => ` ${tagTitle(target)} was never compared with ${against}.`,
        ),
      ),
    ),
  ];
}
