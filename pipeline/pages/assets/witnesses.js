// A valve's opening, against what the plant's other tags predict.

class OpeningPlot extends TimePlot {
  /** Each point is the mean of one of the timeline's periods. */
  constructor(label, columns, timeline) {
    super(timeline, 150);
    this.label = label;
    this.points.data = gapped(columns);
    const line = { x: field("time"), source: this.points };
    this.plots[0].line({ ...line, y: field("predicted"), ...DASHED });
    this.plots[0].line({ ...line, y: field("actual"), color: INK, line_width: 1.4 });
    if (timeline.period < DAY) return;
    this.plots[0].scatter({ ...line, y: field("predicted"), color: GREY, size: 3 });
    this.plots[0].scatter({ ...line, y: field("actual"), color: INK, size: 3 });
  }

  heading() {
    return [this.label, element("span.quiet", " (% of travel)")];
  }

  frame({ actual, predicted }) {
    return extent([...actual, ...predicted], 0.1);
  }

  when(time) {
    return this.timeline.period < DAY ? moment(time) : utcDay(time);
  }

  describe({ actual, predicted }) {
    if (isNaN(actual - predicted)) return ["no figure"];
    return [`actual ${tenths(actual)}`, `predicted ${tenths(predicted)}`];
  }
}

function dailyOpening(courses, timeline) {
  const course = courses.find(({ points }) => points.opening.some(Number.isFinite));
  if (!course) return null;
  const { time, opening: actual, predicted_opening: predicted } = course.points;
  return new OpeningPlot("Opening, each day", { time, actual, predicted }, timeline);
}

function historyOpening(history) {
  const timeline = wholeTimeline([history.time[0], history.time.at(-1)], HOUR, { view: 0 });
  const plot = new OpeningPlot("Opening, each hour of its history", history, timeline);
  timeline.begin();
  return plot;
}

/** The days follow the `timeline` of the valve's condition. */
function witnesses({ witnesses: { text, history }, condition }, timeline, canvas) {
  const plots = [dailyOpening(condition.courses, timeline), history && historyOpening(history)];
  const odd = oddWitnesses(condition.courses);
  const drawn = plots.filter(Boolean).map((plot) => plot.place(canvas));
  const meaning =
    "More open than predicted, it passes less than it did, as when clogged. Less open, it passes more, as when eroded.";
  return (
    (text || odd.length) && [
      element("div.bar", element("h2", "Against the rest of the plant")),
      element(
        "section.card.witnesses",
        text && element("p", `${text}.`),
        odd,
        drawn.length && key(["line", "actual"], ["dashed", "predicted"]),
        drawn,
        drawn.length && element("p.quiet.small", meaning),
      ),
    ]
  );
}

/** A witness that has agreed again for so long is not named. */
function oddWitnesses(courses, lately = 14 * DAY) {
  const today = Math.max(...courses.map(({ points }) => points.time.at(-1)));
  const odd = courses
    .flatMap(({ points }) => points.odd_witness.map((tag, at) => [tag, points.time[at]]))
    .filter(([tag, time]) => tag && time > today - lately);
  return [...new Set(odd.map(([tag]) => tag))].map((tag) => {
    const days = odd.filter(([one]) => one === tag).map(([, time]) => time);
    const when = `${plural(days.length, "day")} lately, last on ${utcDay(days.at(-1))}`;
    const text = ` disagreed with this valve's other witnesses on ${when}.`;
    return element("p", element("b", tag), text, " If that lasts, check its instrument.");
  });
}
