package bench

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"strings"

	"github.com/nolinger/nolinger/bench/internal/chart"
)

const (
	// reportFormat rises when a field of the embedded JSON changes its meaning or goes.
	reportFormat = 1
	// mostLines is how many runs the page has colours for.
	mostLines = 6
)

//go:embed report.css
var style string

// markup builds a page without html/template, which calls methods by name and
// so makes the linker keep every exported method in the program.
type markup struct{ strings.Builder }

// line escapes every value. A layout may take them as text or within a quoted attribute.
func (m *markup) line(layout string, values ...any) {
	escaped := make([]any, len(values))
	for i, value := range values {
		escaped[i] = html.EscapeString(fmt.Sprint(value))
	}
	m.WriteString(fmt.Sprintf(layout, escaped...) + "\n")
}

// WriteHTML writes one page that needs no other file and runs no script. Its
// element "result" holds the report as JSON, with the number of its "format".
func (r Report) WriteHTML(out io.Writer) error {
	// Marshal escapes <, so the document cannot end its element.
	document, err := json.Marshal(struct {
		Format int `json:"format"`
		Report
	}{reportFormat, r})
	if err != nil {
		return err
	}
	var page markup
	page.line(`<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">`)
	page.line(`<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">`)
	page.WriteString("<style>" + style + "</style>")
	page.line(`<title>nolinger bench: %[1]s</title></head><body><h1>nolinger bench</h1><p class="soft">%[1]s</p>`, r.heading())
	if conclusion := r.conclusion(); conclusion != "" {
		page.line(`<p class="conclusion">%s</p>`, conclusion)
	}
	page.line(`<div class="grid">`)
	for _, run := range r.explained() {
		page.line(`<section class="%[1]s"><h3><b>%[1]s</b> %[2]s</h3>`, run.Verdict, run.Name)
		for _, finding := range run.Findings {
			page.line(`<p>%s</p>`, finding)
		}
		page.line(`</section>`)
	}
	page.line(`</div><h2>Over time</h2><div class="legend">`)
	plotted := r.Runs[max(len(r.Runs)-mostLines, 0):]
	for i, run := range plotted {
		page.line(`<span><svg width="30" height="10" aria-hidden="true"><polyline class="s%v" points="0,5 30,5"/></svg> %s</span>`, i, run.Name)
	}
	page.line(`</div><div class="grid">`)
	for _, c := range charts(plotted) {
		page.figure(c)
	}
	page.line(`</div><h2>Figures</h2><div class="scroll"><table>`)
	tag := "th"
	for _, row := range r.table() {
		page.line(`<tr>`)
		for _, cell := range row {
			page.line(`<%[1]s>%[2]s</%[1]s>`, tag, cell)
		}
		page.line(`</tr>`)
		tag = "td"
	}
	page.line(`</table></div><p class="soft">Ports, TIME_WAIT sockets and conntrack entries are read from the kernel. At a fixed rate, latency counts from when a probe was due.</p>`)
	_, err = fmt.Fprintf(out, `%s<script type="application/json" id="result">%s</script></body></html>`+"\n", page.String(), document)
	return err
}

func (m *markup) figure(c chart.Chart) {
	m.line(`<figure><figcaption>%s</figcaption>`, c.Title)
	if c.Lines == nil {
		m.line(`<p class="soft">Unavailable</p></figure>`)
		return
	}
	m.line(`<svg viewBox="0 0 520 230" role="img" aria-label="%s">`, c.Title)
	for _, tick := range c.Y {
		m.line(`<line class="rule" x1="52" x2="504" y1="%[1]v" y2="%[1]v"/><text x="44" y="%[1]v" dy="4" text-anchor="end">%[2]s</text>`, tick.At, tick.Label)
	}
	for _, tick := range c.X {
		m.line(`<text x="%v" y="223" text-anchor="middle">%s</text>`, tick.At, tick.Label)
	}
	for i, points := range c.Lines {
		m.line(`<polyline class="s%v" points="%s"/>`, i, points)
	}
	m.line(`</svg></figure>`)
}

func charts(runs []Result) []chart.Chart {
	plot := func(title string, counts bool, value func(Sample) (float64, bool)) chart.Chart {
		series := make([][]chart.Point, len(runs))
		for i, run := range runs {
			for _, sample := range run.Samples {
				if v, known := value(sample); known {
					series[i] = append(series[i], chart.Point{Seconds: sample.Seconds, Value: v})
				}
			}
		}
		return chart.New(title, counts, series)
	}
	sum := func(figure, more *uint64) (float64, bool) {
		if figure == nil {
			return 0, false
		} else if more == nil {
			return float64(*figure), true
		}
		return float64(*figure + *more), true
	}
	waiting := "TIME_WAIT sockets, prober"
	if len(runs) > 0 && runs[0].Lab != "" {
		waiting += " and targets"
	}
	return []chart.Chart{
		plot("Conntrack entries", true, func(s Sample) (float64, bool) { return sum(s.ConntrackEntries, nil) }),
		plot("Source ports held", true, func(s Sample) (float64, bool) { return sum(s.Ports, nil) }),
		plot(waiting, true, func(s Sample) (float64, bool) { return sum(s.TimeWait, s.TargetTimeWait) }),
		plot("Probes a second", true, func(s Sample) (float64, bool) { return s.Rate, true }),
		plot("Latency p50, ms", false, func(s Sample) (float64, bool) { return s.Latency.P50 * 1e3, s.Rate > 0 }),
		plot("Latency p99, ms", false, func(s Sample) (float64, bool) { return s.Latency.P99 * 1e3, s.Rate > 0 }),
	}
}
