package model

import (
	"fmt"
	"testing"
	"time"
)

var ordinary, standIn = &instance{}, &instance{isSpare: true}

func TestClientsGetEqualTimeNotEqualTurns(t *testing.T) {
	var q queue
	costs := map[string]time.Duration{"crasher": 100 * time.Millisecond, "good": time.Millisecond}
	names, used := map[*job]string{}, map[string]time.Duration{}
	submit := func(name string) {
		j := &job{}
		names[j] = name
		q.push(name, j)
	}
	for range 10 {
		submit("crasher")
	}
	submit("good")
	submit("good")
	for range 2000 {
		j := q.pop(ordinary.mayRun)
		name := names[j]
		q.charge(j.client, costs[name])
		used[name] += costs[name]
		submit(name)
	}
	if (used["crasher"] - used["good"]).Abs() > 2*costs["crasher"] {
		t.Errorf("the time was shared as %v", used)
	}
}

func TestAFloodMakesRoomForOthers(t *testing.T) {
	var q queue
	flood := []*job{{}, {}, {}}
	for _, j := range flood {
		q.push("flood", j)
	}
	if q.evictFor("flood") != nil || q.evictFor("other") != flood[2] || q.length != 2 {
		t.Fatal("only another client should displace the flood's newest job")
	}
	q.push("other", &job{})
	if q.evictFor("other") != nil {
		t.Error("a client got more than an equal part of the queue")
	}
}

func TestTheSpareSkipsSlowJobs(t *testing.T) {
	var q queue
	slow, quick := &job{slow: true}, &job{}
	q.push("a", slow)
	q.push("a", quick)
	if q.pop(standIn.mayRun) != quick || q.pop(standIn.mayRun) != nil || q.pop(ordinary.mayRun) != slow {
		t.Error("the jobs came in the wrong order")
	}
}

func TestPassingClientsAreForgotten(t *testing.T) {
	var q queue
	q.push("regular", &job{slow: true})
	for i := range 1000 {
		q.push(fmt.Sprint(i), &job{})
		q.charge(q.pop(standIn.mayRun).client, time.Hour>>min(i, 30))
	}
	if len(q.clients) > maxIdleClients+2 {
		t.Errorf("%d clients are remembered", len(q.clients))
	}
}
