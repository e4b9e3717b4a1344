package supervisor

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// stderrSink sorts a plugin's standard error into log entries, Go's crash report, and text to pass on.
type stderrSink struct {
	printer printer
	// report is nil unless the latest lines may be one.
	report *goReport
}

func (s *stderrSink) take(line string) {
	s.dismissOutlivedReport()
	text := plain(line)
	switch {
	case s.takeLogEntry(text):
	case s.takeReportLine(text):
		s.report.held.WriteString(line)
		if s.report.held.Len() > longestHeld {
			s.passOnHeld()
		}
	default:
		s.pause()
		s.printer.print(line)
	}
}

// pause passes on a heading that nothing has confirmed. Its facts stay, in case the rest is only slow to come.
func (s *stderrSink) pause() (holding bool) {
	s.dismissOutlivedReport()
	if s.report != nil && !s.report.confirmed {
		s.passOnHeld()
	}
	return s.report != nil && s.report.confirmed
}

// needsWholeLine holds during a report, since Go's runtime writes a fact's name and its value separately.
func (s *stderrSink) needsWholeLine() bool { return s.report != nil && !s.report.outlived() }

func (s *stderrSink) takeReportLine(line string) bool {
	if s.report != nil && s.report.takeBody(line) {
		return true
	}
	h, ok := findHeading(line)
	if ok && (s.report == nil || !s.report.takeHeading(h)) {
		s.dismissReport()
		s.report = &goReport{began: time.Now(), before: h.before}
		s.report.takeHeading(h)
	}
	return ok
}

func (s *stderrSink) passOnHeld() {
	for line := range strings.Lines(s.report.held.String()) {
		s.printer.print(line)
	}
	s.report.held.Reset()
	s.report.before = ""
}

// dismissReport passes on lines that only looked like a crash report.
func (s *stderrSink) dismissReport() {
	if s.report != nil {
		s.passOnHeld()
		s.report = nil
	}
}

func (s *stderrSink) dismissOutlivedReport() {
	if s.report != nil && s.report.outlived() {
		s.dismissReport()
	}
}

func (s *stderrSink) takeLogEntry(line string) bool {
	var entry map[string]any
	if !strings.HasPrefix(line, "{") || json.Unmarshal([]byte(line), &entry) != nil || entry["@message"] == nil {
		return false
	}
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		if !strings.HasPrefix(key, "@") {
			pairs = append(pairs, s.logText(key), s.logValue(entry[key]))
		}
	}
	level, message := hclog.LevelFromString(fmt.Sprint(entry["@level"])), s.logText(fmt.Sprint(entry["@message"]))
	if s.printer.mayPassOn(len(line)) {
		s.printer.logger.Log(level, message, pairs...)
	}
	if level >= hclog.Error {
		s.printer.last.add(plain(fmt.Sprintln(append([]any{message}, pairs...)...)))
	}
	return true
}

// logText keeps a confined plugin's entry on one line.
func (s *stderrSink) logText(text string) string {
	if s.printer.ration != nil {
		return oneLine(text)
	}
	return wire.Clip(text)
}

// logValue leaves only numbers and booleans of a confined plugin's as they are.
func (s *stderrSink) logValue(value any) any {
	switch value.(type) {
	case float64, bool:
		return value
	}
	if s.printer.ration == nil {
		return value
	}
	return s.logText(fmt.Sprint(value))
}

// exit joins what the process wrote with what the system says. Nothing is taken after it.
func (s *stderrSink) exit(end ending) Exit {
	report := s.report
	if report == nil || !report.explains(end) {
		s.dismissReport()
		return end.exit()
	}
	s.printer.print(report.before)
	s.printer.logger.Debug(wire.Clip(report.held.String()))
	exit := report.facts
	exit.Status = end.status
	exit.Fault = !sentFromOutside(exit.Signal)
	return exit
}
