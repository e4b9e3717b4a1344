package profile

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/ireerun/ireerun/core"
)

const slowestShown = 20

// RunBy names who runs a dispatch, given the provider that has taken it over, or "".
func RunBy(provider string) string { return cmp.Or(provider, "own code") }

// Dispatch sums up the runs of one kernel on one device.
type Dispatch struct {
	Name, Device, RunBy string
	Count               int
	Total, Longest      time.Duration
	// Percent is its share of the time of all dispatches.
	Percent float64
}

// Totals sums up the dispatches among spans. The zero value is empty.
type Totals struct {
	byName map[[3]string]Dispatch
	total  time.Duration
}

// Add counts the spans in.
func (t *Totals) Add(spans []core.Span) {
	if t.byName == nil {
		t.byName = map[[3]string]Dispatch{}
	}
	for _, span := range spans {
		if span.Kind == "dispatch" {
			key := [3]string{span.Name, span.Device, span.Provider}
			d := t.byName[key]
			t.byName[key] = Dispatch{
				Name:    span.Name,
				Device:  span.Device,
				RunBy:   RunBy(span.Provider),
				Count:   d.Count + 1,
				Total:   d.Total + span.Duration,
				Longest: max(d.Longest, span.Duration),
			}
			t.total += span.Duration
		}
	}
}

// Slowest returns every dispatch, from the one that took the most time in all.
func (t *Totals) Slowest() []Dispatch {
	dispatches := slices.SortedFunc(maps.Values(t.byName), func(a, b Dispatch) int {
		return cmp.Or(cmp.Compare(b.Total, a.Total), cmp.Compare(a.Name, b.Name))
	})
	for i, d := range dispatches {
		dispatches[i].Percent = 100 * float64(d.Total) / float64(max(t.total, 1))
	}
	return dispatches
}

// WriteSlowest writes a table of the dispatches that took the most time in all.
func WriteSlowest(w io.Writer, spans []core.Span) error {
	var totals Totals
	totals.Add(spans)
	dispatches := totals.Slowest()
	shown := min(len(dispatches), slowestShown)
	fmt.Fprintf(w, "Slowest dispatches (%d of %d, which took %.1f us in all):\n", shown, len(dispatches), microseconds(totals.total))
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "share\ttotal us\tcount\tmean us\tmax us\tdevice\trun by\t  dispatch")
	for _, d := range dispatches[:shown] {
		fmt.Fprintf(table, "%.1f%%\t%.1f\t%d\t%.1f\t%.1f\t%s\t%s\t  %s\n",
			d.Percent, microseconds(d.Total), d.Count, microseconds(d.Total)/float64(d.Count), microseconds(d.Longest),
			d.Device, d.RunBy, d.Name)
	}
	return table.Flush()
}
