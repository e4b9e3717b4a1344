package supervisor

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
)

const nativeReport = `SIGSEGV: segmentation violation
PC=0x7f2 m=5 sigcode=1 addr=0x4400
signal arrived during cgo execution

goroutine 7 gp=0x1 m=5 [syscall, locked to thread]:
runtime.cgocall(0x1, 0x2)
	cgocall.go:167 +0x4b
rsp    0x7f00
`

const (
	goPanic = "panic: oh dear\n\ngoroutine 1 [running]:\nmain.main()\n"
	logged  = `{"@level":"error","@message":"the bus is slow","lane":3}` + "\n" + `{"@level":"debug","@message":"chatter"}` + "\n"
)

var (
	goFatal = ending{known: true, status: goFatalStatus}
	killed  = ending{known: true, signal: "SIGKILL", status: -1, killReason: "it was slow"}
)

// listener is a sink with what it has passed on.
type listener struct {
	stderrSink
	shown strings.Builder
	last  lastLines
}

func listen(text string) *listener {
	l := new(listener)
	l.printer = printer{writer: &l.shown, logger: hclog.NewNullLogger(), last: &l.last}
	l.write(text)
	return l
}

func (l *listener) write(text string) {
	for line := range strings.Lines(text) {
		l.take(line)
	}
}

func TestExitsAreToldApart(t *testing.T) {
	const warning = "fatal error: a library's warning\n"
	manyLines := strings.Repeat("\t"+strings.Repeat("detail ", 200)+"\n", 1000)
	for name, c := range map[string]struct {
		stderr string
		end    ending
		text   string
		fault  bool
		shown  string
	}{
		"a native fault":             {nativeReport, goFatal, "died of SIGSEGV at address 0x4400", true, ""},
		"killed while dying":         {nativeReport, killed, "died of SIGSEGV at address 0x4400", true, ""},
		"a fault with no status":     {nativeReport, ending{}, "died of SIGSEGV at address 0x4400", true, ""},
		"a fault after a warning":    {warning + "more\n" + nativeReport, goFatal, "died of SIGSEGV at address 0x4400", true, warning + "more\n"},
		"a fault straight after one": {warning + nativeReport, goFatal, "died of SIGSEGV at address 0x4400", true, warning},
		"a fault in mid-line":        {"step 3" + nativeReport, goFatal, "died of SIGSEGV at address 0x4400", true, "step 3"},
		"a panic after a variable":   {"SIGMA: 0.5 " + goPanic, goFatal, "panicked: oh dear", true, "SIGMA: 0.5 "},
		"a fault after a recovery":   {goPanic + nativeReport, goFatal, "died of SIGSEGV at address 0x4400", true, goPanic},
		"a wild address":             {"SIGSEGV: segmentation violation\nPC=0x1 m=0 sigcode=128 addr=0x0\n", goFatal, "died of SIGSEGV at an address beyond", true, ""},
		"a bad instruction":          {"SIGILL: illegal instruction\nPC=0x1 m=0 sigcode=2\ninstruction bytes: 0xf\n", goFatal, "died of SIGILL", true, ""},
		"a fault in Go": {
			"unexpected fault address 0x8\nfatal error: fault\n[signal SIGBUS: bus error code=0x2 addr=0x8 pc=0x1]\n",
			goFatal, "died of SIGBUS at address 0x8", true, "",
		},
		"a panic in mid-line":      {"step 3" + goPanic, goFatal, "panicked: oh dear", true, "step 3"},
		"a compiler's words":       {"a.c:1: fatal error: no\n", killed, "was killed", false, "a.c:1: fatal error: no\n"},
		"killed after a recovery":  {goPanic, killed, "was killed because it was slow", false, goPanic},
		"ended after a recovery":   {goPanic, ending{known: true, signal: "SIGTERM"}, "died of SIGTERM", false, goPanic},
		"a long false report":      {warning + manyLines, killed, "was killed", false, warning + manyLines},
		"a panic":                  {goPanic, goFatal, "panicked: oh dear", true, ""},
		"an exit after a recovery": {goPanic, ending{known: true, status: 3}, "exited with status 3", true, goPanic},
		"an exit after a warning":  {warning, goFatal, "exited with status 2", true, warning},
		"an exit before a kill":    {"", ending{known: true, status: 7, killReason: "it came too late"}, "exited with status 7", true, ""},
		"killed from outside":      {warning, ending{known: true, signal: "SIGKILL"}, "died of SIGKILL", false, warning},
		"killed after a warning":   {"SIGPIPE: a library's note\n", killed, "was killed because it was slow", false, "SIGPIPE: a library's note\n"},
		"killed with no status":    {"", ending{killReason: "it was slow"}, "was killed because it was slow", false, ""},
		"no status":                {"", ending{}, "ended, with a status that is lost", false, ""},
	} {
		l := listen(c.stderr)
		exit := l.exit(c.end)
		if !strings.HasPrefix(exit.String(), c.text) || exit.Fault != c.fault || l.shown.String() != c.shown {
			t.Errorf("%s: got %q, fault %v, and it showed %q", name, exit, exit.Fault, l.shown.String())
		}
	}
}

func TestCrashReportHasTheLastWords(t *testing.T) {
	l := listen("loading kernels\n" + logged + nativeReport)
	if exit := l.exit(goFatal); exit.StackPointer != 0x7f00 || l.last.String() != "loading kernels\nthe bus is slow lane 3" {
		t.Errorf("got %#v and %q", exit, l.last.String())
	}
}

func TestADumpOfTheStackLeavesTheLastWords(t *testing.T) {
	const cause = "runtime/cgo: pthread_create failed"
	dump := "stack: frame={sp:0x7f00, fp:0x0} stack=[0x7000,0x8000)\n" +
		"                   7 6 5 4  3 2 1 0   f e d c  b a 9 8  0123456789abcdef\n" +
		strings.Repeat("00007f9200007f00: 00000000 00000000  00000000 00000000  ................\n", 30) +
		"                  ^ <SP>\n"
	l := listen(cause + "\n" + nativeReport + dump)
	l.exit(goFatal)
	if l.last.String() != cause {
		t.Errorf("the last words are %q", l.last.String())
	}
}

func TestAHeadingAloneIsShownAtAPause(t *testing.T) {
	heading, rest, _ := strings.Cut(nativeReport, "\n")
	l := listen(heading + "\n")
	l.pause()
	if l.shown.String() != heading+"\n" {
		t.Errorf("it showed %q", l.shown.String())
	}
	l.write(rest)
	if exit := l.exit(goFatal); exit.Signal != "SIGSEGV" || exit.Address != 0x4400 {
		t.Errorf("the pause spoilt the report: %#v", exit)
	}
}

func TestAReportThatIsOutlivedIsPassedOn(t *testing.T) {
	l := listen(goPanic)
	if !l.pause() || l.shown.Len() > 0 {
		t.Errorf("it was not held: %q", l.shown.String())
	}
	l.report.began = time.Now().Add(-2 * dyingTime)
	if l.pause() || l.shown.String() != goPanic {
		t.Errorf("it showed %q", l.shown.String())
	}
}

func FuzzStderr(f *testing.F) {
	f.Add(logged + goPanic + nativeReport)
	f.Add(strings.Repeat("x\x1b", 20000) + strings.Repeat("\ny", 100))
	f.Fuzz(func(t *testing.T, stderr string) {
		l := listen(stderr)
		if text := l.exit(goFatal).String() + l.last.String(); len(text) > 2*longestLine || strings.Contains(text, "\x1b") {
			t.Errorf("the report is %q", text)
		}
	})
}

// FuzzConfinedOutput checks what a hostile plugin can put into the host's terminal and log.
func FuzzConfinedOutput(f *testing.F) {
	f.Add(logged + goPanic + nativeReport)
	f.Add(`{"@level":"warn","@message":"a\nb","k\u001b\n":{"x":["\u001b\n"]},"v":"\u009b"}` + "\n\x1b[2J\r\u009b\n")
	f.Fuzz(func(t *testing.T, stderr string) {
		var log strings.Builder
		l := new(listener)
		l.printer = printer{writer: &l.shown, logger: hclog.New(&hclog.LoggerOptions{Output: &log}), last: &l.last, ration: new(ration)}
		l.write(stderr)
		l.exit(killed)
		if text := l.shown.String() + log.String(); strings.ContainsAny(text, "\x1b\r\u009b") {
			t.Errorf("it passed on %q", text)
		}
		if strings.Count(log.String(), "\n") > strings.Count(stderr, "{")+1 {
			t.Errorf("it logged more lines than entries: %q", log.String())
		}
	})
}

func TestRationRefillsWithTime(t *testing.T) {
	var r ration
	now := time.Now()
	takeAll := func() (taken, warnings int) {
		for range 2000 {
			allowed, firstRefusal := r.take(1024-64, now)
			if allowed {
				taken++
			}
			if firstRefusal {
				warnings++
			}
		}
		return taken, warnings
	}
	if taken, warnings := takeAll(); taken != rationBurst>>10 || warnings != 1 {
		t.Errorf("at first it took %d KiB, with %d warnings", taken, warnings)
	}
	now = now.Add(2 * time.Second)
	if taken, warnings := takeAll(); taken != 2*rationRate>>10 || warnings != 0 {
		t.Errorf("after two seconds it took %d KiB, with %d warnings", taken, warnings)
	}
}
