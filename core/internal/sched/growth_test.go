package sched_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/status"
)

var errBroken = errors.New("broken")

// orders yield the numbers below n.
var orders = map[string]func(n int) []int{
	"first to last": rising,
	"last to first": func(n int) []int {
		order := rising(n)
		slices.Reverse(order)
		return order
	},
	"shuffled": func(n int) []int { return rand.New(rand.NewPCG(1, 2)).Perm(n) },
}

func rising(n int) []int {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	return order
}

// layouts make the n+1 fences between the calls of a chain.
var layouts = map[string]func(w *world, n int) []sched.Points{
	"a timeline each": func(w *world, n int) []sched.Points { return w.gates(n + 1) },
	"one timeline": func(w *world, n int) []sched.Points {
		timeline := w.scheduler.NewSemaphore("chain")
		var fences []sched.Points
		for i := range n + 1 {
			fences = append(fences, at(timeline, i+1))
		}
		return fences
	},
}

// chain is calls that each wait for the one before, and the first for the application.
type chain struct {
	*world
	order  []int
	fences []sched.Points
	calls  []*sched.Call
}

// endings each end every call of a chain.
var endings = map[string]func(c chain){
	"running": func(c chain) {
		c.check(c.fences[0].Signal())
		c.plugin.Drain()
	},
	"failing the first": func(c chain) { c.fences[0].Fail(errBroken) },
	"failing each": func(c chain) {
		for _, i := range c.order {
			c.fences[i].Fail(errBroken)
		}
	},
	"cancelling each": func(c chain) {
		for _, i := range c.order {
			c.calls[i].Abandon()
		}
	},
	"closing each timeline": func(c chain) {
		for _, i := range c.order {
			c.fences[i][0].Semaphore.Abandon()
		}
	},
	"closing the circle": func(c chain) { c.start(context.Background(), c.fences[len(c.calls)], c.fences[0]) },
	"losing the plugin":  func(c chain) { c.plugin.Queue.Fail(func(*sched.Call) error { return errBroken }) },
	"closing":            func(c chain) { c.scheduler.Close() },
}

// wantLinear runs a job at two sizes. Its steps may grow by a logarithm more than the size, but not by a power.
func wantLinear(t *testing.T, job func(w *world, n int)) {
	t.Helper()
	const n, most = 300, 15
	var steps []int
	for _, size := range []int{n, 10 * n} {
		w := newWorld(t)
		job(w, size)
		counts := w.domain.Counts()
		if counts.Unfinished != 0 || counts.Steps < size {
			t.Fatalf("a job of %d ended with %+v", size, counts)
		}
		steps = append(steps, counts.Steps)
	}
	if steps[1] > most*steps[0] {
		t.Errorf("ten times the job took %d steps, against %d", steps[1], steps[0])
	}
}

func TestChainsCostLinearSteps(t *testing.T) {
	for orderName, order := range orders {
		for layoutName, layout := range layouts {
			for endingName, ending := range endings {
				t.Run(orderName+", "+layoutName+", "+endingName, func(t *testing.T) {
					wantLinear(t, func(w *world, n int) {
						c := chain{world: w, order: order(n), fences: layout(w, n), calls: make([]*sched.Call, n)}
						for _, i := range c.order {
							c.calls[i] = w.start(context.Background(), c.fences[i], c.fences[i+1])
						}
						ending(c)
					})
				})
			}
		}
	}
}

func TestWideGraphsCostLinearSteps(t *testing.T) {
	ctx := context.Background()
	for name, job := range map[string]func(w *world, n int){
		"calls behind one gate": func(w *world, n int) {
			gate := w.gate()
			for range n {
				w.start(ctx, gate, nil)
			}
			w.check(gate.Signal())
			w.plugin.Drain()
		},
		"one call behind many that come later": func(w *world, n int) {
			gate, inputs := w.gate(), w.gates(n)
			w.start(ctx, slices.Concat(inputs...), nil)
			for _, input := range inputs {
				w.start(ctx, gate, input)
			}
			w.check(gate.Signal())
			w.plugin.Drain()
		},
		"many calls between two long chains": func(w *world, n int) {
			first, middle, last := w.gates(n+1), w.gates(n), w.gates(n+1)
			w.start(ctx, slices.Concat(middle...), last[0])
			for i := range n {
				w.start(ctx, last[i], last[i+1])
			}
			for i := range n {
				w.start(ctx, first[i], first[i+1])
			}
			for i := range n {
				w.start(ctx, first[n], middle[i])
			}
			first[0].Fail(errBroken)
		},
		"small deadlocks behind a long chain": func(w *world, n int) {
			fences := w.gates(n + 1)
			for i := range n {
				w.start(ctx, fences[i], fences[i+1])
			}
			for range n {
				own := w.gate()
				w.start(ctx, fences[n].Join(own), own)
				if _, err := own.Query(); status.Of(err) != status.Deadlock {
					w.Fatalf("a call that waits for itself gave %v", err)
				}
			}
			fences[0].Fail(errBroken)
		},
		"closing timelines that many calls wait for, before a long chain": func(w *world, n int) {
			gate, fences := w.gate(), w.gates(n+1)
			var timelines []*sched.Semaphore
			var middle sched.Points
			for range n {
				timeline := w.scheduler.NewSemaphore("owed later")
				timelines = append(timelines, timeline)
				w.start(ctx, gate, at(timeline, 2))
				for _, done := range w.gates(10) {
					w.start(ctx, at(timeline, 1), done)
					middle = append(middle, done...)
				}
			}
			w.start(ctx, middle, fences[0])
			for i := range n {
				w.start(ctx, fences[i], fences[i+1])
			}
			for _, timeline := range timelines {
				timeline.Abandon()
			}
			gate.Fail(errBroken)
		},
		"waiters at the end of a long chain": func(w *world, n int) {
			fences := w.gates(n + 1)
			for i := range n {
				w.start(ctx, fences[i], fences[i+1])
			}
			waiting, giveUp := context.WithCancel(ctx)
			var group sync.WaitGroup
			for range n {
				group.Go(func() { _ = w.scheduler.Wait(waiting, fences[n]) })
			}
			w.awaitSleepers(n)
			giveUp()
			group.Wait()
			fences[0].Fail(errBroken)
		},
		"callers that wait for room": func(w *world, n int) {
			var group sync.WaitGroup
			var last []*sched.Call
			for range n {
				call := w.begin(ctx, nil)
				last = append(last, call)
				group.Go(func() { _ = call.End(sched.Step{Call: call, Signal: call.Done()}.Submit(w.plugin.Queue, new(work))) })
			}
			w.await("all work is done", func() bool {
				w.plugin.Drain()
				last = slices.DeleteFunc(last, func(call *sched.Call) bool {
					reached, _ := call.Done().Query()
					return reached
				})
				return len(last) == 0
			})
			group.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) { wantLinear(t, job) })
	}
}
