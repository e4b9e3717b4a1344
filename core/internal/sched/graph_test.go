package sched

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ireerun/ireerun/internal/status"
)

// fakePlugin runs what it is sent only when told to, and skips as a real one does.
type fakePlugin struct {
	Transport
	queue *Queue
	after map[uint64][]uint64
	bad   map[uint64]bool
}

func (p *fakePlugin) Send(op *Op, after []uint64) error {
	p.after[op.ID] = slices.Clone(after)
	return nil
}
func (p *fakePlugin) Cancel(*Op) {} // A cancel word can always come too late.
func (p *fakePlugin) Poll()      {}
func (p *fakePlugin) Watch()     {}

func (p *fakePlugin) step(t *testing.T) bool {
	p.queue.scheduler.Lock()
	defer p.queue.scheduler.Unlock()
	op := p.queue.Head()
	if op == nil {
		return false
	}
	var err error
	if n := op.Work.(*node); slices.ContainsFunc(p.after[op.ID], func(id uint64) bool { return p.bad[id] }) {
		err = status.Aborted
	} else if n.ran, err = true, n.failure; !n.inputsGood(map[*node]bool{}) {
		t.Fatal("work ran before what it waits for had succeeded")
	}
	p.bad[op.ID] = err != nil
	p.queue.Complete(err)
	return true
}

type node struct {
	waits         []*node
	done          Points
	plugin        *fakePlugin // Nil for a barrier.
	failure       error
	ran, released bool
}

func (n *node) Release() { n.released = true }

func (n *node) inputsGood(seen map[*node]bool) bool {
	return !slices.ContainsFunc(n.waits, func(w *node) bool {
		if seen[w] {
			return false
		}
		seen[w] = true
		return w.plugin != nil && (!w.ran || w.failure != nil) || !w.inputsGood(seen)
	})
}

func (n *node) ancestors(into map[*node]bool) map[*node]bool {
	for _, w := range n.waits {
		if !into[w] {
			into[w] = true
			w.ancestors(into)
		}
	}
	return into
}

// TestRandomGraphs queues graphs with failures and cycles in any order, on two queues that progress at random.
// Everything must end, and each fence must report exactly what its own ancestors can account for.
func TestRandomGraphs(t *testing.T) {
	for seed := range uint64(2000) {
		random, s := rand.New(rand.NewPCG(seed, 0)), NewScheduler()
		plugins := []*fakePlugin{nil, {}, {}}
		for _, p := range plugins[1:] {
			p.queue, p.after, p.bad = s.NewQueue(p, time.Hour), map[uint64][]uint64{}, map[uint64]bool{}
		}
		nodes := randomGraph(random, s, plugins)
		order := slices.Clone(nodes)
		if seed%2 == 0 {
			random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		}
		for _, n := range order {
			submit(t, s, n)
			for random.IntN(3) == 0 {
				plugins[1+random.IntN(2)].step(t)
			}
		}
		for busy := true; busy; {
			busy = plugins[1].step(t) || plugins[2].step(t)
		}
		for _, n := range nodes {
			if reached, err := s.Query(n.done); !n.released || !n.explains(reached, err) {
				t.Fatalf("seed %d: a fence gave %v, %v; released %v", seed, reached, err, n.released)
			}
		}
		if s.count != 0 {
			t.Fatalf("seed %d: %d operations are left", seed, s.count)
		}
	}
}

func randomGraph(random *rand.Rand, s *Scheduler, plugins []*fakePlugin) []*node {
	nodes := make([]*node, 2+random.IntN(12))
	for i := range nodes {
		nodes[i] = &node{done: Points{{s.NewSemaphore("node"), 1}}, plugin: plugins[random.IntN(3)]}
		if nodes[i].plugin != nil && random.IntN(10) == 0 {
			nodes[i].failure = errors.New("failed")
		}
	}
	for i, n := range nodes {
		for j, other := range nodes {
			if j < i && random.IntN(4) == 0 || random.IntN(60) == 0 {
				n.waits = append(n.waits, other)
			}
		}
	}
	return nodes
}

func submit(t *testing.T, s *Scheduler, n *node) {
	var wait Points
	for _, w := range n.waits {
		wait = wait.Join(w.done)
	}
	call := &Call{Name: "call", Context: t.Context()}
	done, err := s.Begin(call, n.done, true)
	if err == nil && n.plugin == nil {
		err = call.End(call.Hold(wait, done, n, Origin{}))
	} else if err == nil {
		err = call.End(call.Submit(n.plugin.queue, wait, done, n, Origin{}))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (n *node) explains(reached bool, err error) bool {
	family := n.ancestors(map[*node]bool{})
	family[n] = true
	doomed := false
	for member := range family {
		circular := member.ancestors(map[*node]bool{})[member]
		if member.failure != nil && errors.Is(err, member.failure) || circular && status.Of(err) == status.Deadlock {
			return true
		}
		doomed = doomed || circular || member.failure != nil
	}
	return reached && !doomed && (n.ran || n.plugin == nil)
}
