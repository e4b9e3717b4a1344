package tune

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

func floats(values ...float32) []hostvalue.Value {
	layout := hostvalue.Layout{Type: element.F32, Shape: []int{len(values)}}
	return []hostvalue.Value{{Kind: hostvalue.Tensor, Layout: layout, Data: core.ArrayOf(values).Data}}
}

func trial(name string, takes time.Duration, values ...float32) *Trial {
	call := func(ctx context.Context) error {
		select {
		case <-time.After(takes):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	results := func(ctx context.Context) ([]hostvalue.Value, error) { return floats(values...), call(ctx) }
	return &Trial{Name: name, Call: call, Results: results}
}

// The clock is synctest's, so the times are exact.
func TestTheFastestWithTheSameResultsIsChosen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trials := []*Trial{
			trial("wrong", time.Millisecond, 1, 3),
			{Name: "broken", Err: errors.New("it did not compile")},
			trial("slow", 30*time.Millisecond, 1, 2),
			trial("fast", 10*time.Millisecond, 1.00001, 2),
			trial("hardly faster", 9900*time.Microsecond, 1, 2),
			trial("endless", time.Hour, 1, 2),
		}
		best, err := Choose(t.Context(), trials)
		if err != nil || best.Name != "fast" || best.Time != 10*time.Millisecond {
			t.Errorf("got %+v, %v", best, err)
		}
		for i, want := range map[int]string{0: "other results than hardly faster: output 0 is off by 45%", 5: "more than 2m"} {
			if err := trials[i].Err; err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %s", trials[i].Name, err, want)
			}
		}
		if _, err := Choose(t.Context(), trials[1:2]); err == nil {
			t.Error("a trial that did not compile was chosen")
		}
	})
}

func TestDifference(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for _, test := range []struct {
		want, got []hostvalue.Value
		same      bool
	}{
		{floats(nan, inf, 1), floats(nan, inf, 1.00001), true},
		{floats(0, 0), floats(0, float32(math.Copysign(0, -1))), true},
		{floats(1, 1), floats(1, nan), false},
		{floats(inf), floats(-inf), false},
		{floats(0), floats(1e-9), false},
		{floats(1), floats(1, 1), false},
		{floats(1), nil, false},
	} {
		if text := difference(test.want, test.got); (text == "") != test.same {
			t.Errorf("%v and %v: got %q", test.want, test.got, text)
		}
	}
}
