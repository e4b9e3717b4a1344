package model

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/trust"
	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
)

const (
	defaultMaxSequences    = 64
	defaultSequenceTimeout = time.Minute
)

// Config says what one version of a model is, and where it runs.
type Config struct {
	Name    string
	Version int
	// Model has the file as its Path. Its devices and its settings for compiling are in force as Runtime and Compile.
	config.Model
	// Folder is the version's own, or empty.
	Folder  string
	Runtime core.Config
	// Compile is used if Path is a model file.
	Compile compile.Options
}

// Same reports whether a loaded version can stand for another with these settings.
func (c Config) Same(other Config) bool { return reflect.DeepEqual(c.essence(), other.essence()) }

// essence leaves out where output goes, and what only matters for the choice and the start of versions.
func (c Config) essence() Config {
	c.Runtime.Logger = nil
	c.Runtime.Stdout = nil
	c.Runtime.Stderr = nil
	c.Compile = compile.Options{}
	c.Versions = nil
	c.KeepVersions = 0
	c.SkipWarmUp = false
	return c.withDefaults()
}

func (c Config) withDefaults() Config {
	c.Instances = cmp.Or(c.Instances, 1)
	c.MaxSequences = cmp.Or(c.MaxSequences, defaultMaxSequences)
	c.SequenceTimeout = cmp.Or(c.SequenceTimeout, defaultSequenceTimeout)
	return c
}

// compiled compiles the model file for its first device. The caller closes the result.
func (c Config) compiled(ctx context.Context) (*compile.Compiled, error) {
	if err := trust.CheckModel(c.Path, c.Runtime.Devices); err != nil {
		return nil, err
	}
	c.Runtime.Lazy = true
	runtime, err := core.Open(ctx, c.Runtime)
	if err != nil {
		return nil, err
	}
	defer runtime.Close()
	c.Compile.Device = runtime.Devices()[0]
	return compile.Open(ctx, c.Path, c.Compile)
}

// Shared is what every model of a server has in common.
type Shared struct {
	QueueDepth int
	// Timeout is the longest that a request may take.
	Timeout time.Duration
	// Budget is charged for the copies that batches make.
	Budget *budget.Budget
	Memory *Memory
}
