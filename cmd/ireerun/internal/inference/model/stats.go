package model

import (
	"maps"
	"time"

	"github.com/ireerun/ireerun/internal/clock"
)

// Total adds up the times of some events.
type Total struct {
	Count uint64
	Time  time.Duration
}

func (t *Total) add(took time.Duration) {
	t.Count++
	t.Time += took
}

// timing is where the time of one call went: into joining its inputs, running it, and fetching its outputs.
type timing struct{ input, run, output time.Duration }

// Phases adds up timings.
type Phases struct{ Input, Run, Output Total }

func (p *Phases) add(t timing) {
	p.Input.add(t.input)
	p.Run.add(t.run)
	p.Output.add(t.output)
}

// Stats is a snapshot of a version.
type Stats struct {
	Queued, Instances, Sequences int

	LastRequest time.Time
	// Succeeded and Failed have whole requests. Queue and Phases have the parts of those that succeeded.
	Succeeded, Failed, Queue Total
	Phases                   Phases
	// Rows adds up those of the calls that succeeded.
	Rows uint64
	// Calls has the calls that succeeded, by their rows. Without batching, each counts as one row.
	Calls map[int]Phases
}

// Stats returns a snapshot.
func (m *Model) Stats() Stats {
	instances := len(m.running())
	m.mu.Lock()
	defer m.mu.Unlock()
	stats := m.stats
	stats.Calls = maps.Clone(stats.Calls)
	stats.Queued = m.queue.length
	stats.Instances = instances
	stats.Sequences = len(m.sequences)
	return stats
}

// Queued returns the number of requests that wait.
func (m *Model) Queued() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.queue.length
}

// countCall adds a call that has succeeded, before any of its jobs is answered.
func (m *Model) countCall(t turn, took timing) {
	rows := 1
	if m.layout != nil {
		rows = max(t.extent.Rows, 1)
		m.family.BatchRows.Observe(float64(rows))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if t.extent.Rows > 0 {
		m.cost.Observe(t.extent.Bytes, took.input+took.run+took.output)
	}
	m.slowest = max(took.input+took.run+took.output, m.slowest-m.slowest/16)
	m.stats.Rows += uint64(rows)
	if m.layout != nil {
		rows = min(rows, m.config.MaxBatchSize) // Clients choose the rows of a request that runs alone.
	}
	calls := m.stats.Calls[rows]
	calls.add(took)
	m.stats.Calls[rows] = calls
}

// countRequestLocked adds a request that has ended. Only for one that succeeded is its job's timing final.
func (m *Model) countRequestLocked(j *job, err error) {
	now := clock.Now()
	m.stats.LastRequest = time.Now()
	if err != nil {
		m.stats.Failed.add(now.Sub(j.arrived))
		return
	}
	m.stats.Succeeded.add(now.Sub(j.arrived))
	m.stats.Queue.add(j.waited)
	m.stats.Phases.add(j.took)
	m.family.QueueTime.Observe(j.waited.Seconds())
}
