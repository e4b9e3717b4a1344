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
	if s.report != nil && s.report.outlived() {
		s.dismissReport()
	}
	if s.takeLogEntry(plain(line)) {
		return
	}
	if at := signalHeadingIn(line); at > 0 { // A kernel's last text had no newline.
		s.take(line[:at])
		line = line[at:]
	}
	if s.takeReportLine(line) {
		return
	}
	s.pause()
	s.printer.print(line)
}

// pause passes on a heading that nothing has confirmed.
func (s *stderrSink) pause() {
	if s.report == nil || s.report.confirmed {
		return
	}
	for _, line := range s.report.lines {
		s.printer.print(line)
	}
	s.report.lines = nil // Its facts stay, in case the rest of a true report is only slow to come.
}

func (s *stderrSink) takeReportLine(line string) bool {
	text := plain(line)
	if kind, rest, ok := reportHeading(text); ok {
		if s.report == nil || !s.report.takeHeading(kind, rest) {
			s.dismissReport()
			s.report = &goReport{began: time.Now()}
			s.report.takeHeading(kind, rest)
		}
	} else if s.report == nil || !s.report.takeBody(text) {
		return false
	}
	s.report.hold(line)
	return true
}

// dismissReport passes on lines that only looked like a crash report.
func (s *stderrSink) dismissReport() {
	if s.report == nil {
		return
	}
	for _, line := range s.report.lines {
		s.printer.print(line)
	}
	s.report = nil
}

func (s *stderrSink) takeLogEntry(line string) bool {
	var entry map[string]any
	if !strings.HasPrefix(line, "{") || json.Unmarshal([]byte(line), &entry) != nil || entry["@message"] == nil {
		return false
	}
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		if !strings.HasPrefix(key, "@") {
			pairs = append(pairs, key, entry[key])
		}
	}
	level, message := hclog.LevelFromString(fmt.Sprint(entry["@level"])), wire.Clip(fmt.Sprint(entry["@message"]))
	s.printer.logger.Log(level, message, pairs...)
	if level >= hclog.Error {
		s.printer.last.add(plain(fmt.Sprintln(append([]any{message}, pairs...)...)))
	}
	return true
}

// exit joins what the process wrote with what the system says. Nothing is taken after it.
func (s *stderrSink) exit(end ending) Exit {
	report := s.report
	if report == nil || !report.explains(end) {
		s.dismissReport()
		return end.exit()
	}
	for _, line := range report.lines {
		s.printer.logger.Debug(plain(line))
	}
	exit := report.facts
	exit.Status = end.status
	exit.Fault = !sentFromOutside(exit.Signal)
	return exit
}
