package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

// memoryInterval is how often the warden looks at a process's memory.
const memoryInterval = 100 * time.Millisecond

// warden decides the system calls that a confined process's filter leaves to the host, and watches its memory.
// It goes only by what the kernel reports, and never by the process's memory, which could change meanwhile.
type warden struct {
	process   *Process
	processor *arch.Info
	listener  *callListener
	// status is the process's file of that name. Unlike the path, it cannot come to mean another process.
	status *os.File
}

// watchSandbox runs until the process has ended.
func (p *Process) watchSandbox() {
	w, err := newWarden(p)
	p.sandbox.err = err
	close(p.sandbox.watching)
	if err != nil {
		p.Kill(fmt.Sprintf("its sandbox cannot be watched (%v)", err))
		return
	}
	defer w.status.Close()
	p.helpers.Go(func() {
		<-p.done
		w.listener.close()
	})
	if err := w.run(); !errors.Is(err, io.EOF) && !p.await(exitTime) {
		p.Kill(fmt.Sprintf("its sandbox cannot be watched (%v)", err))
	}
}

func newWarden(p *Process) (*warden, error) {
	processor, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	l, err := receiveListener(p.channel)
	if err != nil {
		return nil, err
	}
	status, err := os.Open(fmt.Sprintf("/proc/%d/status", p.PID))
	if err != nil {
		l.close()
		return nil, err
	}
	return &warden{process: p, processor: processor, listener: l, status: status}, nil
}

func (w *warden) run() error {
	for {
		w.listener.setDeadline(time.Now().Add(memoryInterval))
		err := w.decideCalls()
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		if err := w.checkMemory(); err != nil {
			return err
		}
	}
}

// decideCalls returns only with an error.
func (w *warden) decideCalls() error {
	for {
		call, err := w.listener.next()
		if err != nil {
			return err
		}
		name := w.nameOf(call)
		switch {
		case w.permits(name, call):
			w.listener.answer(call, 0)
		case asksOfDescriptor(name, call):
			w.listener.answer(call, unix.EACCES)
		default:
			// The thread stays in the call until it dies, so its breadcrumb is still true.
			w.process.punish(Violation{Deed: w.describe(name, call), SystemCall: name, stackPointer: w.stackPointer(call.thread)})
			return io.EOF
		}
	}
}

func (w *warden) permits(name string, call *systemCall) bool {
	loading := w.process.sandbox.loads.Load() > 0
	switch name {
	case "clone":
		return startsThread(call) && w.hasRoomForThread()
	case "exit": // Without its first thread, the process's status would tell nothing of its memory.
		return int(call.thread) != w.process.PID
	case "tkill": // Some C libraries abort with this.
		return uint32(call.arguments[0]) == call.thread
	case "seccomp":
		return w.process.sandbox.bounds.Load() == nil // It is still confining itself.
	case "open":
		return loading && onlyReads(call.arguments[1])
	case "openat":
		return loading && onlyReads(call.arguments[2])
	case "stat", "newfstatat", "statx", "access", "faccessat", "readlink", "readlinkat", "getcwd": // The system's loader makes these.
		return loading
	}
	return false
}

func startsThread(call *systemCall) bool {
	const needed = unix.CLONE_VM | unix.CLONE_FILES | unix.CLONE_SIGHAND | unix.CLONE_THREAD
	const optional = unix.CLONE_FS | unix.CLONE_SYSVSEM | unix.CLONE_SETTLS | unix.CLONE_PARENT_SETTID |
		unix.CLONE_CHILD_CLEARTID | unix.CLONE_DETACHED
	return call.arguments[0]&^optional == needed
}

// onlyReads looks at the flags of an open, whose path Landlock then decides.
func onlyReads(flags uint64) bool {
	// Package unix has O_LARGEFILE as 0. Each of these bits is that on one processor, and O_NOFOLLOW on the other.
	const largeFileOrNoFollow = 0x8000 | 0x20000
	return flags&^(unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY|largeFileOrNoFollow) == unix.O_RDONLY
}

// asksOfDescriptor recognizes the C library's fstat, which it makes before it buffers a stream and can do without.
// That cannot be permitted, since the same flags go with any path.
func asksOfDescriptor(name string, call *systemCall) bool {
	return name == "newfstatat" && int32(call.arguments[0]) >= 0 && call.arguments[3] == unix.AT_EMPTY_PATH
}

// hasRoomForThread does not count the threads that have been permitted and have yet to start, at most one for each other.
func (w *warden) hasRoomForThread() bool {
	bounds := w.process.sandbox.bounds.Load()
	if bounds == nil {
		return true
	}
	threads, err := w.sumOfStatus("Threads")
	return err == nil && threads < int64(bounds.Threads)
}

func (w *warden) describe(name string, call *systemCall) string {
	deed := "made the system call " + name
	switch bounds := w.process.sandbox.bounds.Load(); {
	case name != "clone":
		return deed
	case startsThread(call) && bounds != nil:
		return fmt.Sprintf("%s to have more than %d threads", deed, bounds.Threads)
	default:
		return deed + " to start a process"
	}
}

func (w *warden) nameOf(call *systemCall) string {
	number := "number " + strconv.Itoa(int(call.number))
	if call.architecture != uint32(w.processor.ID) {
		return number + " of another processor"
	}
	return cmp.Or(w.processor.SyscallNumbers[int(call.number)], number)
}

// stackPointer returns that of a thread which waits in a call, or 0 if the system does not tell.
func (w *warden) stackPointer(thread uint32) uint64 {
	const tries, stackField = 20, 7
	for range tries {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/syscall", w.process.PID, thread))
		if err != nil {
			break
		}
		if fields := strings.Fields(string(text)); len(fields) > stackField {
			pointer, _ := strconv.ParseUint(fields[stackField], 0, 64)
			return pointer
		}
		time.Sleep(time.Millisecond) // It has yet to fall asleep.
	}
	return 0
}

// checkMemory bounds what the process holds beside segments. No resource limit can: they count only what is mapped.
func (w *warden) checkMemory() error {
	bounds := w.process.sandbox.bounds.Load()
	if bounds == nil {
		return nil
	}
	kibibytes, err := w.sumOfStatus("RssAnon", "VmPTE", "VmSwap")
	if err != nil || kibibytes<<10 <= bounds.Memory {
		return err
	}
	w.process.punish(Violation{Deed: fmt.Sprintf("took more than %s of memory beside its tensors", humanize.IBytes(uint64(bounds.Memory)))})
	return io.EOF
}

// sumOfStatus adds up some numbers of the process's status. One that is ending has none for its memory.
func (w *warden) sumOfStatus(names ...string) (int64, error) {
	text, err := io.ReadAll(io.NewSectionReader(w.status, 0, 1<<20))
	if errors.Is(err, unix.ESRCH) {
		return 0, io.EOF
	}
	var sum int64
	for _, name := range names {
		var number int64
		_, rest, _ := strings.Cut(string(text), "\n"+name+":")
		_, _ = fmt.Sscan(rest, &number)
		sum += number
	}
	return sum, err
}

// punish kills the process. Only its first violation counts.
func (p *Process) punish(violation Violation) {
	p.mu.Lock()
	if p.violation == nil && p.killReason == "" {
		p.violation = &violation
	}
	p.mu.Unlock()
	p.Kill("it " + violation.Deed)
}
