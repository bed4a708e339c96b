package bench

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"strings"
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
	page.line(`<dl>`)
	for _, f := range r.Origin.facts() {
		page.line(`<dt>%s</dt><dd>%s</dd>`, f.name, f.value)
	}
	page.line(`</dl><div class="grid">`)
	for _, run := range r.explained() {
		page.line(`<section class="%[1]s"><h3><b>%[1]s</b> %[2]s</h3>`, run.Verdict, run.Name)
		page.line(`<p class="soft">%s</p>`, run.Mode)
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
	page.line(`</div><div class="grid plots">`)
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
	page.line(`</table></div><p class="soft">Ports, TIME_WAIT sockets and conntrack entries are read from the kernel. At a fixed rate, latency counts from when a probe was due, and the plotted rate is the offered one times the probes that began for each that was due; one over 50 ms late counts when it began. CPU is the prober's alone.</p>`)
	_, err = fmt.Fprintf(out, `%s<script type="application/json" id="result">%s</script></body></html>`+"\n", page.String(), document)
	return err
}
