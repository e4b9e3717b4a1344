package supervisor

import (
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/plugin/plugintest"
)

// Go's runtime writes a line of its report in several pieces.
func TestFlushSplitsNoLineOfACrashReport(t *testing.T) {
	l := listen("")
	s, far, err := newStream(l)
	plugintest.Check(t, err)
	heading, rest, _ := strings.Cut(strings.TrimSuffix(nativeReport, "\n"), "\n")
	for _, piece := range append([]string{heading + "\n"}, strings.Split(rest, "")...) {
		_, err := far.WriteString(piece)
		plugintest.Check(t, err)
		s.flush()
	}
	plugintest.Check(t, far.Close())
	s.run()
	if exit := l.exit(goFatal); exit.Address != 0x4400 || exit.StackPointer != 0x7f00 {
		t.Errorf("the flushes spoilt the report: %#v", exit)
	}
}
