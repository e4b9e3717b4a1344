package conformance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/clock"
)

// endless is how many slow commands last for some seconds.
const endless = 10000

// slowCommands returns dispatches, with barriers between them, that each take about a millisecond or more.
// On a busy machine they may be far quicker than they were timed.
func (s *session) slowCommands(count int) []command {
	const workgroups = 16
	step := dispatch(churn, row(workgroups), []uint32{1 << 10}, s.buffer("churned", 4*workgroups).all())
	for ; step.constants[0] < 1<<30; step.constants[0] *= 2 {
		if min(s.time(step), s.time(step), s.time(step)) >= time.Millisecond {
			break
		}
	}
	return slices.Repeat([]command{step, barrier}, count)
}

func (s *session) time(c command) time.Duration {
	start := clock.Now()
	s.must("running "+c.String(), s.run(c))
	return clock.Since(start)
}

// slowDown makes slow commands slower, for the recordings that are made from now on.
func (s *session) slowDown(commands []command) {
	const factor, mostRounds = 4, 1 << 31
	rounds := &commands[0].constants[0] // They all share it.
	if *rounds > mostRounds/factor {
		s.failf("the kernel named churn takes no time, however many rounds it is given")
	}
	*rounds *= factor
}

// interrupt starts slow commands, calls meanwhile, and cancels them. While they end too soon to show anything, it
// tries again with slower ones. It reports whether the last try was kept from its end, and how long it took from meanwhile on.
func (s *session) interrupt(commands []command, meanwhile func()) (stopped bool, took time.Duration) {
	const conclusive, longestHeadStart = 5 * time.Second, 7 * time.Second
	headStart := 100 * time.Millisecond
	for headStart < longestHeadStart {
		var start time.Time
		began, ended := s.cancelAfter(commands, func() {
			time.Sleep(headStart)
			start = time.Now()
			meanwhile()
		})
		took = time.Since(start)
		switch {
		case !began: // It never reached the driver.
			headStart *= 4
		case ended && took < conclusive:
			s.slowDown(commands)
		default:
			return !ended, took
		}
	}
	s.failf("a submission had not begun after several seconds")
	return false, 0
}

// cancelAfter starts commands, and cancels them when delay returns. It reports whether the first and the last ran.
func (s *session) cancelAfter(commands []command, delay func()) (began, ended bool) {
	first := s.buffer("first", 1)
	last := s.buffer("last", 1)
	restarts := s.device.Status().Restarts
	firstBefore := first.model[0]
	lastBefore := last.model[0]
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	marked := slices.Concat([]command{fill(first.all(), ^firstBefore), barrier}, commands, []command{fill(last.all(), ^lastBefore)})
	busy := s.submit(ctx, s.record(marked...), nil)
	delay()
	cancel()
	if err := busy.Wait(s.ctx); !errors.Is(err, core.ErrCancelled) {
		s.must("cancelling a long submission", err)
	}
	// This waits for the cancelled work, until that returns or core gives up and ends the process.
	s.must("waiting for cancelled work to end", s.device.Start(s.ctx))
	err := s.run(commands[0])
	if errors.Is(err, core.ErrDeviceLost) || s.device.Status().Restarts != restarts {
		s.failf("cancelled work went on until the process was lost: %v", err)
	}
	s.must("running work after a cancellation", err)
	s.must("copying a byte to the host", errors.Join(first.memory.Read(s.ctx, first.model), last.memory.Read(s.ctx, last.model)))
	return first.model[0] != firstBefore, last.model[0] != lastBefore
}
