package supervisor

import (
	"fmt"
	"runtime"
	"slices"
)

// Exit is how a plugin process ended.
type Exit struct {
	// KilledBecause is set if the host killed it.
	KilledBecause string
	// Violation is set instead if the host killed it for what it tried in its sandbox.
	Violation *Violation
	// Lingers means that it was killed, and has been given up because it did not end.
	Lingers bool
	// Fault means that what it was doing ended it: a bad instruction or access, a panic, an abort or an exit.
	Fault bool
	// Signal is what it died of. On Windows it is the one that stands for the exception.
	Signal    string
	exception exception
	// Address is that of a bad access, if HasAddress, and StackPointer that of the thread that made it, or 0.
	Address, StackPointer uint64
	HasAddress            bool
	// Wild means a general protection fault, which has no address.
	Wild bool
	// Panic is the text of a panic if Raised, and otherwise of a fatal error of Go's runtime.
	Panic  string
	Raised bool
	// Status is what it exited with.
	Status int
	// Unknown means that nothing tells how it ended.
	Unknown bool
	// Stderr is the last of what it printed, on either stream.
	Stderr string
}

// String returns a predicate such as "died of SIGSEGV at address 0x8".
func (e Exit) String() string {
	switch {
	case e.Violation != nil:
		return e.Violation.Deed + ", which its sandbox forbids"
	case e.Lingers:
		return "was killed because " + e.KilledBecause + ", and is stuck in the kernel or held by a debugger"
	case e.KilledBecause != "":
		return "was killed because " + e.KilledBecause
	case e.Wild:
		return "died of " + e.cause() + " at an address beyond the address space, which the CPU does not report"
	case e.HasAddress && e.cause() != "":
		return fmt.Sprintf("died of %s at address %#x", e.cause(), e.Address)
	case e.Panic != "":
		return "panicked: " + e.Panic
	case e.cause() != "":
		return "died of " + e.cause()
	case e.Unknown:
		return "ended, with a status that is lost because this program ignores SIGCHLD or reaps its own children"
	}
	return fmt.Sprintf("exited with status %d", e.Status)
}

func (e Exit) cause() string {
	if e.exception != 0 {
		return e.exception.String()
	}
	return e.Signal
}

func (e *Exit) setException(code exception) {
	e.exception = code
	e.Signal = code.signal()
}

// StackOverflow reports whether the system has said that a stack overflowed, as only Windows does.
func (e Exit) StackOverflow() bool { return e.exception == stackOverflow }

// MayHaveBeenEnded reports whether the status is one that Windows' tools give a process which they end.
func (e Exit) MayHaveBeenEnded() bool {
	return runtime.GOOS == "windows" && (e.Status == 1 || int32(e.Status) == -1)
}

// ending is what the system and the host know of the end of a process.
type ending struct {
	// known is false if something else in this program has taken the status.
	known bool
	// signal is what ended the process, or else it exited with status.
	signal     string
	status     int
	killReason string
}

// exit is how the process ended, if it left no crash report.
func (e ending) exit() Exit {
	switch {
	case e.killReason != "" && (e.signal == "SIGKILL" || !e.known):
		return Exit{Signal: "SIGKILL", KilledBecause: e.killReason}
	case !e.known:
		return Exit{Unknown: true}
	}
	exit := Exit{Signal: e.signal, Status: e.status}
	if code := exceptionOf(e.status); code != 0 {
		exit.setException(code)
	}
	exit.Fault = !sentFromOutside(exit.Signal) && !exit.MayHaveBeenEnded()
	return exit
}

func sentFromOutside(signal string) bool {
	return slices.Contains([]string{"SIGKILL", "SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT"}, signal)
}
