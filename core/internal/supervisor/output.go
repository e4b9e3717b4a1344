package supervisor

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/internal/plugin/wire"
)

const (
	keptLines   = 8
	longestKept = 300
)

// Output is where the words of a plugin go.
type Output struct {
	Logger hclog.Logger
	// Stdout and Stderr get what it prints, unchanged unless it is confined. If one is nil, the lines of that stream are logged.
	Stdout, Stderr io.Writer
}

// printer passes on the text of one stream.
type printer struct {
	writer io.Writer
	logger hclog.Logger
	last   *lastLines
	// ration is nil unless the plugin is confined.
	ration *ration
}

// mayPassOn takes from the plugin's ration, if it has one.
func (p printer) mayPassOn(size int) bool {
	if p.ration == nil {
		return true
	}
	allowed, firstRefusal := p.ration.take(size, time.Now())
	if firstRefusal {
		p.logger.Warn("the plugin prints more than a sandbox allows, so some of its text is dropped")
	}
	return allowed
}

func (p printer) print(line string) {
	if line == "" {
		return
	}
	passOn := p.mayPassOn(len(line))
	if p.ration != nil {
		line = wire.Printable(line)
	}
	if p.writer != nil && passOn {
		_, _ = io.WriteString(p.writer, line) // A plugin must run on when the reader of its text has gone.
	}
	text := plain(line)
	if strings.TrimSpace(text) == "" {
		return
	}
	if p.writer == nil && passOn {
		p.logger.Info(text)
	}
	p.last.add(text)
}

// plain returns a line without its ending, and fit to be part of an error or a log.
func plain(line string) string { return wire.Clip(strings.TrimRight(line, "\r\n")) }

// oneLine keeps a plugin's text from passing for another's.
func oneLine(text string) string { return wire.Clip(strings.ReplaceAll(text, "\n", " ")) }

// lastLines keeps the end of what a plugin has said, for the report of its crash.
type lastLines struct {
	mu    sync.Mutex // Guards lines.
	lines []string
}

func (l *lastLines) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lines) == keptLines {
		l.lines = l.lines[1:]
	}
	l.lines = append(l.lines, fmt.Sprintf("%.*s", longestKept, line))
}

func (l *lastLines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "\n")
}
