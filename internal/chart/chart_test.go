package chart

import (
	"math"
	"strings"
	"testing"
)

func TestARoundingErrorDoesNotChangeTheAxis(t *testing.T) {
	curve := new(Curve)
	curve.Add(0, math.Nextafter(100, 101))
	svg, err := Chart{Span: 1, Step: 1, Least: 100, Label: Short, Curves: []*Curve{curve}}.SVG()
	if err != nil || !strings.Contains(string(svg), ">80<") || strings.Contains(string(svg), ">120<") {
		t.Errorf("want steps of 20 up to 100, got %v: %s", err, svg)
	}
}
