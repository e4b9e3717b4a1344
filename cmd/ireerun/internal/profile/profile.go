// Package profile presents the spans that a runtime recorded.
package profile

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core"
)

// event is an entry in the Chrome trace format. Its times are in microseconds.
type event struct {
	Name     string            `json:"name"`
	Category string            `json:"cat,omitempty"`
	Phase    string            `json:"ph"`
	Start    float64           `json:"ts"`
	Duration float64           `json:"dur"`
	Process  int               `json:"pid"`
	Thread   int               `json:"tid"`
	Args     map[string]string `json:"args,omitempty"`
}

// track is a row of the timeline. Viewers cannot show spans that overlap on one, so there may be several of a name.
type track struct {
	id   int
	free time.Time
}

// timeline lays spans out on tracks: a process for the host and for each device, and threads within them.
type timeline struct {
	origin    time.Time
	processes map[string]int
	tracks    map[[2]string][]*track
	count     int
	events    []event
}

// WriteTrace writes the spans in the Chrome trace format, which Perfetto opens.
func WriteTrace(w io.Writer, spans []core.Span) error {
	spans = slices.SortedStableFunc(slices.Values(spans), func(a, b core.Span) int { return a.Start.Compare(b.Start) })
	t := timeline{processes: map[string]int{}, tracks: map[[2]string][]*track{}, events: []event{}}
	for i, span := range spans {
		if i == 0 {
			t.origin = span.Start
		}
		t.add(span)
	}
	out := bufio.NewWriter(w)
	return errors.Join(json.NewEncoder(out).Encode(map[string]any{"displayTimeUnit": "ns", "traceEvents": t.events}), out.Flush())
}

func (t *timeline) add(span core.Span) {
	process, known := t.processes[span.Device]
	if !known {
		process = len(t.processes) + 1
		t.processes[span.Device] = process
		t.name("process_name", process, 0, cmp.Or(span.Device, "host"))
	}
	key := [2]string{span.Device, trackName(span.Kind)}
	i := slices.IndexFunc(t.tracks[key], func(row *track) bool { return !row.free.After(span.Start) })
	if i < 0 {
		t.count++
		i = len(t.tracks[key])
		t.tracks[key] = append(t.tracks[key], &track{id: t.count})
		t.name("thread_name", process, t.count, key[1])
	}
	row := t.tracks[key][i]
	row.free = span.Start.Add(span.Duration)
	var args map[string]string
	if span.Kind == "dispatch" {
		args = map[string]string{"run_by": RunBy(span.Provider)}
	}
	t.events = append(t.events, event{
		Name:     cmp.Or(span.Name, span.Kind),
		Category: span.Kind,
		Phase:    "X",
		Process:  process,
		Thread:   row.id,
		Start:    microseconds(span.Start.Sub(t.origin)),
		Duration: microseconds(span.Duration),
		Args:     args,
	})
}

func trackName(kind string) string {
	switch kind {
	case "call":
		return "calls"
	case "queue":
		return "queue"
	}
	return "commands"
}

func (t *timeline) name(what string, process, thread int, name string) {
	t.events = append(t.events, event{Name: what, Phase: "M", Process: process, Thread: thread, Args: map[string]string{"name": name}})
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
