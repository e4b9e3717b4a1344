package memory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/sched/schedtest"
	"github.com/ireerun/ireerun/internal/status"
)

// node is one call of the model: work that reads the outputs of earlier nodes, and fills its own with its number.
// The reference is its own fields, which say what happened to it and not what the scheduler thinks.
type node struct {
	uses
	number  byte
	parents []*node
	gate    sched.Points
	done    sched.Points
	cancel  context.CancelFunc
	device  *testDevice
	// output is owned by the model until dropped.
	output  []byte
	block   *Block
	dropped bool

	succeeded bool
	// faults are what was done to the node itself. Any of them, or of its ancestors', may be its error.
	faults []error
}

// model drives the scheduler and a heap at random, as callers and two plugins would.
type model struct {
	*testing.T
	seed    uint64
	random  *rand.Rand
	devices []*testDevice
	nodes   []*node
	gates   []sched.Points
	running map[*schedtest.Job]*testDevice
	// recycled counts the blocks that were given memory which earlier work still had.
	recycled int
}

func TestModelOfSchedulerAndMemory(t *testing.T) {
	recycled := 0
	for seed := range uint64(400) {
		scheduler, budget := sched.New(), NewBudget(64*mib)
		m := &model{T: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), running: map[*schedtest.Job]*testDevice{}}
		m.devices = []*testDevice{newDevice(t, scheduler, budget, nil), newDevice(t, scheduler, budget, nil)}
		for range 150 {
			m.act()
		}
		m.finish()
		if budget.inUse() != 0 || budget.held.Load() != 0 {
			m.failf("%d bytes are left in use, and %d held", budget.inUse(), budget.held.Load())
		}
		recycled += m.recycled
	}
	if recycled < 400 {
		t.Errorf("only %d blocks were reused in stream order", recycled)
	}
}

func (m *model) failf(format string, args ...any) {
	m.Helper()
	m.Fatalf("seed %d: %s", m.seed, fmt.Sprintf(format, args...))
}

func pick[T any](m *model, items []T) T { return items[m.random.IntN(len(items))] }

// recent favours the latest nodes, which makes long chains with forks and joins.
func (m *model) recent() *node { return pick(m, m.nodes[max(len(m.nodes)-4, 0):]) }

func (m *model) act() {
	switch roll := m.random.IntN(200); {
	case roll < 60 || len(m.nodes) == 0:
		m.addNode()
	case roll < 120:
		m.drop(m.recent())
	case roll < 155:
		m.startJob(pick(m, m.devices))
	case roll < 190:
		m.endJob(m.random.IntN(30) == 0)
	case roll < 197:
		m.openGate()
	case roll < 199:
		m.cancel(pick(m, m.nodes))
	default:
		m.kill(pick(m, m.devices))
	}
}

func (m *model) addNode() {
	n := &node{number: byte(len(m.nodes) + 1), device: m.devices[min(m.random.IntN(8), 1)]}
	var wait sched.Points
	for range min(m.random.IntN(4), len(m.nodes)) {
		parent := m.recent()
		n.parents = append(n.parents, parent)
		wait = wait.Join(parent.done)
	}
	if m.random.IntN(10) == 0 {
		n.gate = n.device.gate()
		m.gates = append(m.gates, n.gate)
		wait = wait.Join(n.gate)
	}
	r := m.devices[0].allocateAfter(wait, int64(200+150*m.random.IntN(4)))
	n.block = r.Block
	n.output = r.Host()
	if n.block.Recycled() {
		m.recycled++
	}
	n.uses = uses{n.block}
	for _, parent := range n.parents {
		if !parent.dropped {
			n.uses = append(n.uses, parent.block)
		}
	}
	work := &nodeWork{n.uses, n, slices.DeleteFunc(slices.Clone(n.parents), func(p *node) bool { return p.dropped })}
	ctx, cancel := context.WithCancel(m.Context())
	n.cancel = cancel
	n.done = n.device.start(ctx, wait, work)
	m.nodes = append(m.nodes, n)
}

// nodeWork is a node as its plugin sees it.
type nodeWork struct {
	uses
	node   *node
	inputs []*node
}

func (n *node) intact() bool { return bytes.Count(n.output, []byte{n.number}) == len(n.output) }

func (m *model) checkInputs(w *nodeWork) {
	for _, input := range w.inputs {
		if !input.intact() {
			m.failf("node %d finds the output of node %d overwritten", w.node.number, input.number)
		}
	}
}

func (m *model) drop(n *node) {
	if n.dropped {
		return
	}
	if n.succeeded && !n.intact() {
		m.failf("the output of node %d was overwritten while it had an owner", n.number)
	}
	n.dropped = true
	n.block.Release()
}

// startJob runs even a cancelled job, since a cancel word can always come too late.
func (m *model) startJob(d *testDevice) bool {
	jobs := d.plugin.Startable()
	if len(jobs) == 0 {
		return false
	}
	job := pick(m, jobs)
	if job.Skipped {
		d.plugin.End(job, nil)
		return true
	}
	w := job.Work.(*nodeWork)
	opened, _ := w.node.gate.Query()
	if !opened || slices.ContainsFunc(w.node.parents, func(parent *node) bool { return !parent.succeeded }) {
		m.failf("node %d runs before what it waits for has succeeded", w.node.number)
	}
	m.checkInputs(w)
	copy(w.node.output, bytes.Repeat([]byte{w.node.number}, len(w.node.output)))
	d.plugin.Start(job)
	m.running[job] = d
	return true
}

func (m *model) endJob(fails bool) bool {
	var jobs []*schedtest.Job
	for _, d := range m.devices {
		jobs = append(jobs, slices.DeleteFunc(d.plugin.Jobs(), func(job *schedtest.Job) bool { return m.running[job] == nil })...)
	}
	if len(jobs) == 0 {
		return false
	}
	job := pick(m, jobs)
	w := job.Work.(*nodeWork)
	m.checkInputs(w)
	if !w.node.intact() {
		m.failf("the output of node %d was overwritten while it ran", w.node.number)
	}
	var err error
	if fails {
		err = errors.New("the kernel failed")
		w.node.faults = append(w.node.faults, err)
	}
	w.node.succeeded = len(w.node.faults) == 0
	m.running[job].plugin.End(job, err)
	return true
}

func (m *model) openGate() {
	if len(m.gates) > 0 {
		_ = pick(m, m.gates).Signal() // It may be open already.
	}
}

func (n *node) settled() bool {
	reached, err := n.done.Query()
	return reached || err != nil
}

func (m *model) cancel(n *node) {
	if !n.settled() {
		n.faults = append(n.faults, status.Cancelled)
		n.cancel()
		await(m.T, "the cancelled call fails", n.settled)
	}
}

// kill ends a plugin and starts another. The memory stays, as that of a device does when it only lends it.
func (m *model) kill(d *testDevice) {
	cause := errors.New("the plugin died")
	for _, n := range m.nodes {
		if n.device == d && !n.settled() {
			n.faults = append(n.faults, cause)
		}
	}
	d.plugin.Queue.Fail(func(*sched.Call) error { return cause })
	d.plugin = schedtest.New(d.domain, 1024, time.Hour)
}

// finish lets everything end, and compares each fence with the reference.
func (m *model) finish() {
	for _, gate := range m.gates {
		_ = gate.Signal() // It may be open already.
	}
	for busy := true; busy; {
		busy = m.startJob(m.devices[0]) || m.startJob(m.devices[1]) || m.endJob(false)
	}
	causes := map[*node][]error{}
	for _, n := range m.nodes {
		causes[n] = slices.Clone(n.faults)
		for _, parent := range n.parents {
			for _, cause := range causes[parent] {
				if !slices.Contains(causes[n], cause) {
					causes[n] = append(causes[n], cause)
				}
			}
		}
		reached, err := n.done.Query()
		explained := slices.ContainsFunc(causes[n], func(cause error) bool { return errors.Is(err, cause) })
		if reached != n.succeeded || reached != (len(causes[n]) == 0) || !reached && !explained {
			m.failf("node %d ended with %v, %v; the reference has %v", n.number, reached, err, causes[n])
		}
		m.drop(n)
		n.cancel()
	}
	m.devices[0].pool.Trim()
}
