package supervisor

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// goFatalStatus is what Go's runtime exits with after its report.
	goFatalStatus = 2
	// dyingTime is how long after the start of its report a process may still be dying.
	dyingTime = 5 * time.Second
	// heldLines bounds the lines that are kept in case the report turns out to be none.
	heldLines = 200
)

// goReport is lines of standard error that may be the report which Go's runtime writes as a process dies.
// A library can print the same words and live on, so only the way in which the process ends settles that.
type goReport struct {
	began time.Time
	lines []string
	facts Exit
	// confirmed is set once the first line has been followed by one that only Go's runtime prints.
	confirmed bool
}

// reportHeading splits a line that could begin a report.
func reportHeading(line string) (kind, text string, ok bool) {
	if strings.HasPrefix(line, "unexpected fault address ") {
		return "", "", true
	}
	kind, text, _ = strings.Cut(line, ": ")
	isSignal := strings.HasPrefix(kind, "SIG") && strings.Trim(kind, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
	return kind, text, text != "" && (isSignal || kind == "panic" || kind == "fatal error")
}

// signalHeadingIn returns where in a line the report of a fault in native code could begin, or -1.
func signalHeadingIn(line string) int {
	for _, heading := range []string{"SIGSEGV: ", "SIGBUS: ", "SIGILL: ", "SIGFPE: ", "SIGABRT: ", "SIGTRAP: "} {
		if at := strings.Index(line, heading); at >= 0 && !strings.HasPrefix(line, "[signal ") {
			return at
		}
	}
	return -1
}

// takeHeading reports whether the line is this report's own heading, as opposed to that of a new one.
func (r *goReport) takeHeading(kind, text string) bool {
	switch {
	case r.confirmed || r.facts.Signal != "" || r.facts.Panic != "":
		return false
	case strings.HasPrefix(kind, "SIG"):
		r.facts.Signal = fmt.Sprintf("%.*s", longestKept, kind)
	default:
		r.facts.Panic = fmt.Sprintf("%.*s", longestKept, text)
	}
	return true
}

// The lines of a report's body. They are compiled on first use, to spare every start the cost.
const (
	confirmingLine = `^(PC=0x|\[signal SIG|goroutine \d+ |runtime stack:)`
	otherBodyLine  = `^($|\t|signal arrived |instruction bytes:|created by |\.\.\.|-----$|\S+\(.*\)$|\w+ +0x[0-9a-f]+$|runtime: )`
)

var bodyPatterns = sync.OnceValues(func() (confirming, other *regexp.Regexp) {
	return regexp.MustCompile(confirmingLine), regexp.MustCompile(otherBodyLine)
})

// takeBody reports whether line has the form of those that follow a heading, and notes its facts.
func (r *goReport) takeBody(line string) bool {
	confirming, other := bodyPatterns()
	if confirming.MatchString(line) {
		r.confirmed = true
	} else if !other.MatchString(line) {
		return false
	}
	fields := strings.Fields(line)
	switch {
	case strings.HasPrefix(line, "[signal "):
		r.facts.Signal = fmt.Sprintf("%.*s", longestKept, strings.TrimSuffix(fields[1], ":"))
		r.noteSignalDetails(fields)
	case strings.HasPrefix(line, "PC="):
		r.noteSignalDetails(fields)
	case len(fields) == 2 && (fields[0] == "rsp" || fields[0] == "sp") && r.facts.StackPointer == 0:
		r.facts.StackPointer, _ = strconv.ParseUint(fields[1], 0, 64)
	}
	return true
}

func (r *goReport) noteSignalDetails(fields []string) {
	f := &r.facts
	f.Wild = f.Wild || slices.Contains(fields, "sigcode=128") || slices.Contains(fields, "code=0x80")
	for _, field := range fields {
		if digits, ok := strings.CutPrefix(field, "addr="); ok && !f.HasAddress {
			address, err := strconv.ParseUint(digits, 0, 64)
			f.Address = address
			f.HasAddress = err == nil
		}
	}
}

func (r *goReport) hold(line string) {
	if len(r.lines) < heldLines {
		r.lines = append(r.lines, line)
	}
}

// outlived reports whether the process has gone on for too long to be dying of what the report says.
func (r *goReport) outlived() bool { return time.Since(r.began) > dyingTime }

// explains reports whether the report is what the process died of.
func (r *goReport) explains(end ending) bool {
	switch {
	case !r.confirmed:
		return false
	case end.known && end.signal == "":
		return end.status == goFatalStatus
	default:
		return !r.outlived() // It was killed while dying, or aborted after its report, or its status is lost.
	}
}
