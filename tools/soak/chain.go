package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
	"github.com/ireerun/ireerun/tools/internal/sample"
)

// runCallers runs a chain on every caller until done, and starts a new timeline after each crash if those are expected.
func (s *soak) runCallers(ctx context.Context, crashes bool, done func() bool) error {
	failures := make([]error, s.callers)
	var group sync.WaitGroup
	for i := range failures {
		group.Go(func() {
			for {
				err := s.chain(ctx, done)
				crash, ok := errors.AsType[*core.CrashError](err)
				wasKilled := ok && strings.Contains(err.Error(), systemtest.Killed) && !crash.Culprit
				if !crashes || !wasKilled {
					failures[i] = err
					return
				}
				s.crashed.Add(1)
				s.note(&s.undetected, &s.detect, time.Now())
			}
		})
	}
	group.Wait()
	return errors.Join(failures...)
}

// note records the time since a kill, once, for what began after it.
func (s *soak) note(killed *atomic.Pointer[time.Time], into *sample.Durations, began time.Time) {
	if at := killed.Load(); at != nil && began.After(*at) && killed.CompareAndSwap(at, nil) {
		s.mu.Lock()
		defer s.mu.Unlock()
		*into = append(*into, time.Since(*at))
	}
}

type pending struct {
	results core.Results
	want    float32
}

// chain queues an allocation, a copy and a call, over and over, on one timeline.
func (s *soak) chain(ctx context.Context, done func() bool) error {
	began := time.Now()
	device := s.runtime.Devices()[0]
	timeline := s.runtime.NewSemaphore("soak")
	defer timeline.Close()
	var step uint64
	next := func() (wait, signal *core.Fence) {
		step++
		return timeline.At(step - 1), timeline.At(step)
	}
	queue := func(image image) (core.Results, error) {
		source, err := device.Upload(ctx, image.pixels)
		if err != nil {
			return nil, err
		}
		defer source.Close()
		wait, signal := next()
		input, err := device.QueueAlloc(ctx, wait, signal, core.F32, 8, 8)
		if err != nil {
			return nil, err
		}
		defer input.Close()
		wait, signal = next()
		if err := device.QueueCopy(ctx, wait, signal, input, source); err != nil {
			return nil, err
		}
		wait, signal = next()
		return s.classify.Start(ctx, wait, signal, input)
	}
	for size := 1; !done(); size = batch {
		var calls []pending
		var err error
		for len(calls) < size && err == nil {
			image := s.images[rand.N(len(s.images))]
			call := pending{want: image.confidence}
			call.results, err = queue(image)
			if err == nil {
				calls = append(calls, call)
			}
		}
		if err := s.verify(ctx, calls, err); err != nil {
			return err
		}
		s.note(&s.killed, &s.recover, began)
	}
	return nil
}

// verify returns a wrong result before any other error.
func (s *soak) verify(ctx context.Context, calls []pending, failure error) error {
	for _, call := range calls {
		got, err := core.Read[float32](ctx, call.results.Tensor(1))
		call.results.Close()
		switch {
		case err == nil && got[0] != call.want:
			return fmt.Errorf("a wrong result: %v, not %v", got[0], call.want)
		case err == nil:
			s.right.Add(1)
		case failure == nil || !errors.Is(err, core.ErrDeviceLost):
			failure = err
		}
	}
	return failure
}
