//go:build linux || windows

package executor_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// streamHost has an asynchronous device, whose Finish and Execute both wait at the gate.
type streamHost struct {
	*host
	mu      sync.Mutex
	offered []uint64
}

// openStreams opens a device whose Start declines the submissions that have a nil refusal, and fails with any other.
func openStreams(t *testing.T, streams int, refusals map[uint64]error) *streamHost {
	t.Helper()
	h := &streamHost{}
	start := func(work *hal.Submission) (bool, error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.offered = append(h.offered, idOf(work))
		err, refused := refusals[idOf(work)]
		return !refused, err
	}
	gate := plugintest.NewGate(t)
	h.host = open(t, plugintest.Driver{Slots: streams, OnStart: start, OnExecute: gate.Execute}, wire.FeatureConcurrent)
	h.gate = gate
	return h
}

// submitTogether lets the plugin see the submissions at the same time.
func (h *streamHost) submitTogether(submissions ...wire.Submit) {
	h.t.Helper()
	last := len(submissions) - 1
	for _, s := range submissions[:last] {
		h.add(s)
	}
	h.submit(submissions[last])
}

func chain(length uint64) []wire.Submit {
	submissions := []wire.Submit{{ID: 1}}
	for id := uint64(2); id <= length; id++ {
		submissions = append(submissions, wire.Submit{ID: id, After: []uint64{id - 1}})
	}
	return submissions
}

// expectWait waits for the device to be asked for a submission's end, by when it must have been offered those named.
func (h *streamHost) expectWait(id uint64, stream int, offered ...uint64) plugintest.Held {
	h.t.Helper()
	held := h.expectStart(id, stream)
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Equal(h.offered, offered) {
		h.t.Fatalf("at the wait for %d, the device has been offered %v, want %v", id, h.offered, offered)
	}
	return held
}

func TestAChainIsStartedAheadUpToTheDepth(t *testing.T) {
	for _, streams := range []int{1, 3} {
		h := openStreams(t, streams, nil)
		h.submitTogether(chain(6)...)
		h.succeed(h.expectWait(1, 0, 1, 2, 3, 4))
		h.succeed(h.expectWait(2, 0, 1, 2, 3, 4, 5))
		for id := uint64(3); id <= 6; id++ {
			h.succeed(h.expectWait(id, 0, 1, 2, 3, 4, 5, 6))
		}
	}
}

func TestWorkOfAnotherCallerIsNotStartedAhead(t *testing.T) {
	h := openStreams(t, 2, nil)
	h.submitTogether(wire.Submit{ID: 1}, wire.Submit{ID: 2, Behind: []uint64{1}})
	h.succeed(h.expectWait(1, 0, 1))
	h.succeed(h.expectWait(2, 0, 1, 2))
}

func TestWorkThatWaitsForTwoStreamsIsNotStartedAhead(t *testing.T) {
	h := openStreams(t, 2, nil)
	first := h.start(1, 0)
	h.submitTogether(wire.Submit{ID: 2}, wire.Submit{ID: 3, After: []uint64{1, 2}})
	h.succeed(h.expectWait(2, 1, 1, 2))
	h.succeed(first)
	h.succeed(h.expectWait(3, 0, 1, 2, 3))
}

func TestDeclinedWorkIsExecutedOnAnEmptyStream(t *testing.T) {
	h := openStreams(t, 1, map[uint64]error{2: nil})
	h.submitTogether(chain(3)...)
	h.succeed(h.expectWait(1, 0, 1, 2))
	h.succeed(h.expectWait(2, 0, 1, 2))
	h.succeed(h.expectWait(3, 0, 1, 2, 3))
}

func TestAFailedStartWaitsItsTurnAndFailsWhatFollows(t *testing.T) {
	h := openStreams(t, 1, map[uint64]error{2: hal.ResourceExhausted})
	h.submitTogether(chain(3)...)
	h.succeed(h.expectWait(1, 0, 1, 2))
	h.expectCompletion(2, status.ResourceExhausted)
	h.expectCompletion(3, status.Aborted)
}

func TestWorkBehindAFailureIsFinishedAndDiscarded(t *testing.T) {
	h := openStreams(t, 1, nil)
	h.submitTogether(chain(5)...)
	h.expectWait(1, 0, 1, 2, 3, 4).Finish(hal.Internal)
	h.expectCompletion(1, status.Internal)
	for id := uint64(2); id <= 4; id++ {
		h.expectWait(id, 0, 1, 2, 3, 4).Finish(nil)
		h.expectCompletion(id, status.Aborted)
	}
	h.expectCompletion(5, status.Aborted)
}

func TestThePageSaysWhatTheDeviceHadWhenItWasLost(t *testing.T) {
	h := openStreams(t, 1, map[uint64]error{4: nil})
	h.submitTogether(chain(4)...)
	h.succeed(h.expectWait(1, 0, 1, 2, 3, 4))
	for id := uint64(2); id <= 3; id++ {
		h.expectStart(id, 0).Finish(hal.DeviceLost)
		h.expectCompletion(id, status.DeviceLost)
	}
	for id, want := range map[uint64]bool{1: false, 2: true, 3: true, 4: false} {
		if h.page.OnDevice.Has(id) != want {
			t.Errorf("submission %d is said to have been on the device: %t", id, !want)
		}
	}
}

func TestALossAtAStartIsReportedAlthoughTheWorkBeforeItFails(t *testing.T) {
	h := openStreams(t, 1, map[uint64]error{2: hal.DeviceLost})
	h.submitTogether(chain(2)...)
	h.expectWait(1, 0, 1, 2).Finish(hal.Cancelled)
	h.expectCompletion(1, status.Cancelled)
	h.expectCompletion(2, status.DeviceLost)
}

func TestALossAtAStartIsReportedAlthoughItsWorkIsCancelled(t *testing.T) {
	h := openStreams(t, 2, map[uint64]error{3: hal.Errorf(hal.DeviceLost, "the chip fell off")})
	h.start(1, 0)
	h.submitTogether(wire.Submit{ID: 2}, wire.Submit{ID: 3, After: []uint64{2}})
	second := h.expectWait(2, 1, 1, 2, 3)
	h.submitTogether(wire.Submit{ID: 4}, wire.Submit{ID: 5})
	h.page.Cancel[5].Store(1)
	h.expectCompletion(5, status.Cancelled) // So 4 is in line for the next slot, ahead of 3.
	h.succeed(second)
	h.expectStart(4, 1)
	h.page.Cancel[3].Store(1)
	if got := h.expectCompletion(3, status.DeviceLost); got.Message != "the chip fell off" {
		t.Errorf("the completion is %+v", got)
	}
}

type closeCounter struct{ closed atomic.Int32 }

func (c *closeCounter) Close() error {
	c.closed.Add(1)
	return nil
}

func TestWhatADeviceKeepsComesBackUntilTheRecordingIsReleased(t *testing.T) {
	h := openConcurrent(t, 2)
	kept := new(closeCounter)
	first := h.start(1, 0)
	first.Recording.Kept = kept
	beside := h.start(2, 1)
	if beside.Recording.Kept != nil {
		t.Error("two submissions have one recording at once")
	}
	h.succeed(beside)
	h.succeed(first)
	again := h.start(3, 0)
	if again.Recording.Kept != kept || kept.closed.Load() != 0 {
		t.Errorf("the recording has %v, closed %d times", again.Recording.Kept, kept.closed.Load())
	}
	h.succeed(again)
	h.out.Add(&wire.Release{ID: recordingID})
	plugintest.Check(t, h.out.Flush())
	plugintest.Await(t, "what was kept to be closed", func() bool { return kept.closed.Load() == 1 })
}
