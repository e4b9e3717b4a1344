package supervisor

import (
	"fmt"
	"math"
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
	// longestHeld is where text is passed on although it may still be a report.
	longestHeld = 1 << 20
)

// goReport is lines of standard error that may be the report which Go's runtime writes as a process dies.
// A library can print the same words and live on, so only the way in which the process ends settles that.
type goReport struct {
	began time.Time
	// before is the first heading's, and held is the lines that have not been passed on.
	before string
	held   strings.Builder
	facts  Exit
	// confirmed is set once the first line has been followed by one that only Go's runtime prints.
	confirmed bool
}

// heading is the line that begins a report, such as "panic: oh dear".
type heading struct {
	// before is what the line has in front: text that somebody else printed with no newline.
	before     string
	kind, text string
}

// The patterns are compiled on first use, to spare every start the cost.
var (
	headingPattern = lazyPattern(`(SIG(?:ABRT|BUS|FPE|ILL|QUIT|SEGV|STKFLT|SYS|TRAP)|panic|fatal error): (.+)|unexpected fault address 0x|` +
		`(Exception) (0x\w+ 0x\w+ 0x\w+) 0x\w+$`)
	// These are for the lines that follow.
	confirmingPattern = lazyPattern(`^(PC=0x|\[signal (SIG|0x)|goroutine \d+ |runtime stack:)`)
	bodyPattern       = lazyPattern(`^($|\t|signal arrived |instruction bytes:|created by |\.\.\.|-----$|\S+\(.*\)$|\w+ +0x[0-9a-f]+$|runtime: )`)
	// Go dumps a stack that it cannot unwind: a heading, rows of words, and indented rulers and marks.
	dumpPattern = lazyPattern(`^(stack: frame=|[0-9a-f]{8,16}: | {10})`)
)

func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func findHeading(line string) (heading, bool) {
	match := headingPattern().FindStringSubmatch(line)
	if match == nil {
		return heading{}, false
	}
	before, _, _ := strings.Cut(line, match[0])
	return heading{before, match[1] + match[3], match[2] + match[4]}, true
}

// takeHeading reports whether the line is this report's own heading, as opposed to that of a new one.
func (r *goReport) takeHeading(h heading) bool {
	switch {
	case r.confirmed || r.facts.cause() != "" || r.facts.Panic != "":
		return false
	case h.kind == "Exception":
		numbers := strings.Fields(h.text)
		r.noteException(numbers[0], numbers[2])
	case strings.HasPrefix(h.kind, "SIG"):
		r.facts.Signal = fmt.Sprintf("%.*s", longestKept, h.kind)
	default:
		r.facts.Panic = fmt.Sprintf("%.*s", longestKept, h.text)
		r.facts.Raised = h.kind == "panic"
	}
	return true
}

// takeBody reports whether line has the form of those that follow a heading, and notes its facts.
func (r *goReport) takeBody(line string) bool {
	if confirmingPattern().MatchString(line) {
		r.confirmed = true
	} else if !bodyPattern().MatchString(line) && !dumpPattern().MatchString(line) {
		return false
	}
	fields := strings.Fields(line)
	switch {
	case strings.HasPrefix(line, "[signal 0x") && len(fields) > 3:
		r.noteException(fields[1], strings.TrimPrefix(fields[3], "addr="))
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

// noteException takes the code of one of Windows' exceptions, and its second parameter.
func (r *goReport) noteException(code, parameter string) {
	number, _ := strconv.ParseUint(code, 0, 32)
	f := &r.facts
	f.setException(exception(number))
	if f.exception != accessViolation {
		return
	}
	address, err := strconv.ParseUint(parameter, 0, 64)
	if address == math.MaxUint64 {
		f.Wild = true
		return
	}
	f.Address = address
	f.HasAddress = err == nil
}

func (r *goReport) noteSignalDetails(fields []string) {
	f := &r.facts
	wildMarks := []string{"sigcode=128", "code=0x80", "addr=0xb01dfacedebac1e"} // Go makes up the last on macOS.
	f.Wild = f.Wild || slices.ContainsFunc(fields, func(field string) bool { return slices.Contains(wildMarks, field) })
	for _, field := range fields {
		if digits, ok := strings.CutPrefix(field, "addr="); ok && !f.HasAddress {
			address, err := strconv.ParseUint(digits, 0, 64)
			f.Address = address
			f.HasAddress = err == nil
		}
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
		return end.status == goFatalStatus || exceptionOf(end.status) != 0
	case sentFromOutside(end.exit().Signal) && r.facts.Signal == "":
		return false // A driver may print a panic that it has recovered from, but no signal's report.
	default:
		return !r.outlived() // It was killed while dying, or aborted after its report, or its status is lost.
	}
}
