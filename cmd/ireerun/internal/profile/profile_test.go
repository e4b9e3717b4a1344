package profile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
)

func span(kind, name string, start, length time.Duration) core.Span {
	return core.Span{Kind: kind, Name: name, Device: "cpu", Start: time.Unix(1, 0).Add(start * time.Microsecond), Duration: length * time.Microsecond}
}

func TestOverlappingSpansGetTracksOfTheirOwn(t *testing.T) {
	var out bytes.Buffer
	if err := WriteTrace(&out, []core.Span{span("queue", "c", 10, 5), span("queue", "a", 0, 10), span("queue", "b", 5, 10)}); err != nil {
		t.Fatal(err)
	}
	var trace struct{ TraceEvents []event }
	if err := json.Unmarshal(out.Bytes(), &trace); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range trace.TraceEvents {
		if e.Phase == "X" {
			got = append(got, fmt.Sprint(e.Name, " at ", e.Start, " on ", e.Thread))
		}
	}
	if want := []string{"a at 0 on 1", "b at 5 on 2", "c at 10 on 1"}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestSlowestAreByTotalTime(t *testing.T) {
	var out bytes.Buffer
	once := span("dispatch", "once", 0, 40)
	once.Provider = "stock"
	err := WriteSlowest(&out, []core.Span{once, span("dispatch", "twice", 0, 25), span("dispatch", "twice", 0, 35), span("copy", "", 0, 99)})
	const want = `Slowest dispatches (2 of 2, which took 100.0 us in all):
  share  total us  count  mean us  max us  device    run by  dispatch
  60.0%      60.0      2     30.0    35.0     cpu  own code  twice
  40.0%      40.0      1     40.0    40.0     cpu     stock  once
`
	if err != nil || out.String() != want {
		t.Errorf("got %v:\n%s", err, &out)
	}
}
