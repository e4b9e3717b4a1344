package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/rawdevice"
)

// These hold for any device. On a hal.Asynchronous one, they keep several submissions on a stream, and on several streams.
func streamChecks() []check {
	return []check{
		{"stream/chains", "a submission that is started behind another sees all its effects, on each stream", checkChains},
		{"stream/overlap", "a copy is right while kernels run, and with several streams it ends before they do", checkOverlap},
		{"stream/cancel", "every started submission can be finished, also behind one that was cancelled", checkCancelledChain},
	}
}

// checkChains submits steps far faster than they run. Each is slow to write what the next reads first.
func checkChains(s *session) {
	const chains, steps, count = 3, 12, 64
	slot := func(i int) span { return span{slot: i, length: 4 * count} }
	slow := s.slowCommands(1)[0]
	delay := dispatch(churn, slow.grid, slow.constants, slot(2))
	commands := []command{
		copyTo(slot(1), slot(0)), barrier,
		delay, barrier,
		dispatch(reverse, row(count), nil, slot(1), slot(0)),
	}
	recording := s.record(commands...)
	tables := make([][]*buffer, chains)
	for i := range tables {
		for _, name := range []string{"state", "copy", "delay"} {
			tables[i] = append(tables[i], s.buffer(fmt.Sprint(name, " ", i), 4*count))
		}
	}
	last := make([]rawdevice.Work, chains)
	for range steps {
		for i, table := range tables {
			last[i] = s.submit(s.ctx, recording, last[i], table...)
		}
	}
	slow.apply(nil)
	for i, table := range tables {
		s.must("running a chain of submissions", last[i].Wait(s.ctx))
		for _, c := range slices.Repeat(commands, steps) {
			c.apply(table)
		}
	}
	s.compare(fmt.Sprintf("%d chains of %d submissions", chains, steps))
}

// checkOverlap copies while kernels run. With several streams, they run until they are cancelled, or for some seconds.
func checkOverlap(s *session) {
	const size, few = 1 << 20, 20
	transfer := copyTo(s.buffer("target", size).all(), s.buffer("source", size).all())
	var slow []command
	if streams := s.raw.Streams(); streams > 1 {
		slow = s.slowCommands(endless)
		var copying time.Duration
		stopped, took := s.interrupt(slow, func() { copying = s.longestOfSeveral(transfer) })
		// If the copies were quick, kernels that ran to their end say nothing about them.
		if !stopped && copying > took/2 {
			s.failf("the device has %d streams, yet a copy waited for %d dispatches that it does not depend on", streams, endless)
		}
	} else {
		slow = s.slowCommands(few)
		busy := s.submit(s.ctx, s.record(slow...), nil)
		s.must("copying while kernels run", s.run(transfer))
		s.must("running kernels beside a copy", busy.Wait(s.ctx))
	}
	transfer.apply(nil)
	s.verify(slow[0])
}

// longestOfSeveral runs a copy several times, and returns the longest that it took. One is not enough: a plugin that is
// still reading the kernels' submission offers both to the driver at once, and the copy may then win the only queue.
func (s *session) longestOfSeveral(transfer command) time.Duration {
	const copies, pause = 4, 50 * time.Millisecond
	var longest time.Duration
	for i := range copies {
		if i > 0 {
			time.Sleep(pause)
		}
		longest = max(longest, s.time(transfer))
	}
	return longest
}

func checkCancelledChain(s *session) {
	const rounds = 4 // One may be cancelled at a moment when the driver has none of it.
	slow := s.slowCommands(2)
	restarts := s.device.Status().Restarts
	for cancelled := 0; cancelled < rounds; {
		if s.cancelChain(s.record(slow...)) {
			cancelled++
		} else {
			s.slowDown(slow)
		}
		if s.device.Status().Restarts != restarts {
			s.failf("the process was lost while a chain of submissions was cancelled")
		}
	}
	s.verify(slow[0])
}

// cancelChain cancels a chain of submissions after its first, and waits until the device is free or replaced.
// It reports false if the whole chain had run by then.
func (s *session) cancelChain(r recording) (inTime bool) {
	const steps = 200
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	chain := []rawdevice.Work{s.submit(ctx, r, nil)}
	for i := range steps {
		chain = append(chain, s.submit(ctx, r, chain[i]))
	}
	s.must("running the first of a chain", chain[0].Wait(s.ctx))
	cancel()
	for _, step := range chain { // The last may learn of the cancellation before those that the driver has.
		if err := step.Wait(s.ctx); errors.Is(err, core.ErrCancelled) {
			inTime = true
		} else {
			s.must("cancelling a chain of submissions", err)
		}
	}
	s.must("waiting for cancelled work to end", s.device.Start(s.ctx))
	return inTime
}
