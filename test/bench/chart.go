package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/template"
)

//go:embed chart.svg.tmpl
var chartText string

var chartTemplate = template.Must(template.New("chart").Parse(chartText))

// The chart's measures, in pixels.
const barsWidth, panelsTop, panelHeading, rowHeight, footer = 400.0, 56, 44, 52, 28

type chart struct {
	report
	Height, FooterY int
	Panels          []panel
}

type panel struct {
	table
	Y    int
	Bars []bars
}

// bars draws one row. Its lengths are in proportion to the peer's, which stands for 1.
type bars struct {
	row
	Y                                      int
	Length, PeerLength, Least, Most, TextX float64
	Speed, PeerSpeed                       string
	P99, PeerP99                           float64
}

// drawChartOf writes the chart of a file of results beside it.
func drawChartOf(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var r report
	if err := json.Unmarshal(text, &r); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	svg, err := drawChart(r)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(strings.TrimSuffix(path, ".json")+".svg", svg, 0o644)
}

func drawChart(r report) ([]byte, error) {
	c := chart{report: r, Height: panelsTop}
	for _, t := range r.Tables {
		longest := 1.0
		for _, r := range t.Rows {
			if min(len(r.Trestle.EntitiesPerSecond), len(r.Trestle.P99), len(r.Peer.EntitiesPerSecond), len(r.Peer.P99)) == 0 {
				return nil, fmt.Errorf("the row %q has no measurements", r.Title)
			}
			longest = max(longest, r.Ratio.Most)
		}
		p, unit := panel{table: t, Y: c.Height}, barsWidth/longest
		for i, r := range t.Rows {
			p.Bars = append(p.Bars, bars{
				row: *r, Y: panelHeading + i*rowHeight,
				Length: r.Ratio.Median * unit, PeerLength: unit, Least: r.Ratio.Least * unit, Most: r.Ratio.Most * unit,
				TextX: barsWidth + 16,
				Speed: r.speed(&r.Trestle), PeerSpeed: r.speed(&r.Peer),
				P99: median(r.Trestle.P99), PeerP99: median(r.Peer.P99),
			})
		}
		c.Panels, c.Height = append(c.Panels, p), c.Height+panelHeading+len(t.Rows)*rowHeight
	}
	c.FooterY, c.Height = c.Height+footer/3, c.Height+footer
	var svg bytes.Buffer
	err := chartTemplate.Execute(&svg, c)
	return svg.Bytes(), err
}
