package model

import (
	"slices"
	"time"
)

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

// all yields the waiting jobs.
func (q *queue) all(yield func(*job) bool) {
	for _, c := range q.clients {
		for _, j := range c.waiting {
			if !yield(j) {
				return
			}
		}
	}
}

// pop takes the next job that may run, or returns nil.
func (q *queue) pop(mayRun func(*job) bool) *job {
	var next *job
	for _, c := range q.clients {
		i := slices.IndexFunc(c.waiting, mayRun)
		if i >= 0 && (next == nil || c.used < next.client.used) {
			next = c.waiting[i]
		}
	}
	if next != nil {
		q.take(next)
	}
	return next
}

// take removes a waiting job in order to run it. Each must be followed by charge.
func (q *queue) take(j *job) {
	q.remove(j)
	j.client.running++
}

// putBack gives a job that was taken the next turn of its client.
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

// charge charges a client for a job that was taken, and forgets the idle clients that are within their share.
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
