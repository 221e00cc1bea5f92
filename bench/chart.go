package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"time"
)

const (
	panelWidth, panelHeight = 320.0, 200.0
	panelTop                = 64.0
	gridLines               = 4
)

// lineColours suit colour-blind readers too.
var lineColours = []string{"#0072b2", "#e69f00", "#009e73", "#cc79a7"}

// chart draws the calls finished and the requests refused over time, as SVG.
func chart(l load, trials []trial) []byte {
	var svg bytes.Buffer
	svg.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 356" font-family="sans-serif" font-size="12" fill="#333">` + "\n")
	svg.WriteString(`<rect width="800" height="356" fill="#fff"/>` + "\n")
	label(&svg, 400, 22, "middle", fmt.Sprintf("%d calls at once, a limit of %g a second, %s", l.calls, l.rate, l.title))
	panel(&svg, 56, "Calls finished", trials, func(r trial) []time.Duration { return r.finished })
	panel(&svg, 456, "Requests refused", trials, func(r trial) []time.Duration { return r.refused })
	x := 56.0
	for i, r := range trials {
		fmt.Fprintf(&svg, `<path d="M%g 330h20" stroke="%s" stroke-width="3"/>`+"\n", x, lineColours[i])
		label(&svg, x+26, 334, "start", r.name)
		x += 44 + 6*float64(len(r.name))
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

// panel draws, for each trial, the running count of its events.
func panel(svg *bytes.Buffer, left float64, title string, trials []trial, events func(trial) []time.Duration) {
	most, span := 1, 1.0
	for _, r := range trials {
		most = max(most, len(events(r)))
		if n := len(r.finished); n > 0 {
			span = max(span, r.finished[n-1].Seconds())
		}
	}
	top, span := axisEnd(float64(most)), axisEnd(span)
	bottom := panelTop + panelHeight
	label(svg, left, panelTop-12, "start", title)
	for i := range gridLines + 1 {
		part := float64(i) / gridLines
		fmt.Fprintf(svg, `<path d="M%g %gh%g" stroke="#ddd"/>`+"\n", left, bottom-part*panelHeight, panelWidth)
		label(svg, left-6, bottom-part*panelHeight+4, "end", fmt.Sprintf("%g", part*top))
		label(svg, left+part*panelWidth, bottom+18, "middle", fmt.Sprintf("%g s", part*span))
	}
	for i := len(trials) - 1; i >= 0; i-- { // the first on top
		fmt.Fprintf(svg, `<path fill="none" stroke="%s" stroke-width="2" d="M%g %g`, lineColours[i], left, bottom)
		times, drawn := events(trials[i]), 0.0
		for n, at := range times {
			// One step for each pixel keeps the file small.
			if x := math.Ceil(left + min(at.Seconds()/span, 1)*panelWidth); x > drawn || n == len(times)-1 {
				fmt.Fprintf(svg, "V%.0fH%g", bottom-float64(n)/top*panelHeight, x)
				drawn = x
			}
		}
		fmt.Fprintf(svg, `V%.0fH%g"/>`+"\n", bottom-float64(len(times))/top*panelHeight, left+panelWidth)
	}
}

// axisEnd rounds v up so that every grid line falls on a round number.
func axisEnd(v float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(v/gridLines)))
	return math.Ceil(v/gridLines/unit) * unit * gridLines
}

func label(svg *bytes.Buffer, x, y float64, anchor, text string) {
	fmt.Fprintf(svg, `<text x="%g" y="%g" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(text))
}
