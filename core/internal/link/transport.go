package link

import (
	"fmt"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// Work is the [sched.Work] that a link's queue takes. Its methods are called with the link locked.
type Work interface {
	sched.Work
	// Prepare gives the plugin whatever it lacks for the work, and fills in the record's recording, table and flags.
	Prepare(out Outbox, record *wire.Submit) error
	// Place names the command that the plugin gave as 1 plus its index.
	Place(command uint32) fault.Place
	// Bindings returns those of that command, if it is a dispatch.
	Bindings(command uint32) []Binding
	// IsNative reports whether that command is a dispatch of the module's own machine code for the CPU.
	IsNative(command uint32) bool
	// CheckFiles fails if a mapped file that the work reads has changed.
	CheckFiles() error
	// Result returns how the work ended. failure is nil if the plugin reported success.
	Result(call *sched.Call, completion *wire.Completion, failure error) error
}

// Outbox is a link while it is locked for [Work.Prepare].
type Outbox struct{ link *Link }

// Share gives the plugin a segment, unless it has it already.
func (o Outbox) Share(s *Segment) error {
	l := o.link
	if _, known := l.segments[s]; known {
		return nil
	}
	record := &wire.Map{Segment: s.ID, Size: s.Size}
	var err error
	if l.guards != nil {
		record.Address, err = l.guards.place(s)
		if err != nil {
			return err
		}
	}
	if l.Process.Sandboxed() && s.ReadOnly() {
		err = l.sendReadOnly(s.ID, s)
	} else {
		err = l.Process.SendFile(s.ID, s.File)
	}
	if err != nil {
		if l.guards != nil {
			l.guards.free(s)
		}
		return err
	}
	record.Writable = s.addLink(l)
	l.out.Add(record)
	l.segments[s] = struct{}{}
	return nil
}

// Concurrent reports whether the plugin may run submissions out of order.
func (o Outbox) Concurrent() bool { return o.link.Concurrent() }

// idBits is how much of a ticket is the submission's id. The rest tells links apart.
const idBits = 48

// Ticket returns one word that names a submission of this link among those of all links. It is never 0.
func (o Outbox) Ticket(id uint64) uint64 { return o.link.serial<<idBits | id }

// InFlight returns the id in a ticket, if that is of a submission which this link has in flight.
func (o Outbox) InFlight(ticket uint64) (id uint64, ok bool) {
	id = ticket & (1<<idBits - 1)
	return id, o.Ticket(id) == ticket && o.link.flights.find(id) != nil
}

// Define gives the plugin a recording.
func (o Outbox) Define(record *wire.Define) { o.link.out.Add(record) }

// transport is a link as its queue sees it. It implements [sched.Transport].
type transport struct{ *Link }

func (l transport) Send(s *sched.Submission) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.segments == nil {
		return nil // The queue is about to fail it, with the role of its call.
	}
	work, record := s.Work.(Work), &l.submit
	*record = wire.Submit{ID: s.ID, Acknowledged: l.flights.acknowledged, After: s.After, Table: record.Table[:0], Behind: record.Behind[:0]}
	if s.Behind != 0 {
		record.Behind = append(record.Behind, s.Behind)
	}
	if err := work.Prepare(Outbox{l.Link}, record); err != nil {
		return err
	}
	if cancel := &l.page.Cancel[s.ID%wire.Window]; cancel.Load() != 0 {
		cancel.Store(0)
	}
	overlaps := l.flights.add(record, s.Call, work)
	l.postLocked(record)
	l.flights.find(s.ID).sentBy = l.out.Sent() + uint64(l.out.Backlog())
	if overlaps {
		l.page.StandbyBell.Ring()
	}
	return nil
}

func (l transport) Cancel(id uint64) { l.page.Cancel[id%wire.Window].Store(1) }

func (l transport) HasNews() bool { return (l.in.HasData() || l.out.CanResume()) && !l.broken.Load() }

func (l transport) Broken() bool { return l.broken.Load() }

func (l transport) Spin(ready func() bool) bool { return l.spinner.Spin(ready) }

func (l transport) Yield() { l.yielder.Yield(l.page) }

func (l transport) Sleep(limit time.Duration) {
	l.page.HostBell.Sleep(func() bool { return l.HasNews() || l.Broken() }, limit)
}

func (l transport) Doze(limit time.Duration) { l.page.HostBell.Doze(limit) }

func (l transport) Alert() { l.page.HostBell.Alert(l.HasNews) }

func (l transport) Receive(into []sched.Completion) []sched.Completion {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Broken() {
		return into
	}
	l.completions = into
	err := l.in.Receive(l.handle)
	if err == nil && l.out.CanResume() {
		err = l.out.Resume()
		l.page.StandbyBell.Ring() // It may be the only one who is reading.
	}
	if err != nil && l.fatal == nil {
		l.protocolViolation(err)
	}
	return l.completions
}

// handleRecordLocked takes one record from the plugin. An error stops the reading for good.
func (l *Link) handleRecordLocked(kind wire.Kind, payload []byte) error {
	if kind != wire.KindCompletion {
		return fmt.Errorf("it sent a record of unknown kind %d", kind)
	}
	completion := &l.completion
	if err := completion.Decode(payload); err != nil {
		return err
	}
	entry := l.flights.find(completion.ID)
	inOrder := completion.ID == l.flights.acknowledged+1
	if entry == nil || len(l.slots) == 1 && !inOrder {
		return fmt.Errorf("it completed submission %d out of turn", completion.ID)
	}
	if l.out.Sent() < entry.sentBy { // The host would pile up records that the plugin never reads.
		return fmt.Errorf("it completed submission %d before it had read it", completion.ID)
	}
	var failure error
	switch completion.Code {
	case status.OK:
		if !l.worked.Load() {
			l.worked.Store(true)
		}
	case status.DeviceLost:
		report := l.failureOf(entry.work, completion)
		if l.fatal == nil {
			l.fatal = &fatalReport{
				err:        report.Err,
				place:      report.Place,
				caller:     entry.call.Outermost(),
				badWeights: entry.work.CheckFiles(),
				overrun:    l.explainAccessLocked(completion.Address, entry.work, completion.Command),
			}
		}
		l.broken.Store(true)
		l.Process.Kill("its device is lost")
		return report
	default:
		failure = l.failureOf(entry.work, completion)
	}
	l.completions = append(l.completions, sched.Completion{ID: entry.id, Err: entry.work.Result(entry.call, completion, failure)})
	l.flights.remove(entry)
	return nil
}

func (l *Link) failureOf(work Work, completion *wire.Completion) *fault.Command {
	failure := &fault.Command{
		Device: l.Device(),
		Place:  work.Place(completion.Command),
		Err:    status.Errorf(completion.Code, "%s", completion.Message),
	}
	if completion.HasWorkgroup {
		failure.Workgroup = new(completion.Workgroup)
	}
	return failure
}

func (l transport) Running(into []uint64) []uint64 {
	for i := range l.slots {
		if id := l.slots[i].Running.Load(); id != 0 {
			into = append(into, id)
		}
	}
	return into
}

// Crowding believes the slots only as far as there is work for them.
func (l transport) Crowding() float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	running := min(len(l.Running(nil)), l.flights.count)
	return max(1, float64(running)/float64(max(l.Info.Concurrency, 1)))
}

// Describe tells of the submission itself if that is running, and otherwise of the oldest that is.
func (l transport) Describe(id uint64) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := "device " + l.Device()
	running := l.runningLocked()
	if len(running) > 0 {
		chosen := running[max(slices.IndexFunc(running, func(r run) bool { return r.id == id }), 0)]
		if place := chosen.place(l.busyLane(chosen.slot)).Describe(); place != "" {
			text += fmt.Sprintf(", which was running %s for %s", place, chosen.call.Name())
		}
	}
	return text + l.frozenNote()
}

func (l transport) Frozen() bool { return l.Process.Frozen() }

func (l transport) Kill(id uint64) {
	l.mu.Lock()
	if l.culprit == 0 {
		l.culprit = id
	}
	l.mu.Unlock()
	l.KillOnPurpose(fmt.Sprintf("cancelled work had not ended after %v%s", l.settings.KillTimeout, l.frozenNote()))
}
