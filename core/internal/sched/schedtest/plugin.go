// Package schedtest has a plugin for tests of the scheduler and of what stands on it. It does only what it is told to.
package schedtest

import (
	"slices"
	"sync"
	"time"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/status"
)

// Job is a submission that the plugin holds.
type Job struct {
	sched.Submission
	// Skipped is set once a submission that it is after has failed.
	Skipped bool

	running, cancelled bool
}

// Plugin is a [sched.Transport] with its queue. It never ends a job by itself, not even a cancelled one.
type Plugin struct {
	Queue *sched.Queue
	// Killed receives the submission that the watchdog blames.
	Killed chan uint64

	// mu guards the fields below.
	mu          sync.Mutex
	jobs        []*Job // Oldest first.
	completions []sched.Completion
	receives    int
}

// New adds a plugin to a domain.
func New(d *sched.Domain, window int, killTimeout time.Duration) *Plugin {
	p := &Plugin{Killed: make(chan uint64, 1)}
	p.Queue = d.NewQueue(transport{p}, window, killTimeout)
	return p
}

// Jobs returns the jobs that have not ended, oldest first.
func (p *Plugin) Jobs() []*Job {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.jobs)
}

// Receives returns how often the scheduler has looked for completions.
func (p *Plugin) Receives() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.receives
}

// Startable returns the jobs that have not started, and that wait for no other.
func (p *Plugin) Startable() []*Job {
	jobs := p.Jobs()
	return slices.DeleteFunc(slices.Clone(jobs), func(job *Job) bool {
		blocks := func(other *Job) bool { return other.ID == job.Behind || slices.Contains(job.After, other.ID) }
		return job.running || slices.ContainsFunc(jobs, blocks)
	})
}

// Start makes a job one that is running.
func (p *Plugin) Start(job *Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	job.running = true
}

// End completes a job, and returns once the scheduler has taken that in.
func (p *Plugin) End(job *Job, err error) {
	p.mu.Lock()
	if job.Skipped || job.cancelled {
		err = status.Aborted
	}
	p.jobs = slices.DeleteFunc(p.jobs, func(other *Job) bool { return other == job })
	for _, other := range p.jobs {
		other.Skipped = other.Skipped || err != nil && slices.Contains(other.After, job.ID)
	}
	p.completions = append(p.completions, sched.Completion{ID: job.ID, Err: err})
	p.mu.Unlock()
	p.Queue.Poll()
}

// Drain ends jobs in order, with success, until there are none.
func (p *Plugin) Drain() {
	for jobs := p.Jobs(); len(jobs) > 0; jobs = p.Jobs() {
		for _, job := range jobs {
			p.End(job, nil)
		}
	}
}

type transport struct{ *Plugin }

func (p transport) Send(s *sched.Submission) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	job := &Job{Submission: *s}
	job.After = slices.Clone(s.After)
	p.jobs = append(p.jobs, job)
	return nil
}

func (p transport) Cancel(id uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, job := range p.jobs {
		job.cancelled = job.cancelled || job.ID == id
	}
}

func (p transport) Receive(into []sched.Completion) []sched.Completion {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.receives++
	into = append(into, p.completions...)
	p.completions = nil
	return into
}

func (p transport) Running(into []uint64) []uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, job := range p.jobs {
		if job.running {
			into = append(into, job.ID)
		}
	}
	return into
}

func (p transport) Kill(id uint64) { p.Killed <- id }

// Broken keeps the queue from watching, since End does all the polling that is needed.
func (transport) Broken() bool { return true }

func (transport) HasNews() bool               { return false }
func (transport) Spin(ready func() bool) bool { return ready() }
func (transport) Yield()                      {}
func (transport) Sleep(time.Duration)         {}
func (transport) Doze(time.Duration)          {}
func (transport) Alert()                      {}
func (transport) Describe(uint64) string      { return "the plugin" }
func (transport) Crowding() float64           { return 1 }
func (transport) Frozen() bool                { return false }
