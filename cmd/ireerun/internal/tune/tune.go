// Package tune picks the fastest of several builds of a model, among those that give the same results.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ireerun/ireerun/internal/hostvalue"
)

const (
	// The trials take turns, so that a busy moment of the machine does not decide.
	rounds   = 5
	turnTime = 200 * time.Millisecond
	// firstCallLimit stops a module that never ends.
	firstCallLimit = 2 * time.Minute
	// worthwhile is the share of the time that a later trial must save to be chosen over an earlier one.
	worthwhile = 0.03
)

// Trial is one build of the model.
type Trial struct {
	Name string
	// Call runs it once. Results does so too, and fetches what it returns.
	Call    func(context.Context) error
	Results func(context.Context) ([]hostvalue.Value, error)
	// Err says why it is out of the running. A trial that starts with one is never called.
	Err error
	// Time is that of a call in its best turn.
	Time time.Duration

	values []hostvalue.Value
}

// Choose fills in each trial's Time or Err, and returns the best. Earlier trials win ties.
// The last one that runs is trusted for the right results.
func Choose(ctx context.Context, trials []*Trial) (*Trial, error) {
	for _, t := range running(trials) {
		t.fetch(ctx)
	}
	rejectOddResults(running(trials))
	for range rounds {
		for _, t := range running(trials) {
			t.takeTurn(ctx)
		}
	}
	var best *Trial
	for _, t := range running(trials) {
		if best == nil || float64(t.Time) < float64(best.Time)*(1-worthwhile) {
			best = t
		}
	}
	if best == nil {
		return nil, trials[0].Err
	}
	return best, nil
}

func running(trials []*Trial) []*Trial {
	return slices.DeleteFunc(slices.Clone(trials), func(t *Trial) bool { return t.Err != nil })
}

func limited(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, firstCallLimit, errors.New("a call took more than "+firstCallLimit.String()))
}

func (t *Trial) fetch(ctx context.Context) {
	ctx, cancel := limited(ctx)
	defer cancel()
	t.values, t.Err = t.Results(ctx)
}

func (t *Trial) takeTurn(ctx context.Context) {
	ctx, cancel := limited(ctx)
	defer cancel()
	start := time.Now()
	calls := 0
	for ; t.Err == nil && time.Since(start) < turnTime; calls++ {
		t.Err = t.Call(ctx)
	}
	each := time.Since(start) / time.Duration(max(calls, 1))
	t.Time = min(cmp.Or(t.Time, each), each)
}

func rejectOddResults(trials []*Trial) {
	for _, t := range trials {
		reference := trials[len(trials)-1]
		if text := difference(reference.values, t.values); text != "" {
			t.Err = fmt.Errorf("other results than %s: %s", reference.Name, text)
		}
	}
}
