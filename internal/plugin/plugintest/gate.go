package plugintest

import (
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/hal"
)

// patience turns a hang into a failure. No test that passes comes near it.
const patience = 20 * time.Second

// Gate holds each submission inside Execute until the test finishes it, or ends.
type Gate struct {
	t        testing.TB
	over     <-chan struct{}
	arrivals chan Held
}

// Held is a submission that is inside Execute.
type Held struct {
	*hal.Submission
	result chan error
}

// NewGate returns a gate that opens before the test's cleanups run.
func NewGate(t testing.TB) *Gate {
	return &Gate{t: t, over: t.Context().Done(), arrivals: make(chan Held)}
}

// Execute is for [Driver.OnExecute].
func (g *Gate) Execute(work *hal.Submission) error {
	held := Held{work, make(chan error, 1)}
	select {
	case g.arrivals <- held:
	case <-g.over:
	}
	select {
	case err := <-held.result:
		return err
	case <-g.over:
		return hal.Cancelled
	}
}

// Next waits for a submission to enter Execute.
func (g *Gate) Next() Held {
	g.t.Helper()
	select {
	case held := <-g.arrivals:
		return held
	case <-time.After(patience):
		g.t.Fatal("no submission reached the device")
		return Held{}
	}
}

// Finish makes Execute return err.
func (h Held) Finish(err error) { h.result <- err }

// Await polls until something has happened.
func Await(t testing.TB, what string, happened func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for !happened() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(100 * time.Microsecond)
	}
}

// Check ends the test if a step that it depends on has failed.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
