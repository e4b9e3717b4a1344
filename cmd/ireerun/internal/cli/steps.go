package cli

import (
	"fmt"
	"io"
)

// steps shows the long steps of a compilation: a line for each, and on a terminal a clock below it.
type steps struct {
	app     *app
	verbose bool
	// stop erases the clock of the step under way, if there is one.
	stop func()
}

func (a *app) newSteps(verbose bool) *steps { return &steps{app: a, verbose: verbose} }

func (s *steps) begin(step string) {
	s.end()
	s.print(step)
	if !s.verbose {
		s.stop = showProgress(s.app.stderr, func() string { return "  working" })
	}
}

func (s *steps) print(step string) {
	fmt.Fprintf(s.app.stderr, "%s: %s\n", s.app.name, printable(step))
}

func (s *steps) end() {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// log returns where the tools' output goes, or nil.
func (s *steps) log() io.Writer {
	if s.verbose {
		return s.app.stderr
	}
	return nil
}
