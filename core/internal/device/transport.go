package device

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// pumpNap bounds the pump's sleep, since a plugin that scribbles on the bell could make it miss a wake-up.
const pumpNap = time.Second

// Send implements [sched.Transport].
func (l *link) Send(op *sched.Op, after []uint64) error {
	work := op.Work.(*submission)
	work.losses = l.session.set.losses.Load()
	if err := work.check(work.losses > 0); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.prepare(work); err != nil {
		return err
	}
	record := &l.submit
	*record = wire.Submit{ID: op.ID, Recording: work.recording.id, Acknowledged: l.queue.Completed(), After: after, Table: record.Table[:0]}
	for _, r := range work.table {
		record.Table = append(record.Table, r.onWire())
	}
	if record.Timed = l.session.set.Profile.On(); record.Timed {
		work.sent = time.Now()
	}
	if cancel := &l.page.Cancel[op.ID%wire.Window]; cancel.Load() != 0 {
		cancel.Store(0)
	}
	l.out.Add(record)
	l.flush()
	return nil
}

// prepare gives the plugin the segments and the recording that it does not have yet.
func (l *link) prepare(work *submission) error {
	for _, r := range work.table {
		if r.Block != nil {
			if err := l.introduce(r.Block.segment); err != nil {
				return err
			}
		}
	}
	r := work.recording
	if r.defined {
		return nil
	}
	for segment := range r.segments {
		if err := l.introduce(segment); err != nil {
			return err
		}
	}
	l.out.Add(r.definition())
	r.defined = true
	return nil
}

func (l *link) introduce(s *segment) error {
	if _, known := l.segments[s]; known {
		return nil
	}
	if err := l.process.SendFile(s.id, s.file); err != nil {
		return l.session.outOfMemory(err, s.size)
	}
	l.out.Add(&wire.Map{Segment: s.id, Size: s.size, Writable: s.share(l)})
	l.segments[s] = struct{}{}
	return nil
}

// Cancel implements [sched.Transport].
func (l *link) Cancel(op *sched.Op) { l.page.Cancel[op.ID%wire.Window].Store(1) }

// HasNews implements [sched.Transport].
func (l *link) HasNews() bool { return (l.in.HasData() || l.out.CanResume()) && !l.deaf.Load() }

// Poll implements [sched.Transport].
func (l *link) Poll() {
	if l.deaf.Load() {
		return
	}
	if err := l.in.Receive(l.receive); err != nil && l.fatal == nil {
		l.distrust(err)
	}
	if l.out.CanResume() {
		l.mu.Lock()
		if l.out.Backlog() == 0 {
			l.distrust(errors.New("it claims that the host waits for room"))
		}
		l.flush()
		l.mu.Unlock()
	}
}

// Nap implements [sched.Transport].
func (l *link) Nap(limit time.Duration) {
	l.page.HostBell.Sleep(func() bool { return l.HasNews() || l.deaf.Load() }, limit)
}

// Watch implements [sched.Transport].
func (l *link) Watch() {
	if !l.pumping {
		l.pumping = true
		go l.pump()
	}
}

func (l *link) pump() {
	scheduler := l.session.set.Scheduler
	for {
		scheduler.Lock()
		l.Poll()
		l.pumping = l.queue.Len() > 0 && !l.deaf.Load()
		pumping := l.pumping
		scheduler.Unlock()
		if !pumping {
			return
		}
		runtime.Gosched() // Callers that were just woken can run on this thread, sooner than another could wake.
		l.Nap(pumpNap)
	}
}

// complete takes one record from the plugin. An error stops the reading for good.
func (l *link) complete(kind wire.Kind, payload []byte) error {
	if kind != wire.KindCompletion {
		return fmt.Errorf("it sent a record of unknown kind %d", kind)
	}
	c := &l.completion
	if err := c.Decode(payload); err != nil {
		return err
	}
	op := l.queue.Head()
	if op == nil || op.ID != c.ID {
		return fmt.Errorf("it completed submission %d out of turn", c.ID)
	}
	s, work := l.session, op.Work.(*submission)
	if !work.sent.IsZero() {
		s.set.Profile.addSubmission(work, op.Call.Name, c.Timings)
	}
	if c.Code == status.OK {
		s.worked = true
		// Another device's crash may have damaged memory that this work was reading.
		l.queue.Complete(work.check(work.losses != s.set.losses.Load()))
		return nil
	}
	failure := &fault.Command{Device: s.Device.Name, Place: work.recording.place(c.Command), Err: status.Errorf(c.Code, "%s", c.Message)}
	if c.HasWorkgroup {
		failure.Workgroup = new(c.Workgroup)
	}
	if c.Code == status.DeviceLost {
		l.fatal = failure
		l.deaf.Store(true)
		l.process.Kill("its device is lost")
		return failure
	}
	l.queue.Complete(s.outOfMemory(failure, c.Requested))
	return nil
}

// Describe implements [sched.Transport].
func (l *link) Describe() string {
	text := "device " + l.session.Device.Name
	if op := l.running(); op != nil {
		if place := l.whereabouts(op, l.busyLane(0)).Describe(); place != "" {
			text += fmt.Sprintf(", which was running %s for %s", place, op.Call.Name)
		}
	}
	return text + l.frozenNote()
}

// Frozen implements [sched.Transport].
func (l *link) Frozen() bool { return l.process.Frozen() }

// GiveUp implements [sched.Transport].
func (l *link) GiveUp() {
	l.givenUp = true
	l.killOnPurpose(fmt.Sprintf("cancelled work had not ended after %v%s", l.session.config.KillTimeout, l.frozenNote()))
}
