//go:build linux || windows

package executor_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/executor"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	pageTag = 1 + iota
	segmentID
	recordingID
)

// host speaks the protocol to a server. Every submission runs one recording, a fill of binding 0, and binds as many
// bytes as its id. That is how a test tells them apart inside Execute.
type host struct {
	t           *testing.T
	gate        *plugintest.Gate
	reply       wire.OpenReply
	page        *wire.Page
	out         *wire.Writer
	in          *wire.Reader
	completions []wire.Completion
}

func openConcurrent(t *testing.T, slots int) *host {
	t.Helper()
	gate := plugintest.NewGate(t)
	h := open(t, plugintest.Driver{Slots: slots, OnExecute: gate.Execute}, wire.FeatureConcurrent)
	h.gate = gate
	if h.reply.Slots != slots {
		t.Fatalf("the device has %d slots, want %d", h.reply.Slots, slots)
	}
	return h
}

func open(t *testing.T, driver hal.Driver, features ...string) *host {
	t.Helper()
	channel, err := platform.NewChannel()
	plugintest.Check(t, err)
	far, err := channel.FarEnd()
	plugintest.Check(t, err)
	server := executor.New(driver, hclog.NewNullLogger(), far)
	t.Cleanup(func() {
		channel.Close()
		server.Run()
	})
	share := func(tag uint64) []byte {
		file, err := platform.Create(wire.PageSize)
		plugintest.Check(t, err)
		defer file.Close()
		plugintest.Check(t, channel.Send(tag, file))
		data, err := platform.Map(file, wire.PageSize, true)
		plugintest.Check(t, err)
		t.Cleanup(func() { wire.UnmapPage(data) })
		return data
	}

	h := &host{t: t, page: wire.PageAt(share(pageTag))}
	h.out, h.in = h.page.HostEnds(0)
	bells, err := wire.NewBells()
	plugintest.Check(t, err)
	h.page.AttachBells(bells)
	var bellTags []uint64
	for i, file := range bells {
		bellTags = append(bellTags, 1000+uint64(i))
		plugintest.Check(t, channel.Send(bellTags[i], file))
	}
	request, err := json.Marshal(wire.OpenRequest{Page: pageTag, Bells: bellTags, Features: features})
	plugintest.Check(t, err)
	reply, err := server.Handle(t.Context(), wire.MethodOpen, request)
	plugintest.Check(t, err)
	plugintest.Check(t, wire.DecodeReply(reply, &h.reply))

	h.out.Add(&wire.Map{Segment: segmentID, Size: int64(len(share(segmentID))), Writable: true})
	fill := wire.Command{Op: wire.OpFill, Words: []uint32{0, 1}, Ranges: []wire.Range{{Length: wire.ToEnd}}}
	h.out.Add(&wire.Define{ID: recordingID, Commands: []wire.Command{fill}})
	return h
}

// add writes a submission, which the next submit sends.
func (h *host) add(s wire.Submit) {
	s.Recording = recordingID
	s.Table = []wire.Range{{Segment: segmentID, Length: int64(s.ID)}}
	h.out.Add(&s)
}

func (h *host) submit(s wire.Submit) {
	h.t.Helper()
	h.add(s)
	plugintest.Check(h.t, h.out.Flush())
	h.page.StandbyBell.Ring()
}

func idOf(work *hal.Submission) uint64 { return uint64(work.Commands[0].(*hal.Fill).Target.Length) }

// expectStart waits for the next Execute, which must be of this submission and in this slot.
func (h *host) expectStart(id uint64, slot int) plugintest.Held {
	h.t.Helper()
	held := h.gate.Next()
	if idOf(held.Submission) != id || held.Slot != slot {
		h.t.Fatalf("submission %d started in slot %d, want %d in slot %d", idOf(held.Submission), held.Slot, id, slot)
	}
	return held
}

// start submits work that waits for nothing, and expects it to start in a slot.
func (h *host) start(id uint64, slot int) plugintest.Held {
	h.t.Helper()
	h.submit(wire.Submit{ID: id})
	return h.expectStart(id, slot)
}

// expectCompletion waits for the next completion, which must be of this submission and with this code.
func (h *host) expectCompletion(id uint64, code status.Code) wire.Completion {
	h.t.Helper()
	plugintest.Await(h.t, "a completion", func() bool {
		plugintest.Check(h.t, h.in.Receive(h.keepCompletion))
		return len(h.completions) > 0
	})
	got := h.completions[0]
	h.completions = h.completions[1:]
	if got.ID != id || got.Code != code {
		h.t.Fatalf("submission %d completed with %v (%s), want %d with %v", got.ID, got.Code, got.Message, id, code)
	}
	return got
}

func (h *host) keepCompletion(_ wire.Kind, payload []byte) error {
	var completion wire.Completion
	err := completion.Decode(payload)
	h.completions = append(h.completions, completion)
	return err
}

// succeed finishes a submission, and waits for its completion.
func (h *host) succeed(held plugintest.Held) {
	h.t.Helper()
	id := idOf(held.Submission)
	held.Finish(nil)
	h.expectCompletion(id, status.OK)
}

func TestShortSubmissionCompletesWhileLongOneIsBlocked(t *testing.T) {
	h := openConcurrent(t, 2)
	long := h.start(1, 0)
	h.succeed(h.start(2, 1))
	h.succeed(long)
}

func TestAfterWaitsForSuccess(t *testing.T) {
	h := openConcurrent(t, 4)
	first := h.start(1, 0)
	h.submit(wire.Submit{ID: 2, After: []uint64{1}})
	h.succeed(h.start(3, 1)) // Had 2 been ready, it would have taken this slot.
	h.succeed(first)
	h.succeed(h.expectStart(2, 0))
}

func TestAfterSkipsOnFailure(t *testing.T) {
	h := openConcurrent(t, 4)
	first := h.start(1, 0)
	h.submit(wire.Submit{ID: 2, After: []uint64{1}})
	h.submit(wire.Submit{ID: 3, After: []uint64{2}})
	h.succeed(h.start(4, 1)) // So 2 and 3 have been read.
	first.Finish(hal.Internal)
	h.expectCompletion(1, status.Internal)
	h.expectCompletion(2, status.Aborted)
	h.expectCompletion(3, status.Aborted)

	// The host may send this before it has seen the failure.
	h.submit(wire.Submit{ID: 5, After: []uint64{1}})
	h.expectCompletion(5, status.Aborted)
}

func TestBehindOrdersWithoutSkipping(t *testing.T) {
	h := openConcurrent(t, 4)
	first := h.start(1, 0)
	h.submit(wire.Submit{ID: 2, Behind: []uint64{1}})
	h.start(3, 1)
	first.Finish(hal.Internal)
	h.expectCompletion(1, status.Internal)
	h.succeed(h.expectStart(2, 0))
}

func TestBehindSeveralOrdersWithoutSkipping(t *testing.T) {
	h := openConcurrent(t, 4)
	first := h.start(1, 0)
	second := h.start(2, 1)
	h.submit(wire.Submit{ID: 3, Behind: []uint64{1, 2}})
	h.start(4, 2)
	second.Finish(hal.Internal)
	h.expectCompletion(2, status.Internal)
	h.start(5, 1) // Had 3 been ready, it would have taken this slot.
	h.succeed(first)
	h.succeed(h.expectStart(3, 0))
}

func TestExecuteHasLowestFreeSlot(t *testing.T) {
	h := openConcurrent(t, 4)
	first := h.start(1, 0)
	h.start(2, 1)
	third := h.start(3, 2)
	h.succeed(first)
	h.succeed(third)
	h.start(4, 0)
	h.start(5, 2)
	h.start(6, 3)
	for slot, want := range []uint64{4, 2, 5, 6} {
		if got := h.page.Slots()[slot].Running.Load(); got != want {
			t.Errorf("the page has submission %d in slot %d, want %d", got, slot, want)
		}
	}
}

func TestRecordingThatRunsTwiceAtOnceHasBindingsForEach(t *testing.T) {
	h := openConcurrent(t, 2)
	h.succeed(h.start(1, 0)) // This leaves a translation to reuse.
	first := h.start(2, 0)
	second := h.start(3, 1)
	if idOf(first.Submission) != 2 || idOf(second.Submission) != 3 {
		t.Errorf("they have bindings of %d and %d bytes, want 2 and 3", idOf(first.Submission), idOf(second.Submission))
	}
	if first.Cancel == second.Cancel {
		t.Error("they share a cancel word")
	}
}

func TestCancelledSubmissionNeedsNoSlot(t *testing.T) {
	h := openConcurrent(t, 2)
	first := h.start(1, 0)
	h.start(2, 1)
	h.submit(wire.Submit{ID: 3})
	h.submit(wire.Submit{ID: 4})
	h.page.Cancel[4].Store(1)
	h.expectCompletion(4, status.Cancelled)
	h.succeed(first)
	h.succeed(h.expectStart(3, 0))
}

func TestFailureSaysWhereItArose(t *testing.T) {
	h := openConcurrent(t, 2)
	workgroup := [3]uint32{4, 5, 6}
	h.start(1, 0).Finish(&hal.CommandError{Workgroup: &workgroup, Err: hal.Errorf(hal.OutOfRange, "too far")})
	got := h.expectCompletion(1, status.OutOfRange)
	if got.Command != 1 || !got.HasWorkgroup || got.Workgroup != workgroup || got.Message != "too far" {
		t.Errorf("the completion is %+v", got)
	}
}

func TestWithoutTheFeatureOneThreadExecutesInOrder(t *testing.T) {
	const count = 20
	gate := plugintest.NewGate(t)
	threads := make(chan int, count)
	h := open(t, plugintest.Driver{Slots: 4, OnExecute: func(work *hal.Submission) error {
		threads <- threadID()
		return gate.Execute(work)
	}})
	h.gate = gate
	if h.reply.Slots != 0 {
		t.Fatalf("the reply offers %d slots", h.reply.Slots)
	}
	for id := uint64(1); id <= count; id++ {
		h.submit(wire.Submit{ID: id})
	}
	var used []int
	for id := uint64(1); id <= count; id++ {
		h.succeed(h.expectStart(id, 0))
		used = append(used, <-threads)
	}
	if slices.Min(used) != slices.Max(used) {
		t.Errorf("Execute ran on the threads %v", used)
	}
}
