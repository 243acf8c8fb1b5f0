"""Finding one's way about the site."""

from stepwatch.model.series import series_key

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
EVERY_PAGE = """async () => {
  const [{ incidents }, tunings] = await Promise.all([load("incidents"), load("tunings")]);
  return [
    "", "?view=table", "incidents", "table", "compare", "sweeps", "machines", "cost", "tunings",
    ...[...groupBy(incidents, (each) => each.kind).values()].map(([{ id }]) => `incident/${id}`),
    ...tunings.map(({ id }) => `tuning/${id}`),
    ...site.series.slice(0, 4).flatMap(({ key, run }) => [`series/${key}`, `run/${key}/${run}`]),
  ];
}"""
"""Each kind of page: with an incident of each kind, and the worst series and their newest runs."""
_PLACE = """({ plot }, [line, dot]) => {
  const i = plot.data[line].flatMap((value, at) => (value == null ? [] : [at])).at(dot);
  return { x: plot.valToPos(plot.data[0][i], "x"), y: plot.valToPos(plot.data[line][i], "y") };
}"""


def to_series(run):
    return f"#/series/{series_key(run)}"


def to_run(run):
    return f"#/run/{series_key(run)}/{run.id}"


def to_compare(a, b):
    return f"#/compare?a={series_key(a)}.{a.id}&b={series_key(b)}.{b.id}"


def go(page, address):
    """Returns once the page is drawn."""
    page.evaluate("address => { history.replaceState(null, '', address); return render() }", address)


def card(page, title):
    return page.locator(".card", has=page.locator("h2", has_text=title))


def place_of(page, dot, line=1):
    """Where the first chart has drawn a line's nth dot."""
    return page.locator(".chart").first.evaluate(_PLACE, [line, dot])


def drawn(chart, line=1):
    return chart.evaluate("({ plot }, line) => plot.data[line].filter((value) => value != null)", line)


def cells_of(table):
    """The text of each row's cells."""
    return table.locator("tbody tr").evaluate_all(
        "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim()))"
    )
