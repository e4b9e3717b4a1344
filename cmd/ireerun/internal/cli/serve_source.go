package cli

import (
	"slices"
	"sync/atomic"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/catalog"
	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/config"
)

// modelSource finds a server's models, with the flags of its command line and the settings that were last read.
type modelSource struct {
	app       *app
	overrides []config.Value
	flags     catalog.Flags
	compiling *modelFlags
	settings  atomic.Pointer[config.Settings]
}

// Reread takes up the settings of models and devices. Those under [serve] stay as they were at the start.
func (s *modelSource) Reread() error {
	settings, err := s.app.loadSettings(s.overrides...)
	if err != nil {
		return err
	}
	if first := s.settings.Load(); first != nil {
		if settings.Serve != first.Serve {
			first.Logger.Warn("the settings under [serve] have changed, which takes effect only when the server is restarted")
		}
		settings.Serve = first.Serve
		settings.Logger = first.Logger
	}
	s.settings.Store(settings)
	return nil
}

func (s *modelSource) Scan() ([]catalog.Entry, error) {
	entries, err := catalog.Scan(s.settings.Load(), s.flags)
	for _, entry := range entries {
		for i := range entry.Versions {
			version := &entry.Versions[i]
			s.app.showPluginOutput(&version.Runtime)
			s.app.protections.Apply(version.Runtime.Devices)
			steps := s.app.newSteps(s.compiling.verbose)
			version.Compile.Progress = steps.print
			version.Compile.Log = steps.log()
			version.Compile.NoCache = s.compiling.noCache
		}
	}
	return entries, err
}

// mayCompile reports false only if a scan finds nothing but modules.
func (s *modelSource) mayCompile() bool {
	isModelFile := func(v catalog.Version) bool { return compile.IsModel(v.Path) }
	entries, err := s.Scan()
	return err != nil || slices.ContainsFunc(entries, func(entry catalog.Entry) bool {
		return entry.Err != nil || slices.ContainsFunc(entry.Versions, isModelFile)
	})
}
