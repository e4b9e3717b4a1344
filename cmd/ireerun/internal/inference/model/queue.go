package model

import (
	"context"
	"slices"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
)

// job is a request on its way through a model.
type job struct {
	ctx     context.Context
	args    []any
	wanted  []protocol.Selection
	lease   *budget.Lease
	stateID int64

	client *client
	// slow is set once the job has run too long on the spare.
	slow    bool
	retries int

	// These are set before done is closed. hold is how long the answer is to be held back.
	outputs []protocol.Tensor
	hold    time.Duration
	err     error
	done    chan struct{}
}

func (j *job) finish(err error) {
	j.err = err
	close(j.done)
}

// client has the jobs that came from one address, oldest first.
type client struct {
	waiting []*job
	running int
	// used is the instances' time that the client has had, restarts included, on the queue's clock.
	used time.Duration
}

func (c *client) idle() bool { return len(c.waiting)+c.running == 0 }

// queue gives the next turn to the client that has used the least time. Model.mu guards it.
type queue struct {
	clients map[string]*client
	length  int
	// clock advances by each client's fair share. A newcomer starts from it, so that idleness earns no credit.
	clock time.Duration
}

func (q *queue) push(name string, j *job) {
	c := q.clients[name]
	if c == nil {
		if q.clients == nil {
			q.clients = map[string]*client{}
		}
		c = &client{}
		q.clients[name] = c
	}
	if c.idle() {
		c.used = max(c.used, q.clock)
	}
	j.client = c
	c.waiting = append(c.waiting, j)
	q.length++
}

// pop returns the next job, or nil. Each must be followed by charge.
func (q *queue) pop(quickOnly bool) *job {
	var next *job
	for _, c := range q.clients {
		i := slices.IndexFunc(c.waiting, func(j *job) bool { return !quickOnly || !j.slow })
		if i >= 0 && (next == nil || c.used < next.client.used) {
			next = c.waiting[i]
		}
	}
	if next != nil {
		q.remove(next)
		next.client.running++
	}
	return next
}

// putBack gives a job that was popped the next turn of its client.
func (q *queue) putBack(j *job) {
	j.client.waiting = slices.Insert(j.client.waiting, 0, j)
	q.length++
}

// remove reports false if j is not waiting.
func (q *queue) remove(j *job) bool {
	i := slices.Index(j.client.waiting, j)
	if i >= 0 {
		j.client.waiting = slices.Delete(j.client.waiting, i, i+1)
		q.length--
	}
	return i >= 0
}

// charge charges a client for a job that was popped, and forgets the idle clients that are within their share.
func (q *queue) charge(c *client, took time.Duration) {
	c.used += took
	c.running--
	active := 0
	for _, other := range q.clients {
		if other == c || !other.idle() {
			active++
		}
	}
	q.clock += took / time.Duration(active)
	for name, other := range q.clients {
		withinShare := other.used <= q.clock
		tooMany := len(q.clients) > active+maxIdleClients
		if other.idle() && (withinShare || tooMany) {
			delete(q.clients, name)
		}
	}
}

// maxIdleClients bounds the clients that are remembered only for the time that they have used.
const maxIdleClients = 64

// evictFor makes room for a client by removing the newest job of one that has more waiting. It returns that job, or nil.
func (q *queue) evictFor(name string) *job {
	var longest []*job
	for _, c := range q.clients {
		if len(c.waiting) > len(longest) {
			longest = c.waiting
		}
	}
	own := 0
	if c := q.clients[name]; c != nil {
		own = len(c.waiting)
	}
	if len(longest) <= own+1 {
		return nil
	}
	j := longest[len(longest)-1]
	q.remove(j)
	return j
}

// failAll ends every waiting job.
func (q *queue) failAll(err error) {
	for _, c := range q.clients {
		for _, j := range c.waiting {
			j.finish(err)
		}
		c.waiting = nil
	}
	q.length = 0
}
