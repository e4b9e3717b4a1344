package link

import (
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/systemtest"
)

// openDeaf returns a link on a page that no plugin reads, so that the test can play one.
func openDeaf(t *testing.T) *Link {
	t.Helper()
	l := openInProcess(t, plugintest.Driver{Slots: 4})
	l.page = new(wire.Page)
	l.slots = l.page.Slots()[:4]
	l.out, l.in = l.page.HostEnds(0)
	l.guards = newGuards()
	return l
}

// FuzzPage has a plugin write anything anywhere in its page, between the host's looks at it. A write is three bytes of
// offset and four of value.
func FuzzPage(f *testing.F) {
	write := func(offset uintptr, value uint32) []byte {
		return binary.LittleEndian.AppendUint32([]byte{byte(offset), byte(offset >> 8), byte(offset >> 16)}, value)
	}
	var page wire.Page
	running, lanes := write(unsafe.Offsetof(page.Running), 1), unsafe.Offsetof(page.Lanes)
	f.Add(append(running, write(lanes+32, 1<<32-1)...), uint64(0))
	f.Add(append(running, write(lanes+32, 1)...), firstCellAddress()+100)
	f.Add(write(unsafe.Offsetof(page.Completions), 8), uint64(1<<64-1))
	f.Add(write(unsafe.Offsetof(page.Submissions)+4, 1), uint64(1))
	f.Fuzz(func(t *testing.T, writes []byte, address uint64) {
		l := openDeaf(t)
		work := newUpdate(t, "work")
		send(t, l, 1, work)
		send(t, l, 2, work)
		end := transport{l}
		bytes := unsafe.Slice((*byte)(unsafe.Pointer(l.page)), wire.PageSize)
		var completions []sched.Completion
		for ; len(writes) >= 7; writes = writes[7:] {
			offset := int64(writes[0]) | int64(writes[1])<<8 | int64(writes[2])<<16
			copy(bytes[offset%wire.PageSize:], writes[3:7])
			completions = end.Receive(completions)
			end.Describe(1)
			if crowding := end.Crowding(); crowding > 2 {
				t.Fatalf("two submissions stretch the kill timeout %v times", crowding)
			}
		}
		for i, c := range completions {
			if c.ID != 1 && c.ID != 2 || i > 0 && c.ID == completions[0].ID {
				t.Fatalf("it completed %v", completions)
			}
		}
		l.findGuiltyLocked(l.suspectsLocked(), supervisor.Exit{Fault: true, StackPointer: address}, l.faultedLane(address))
		l.guards.explain(address, []Binding{{Segment: work.target, Length: 4}})
		if text := (&fault.Loss{Crash: l.CrashReport()}).Error(); strings.Contains(text, "\x1b") {
			t.Errorf("the report is %q", text)
		}
	})
}

func TestCompletionOfUnreadWorkIsAViolation(t *testing.T) {
	l := openDeaf(t)
	send(t, l, 1, newUpdate(t, strings.Repeat("x", 2*len(l.page.SubmissionData))))
	out, _ := l.page.PluginEnds(0)
	out.Add(&wire.Completion{ID: 1})
	plugintest.Check(t, out.Flush())
	if got := receive(t, l); len(got) != 0 || !strings.Contains(l.Process.Exit().String(), "before it had read it") {
		t.Errorf("it completed %v, and the plugin %v", got, l.Process.Exit())
	}
}

func TestInventedSlotsDoNotDelayAKill(t *testing.T) {
	l := openDeaf(t)
	send(t, l, 1, newUpdate(t, "endless"))
	for i := range l.slots {
		l.slots[i].Running.Store(1)
	}
	if got := (transport{l}).Crowding(); got != 1 {
		t.Errorf("the timeout stretches %v times", got)
	}
}

// A mapping of memory that has shrunk would kill the host when touched.
func TestSharedMemoryCannotBeResizedOrUnsealed(t *testing.T) {
	systemtest.NeedFastPath(t, "seals")
	s := newSharedSegment(t, 8192)
	for _, size := range []int64{0, 4096, 1 << 20} {
		if err := s.File.(*os.File).Truncate(size); !errors.Is(err, syscall.EPERM) {
			t.Errorf("resizing to %d gave %v", size, err)
		}
	}
	plugintest.Check(t, openDeaf(t).sendReadOnly(NewID(), s))
	if _, err := platform.Map(s.File, s.Size, true); !errors.Is(err, syscall.EPERM) {
		t.Errorf("mapping it to write gave %v", err)
	}
}
