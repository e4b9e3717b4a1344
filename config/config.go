// Package config turns a file, IREERUN_* variables and flags into the plain structs that package core takes.
//
//	settings, err := config.Load(config.Sources{File: "devices.toml"})
//	devices, err := settings.Runtime() // Or Runtime("small"), Runtime("hip://1").
//	runtime, err := core.Open(ctx, devices)
//
// docs/configuration.md lists the keys. Errors say where the setting came from, and match [core.ErrInvalidArgument]
// or [core.ErrNotFound]. Structs may gain fields, so build them with field names.
package config

import (
	"cmp"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core"
)

// Sources says what [Load] reads beside the environment. The zero value is ready to use.
type Sources struct {
	// File is a .toml, .yaml, .yml or .json file, which is trusted to start programs. If it is empty, Load takes the
	// first of $IREERUN_CONFIG, ireerun.EXT in the working folder, and ireerun/config.EXT in the user's config folder.
	File string
	// Overrides win over the file and the environment, and later ones over earlier ones.
	Overrides []Value
	// LogOutput is where [Settings.Logger] writes. Nil means standard error.
	LogOutput io.Writer
}

// Value is one setting, as a user would type it.
type Value struct {
	// Key is a dotted path, such as devices.small.memory_limit.
	Key string `json:"key"`
	// Value separates the items of a list with commas, and paths as in PATH.
	Value string `json:"value"`
	// Source is a file's path, a variable's or a flag's name, or "default".
	Source string `json:"source"`
}

// Settings are the merged and checked settings. Their methods are safe for many goroutines.
type Settings struct {
	// File is the absolute path of the file that was read, or empty.
	File string
	// Logger follows log.level and log.json.
	Logger hclog.Logger
	// Serve and Models are for the inference server.
	Serve  Serve
	Models map[string]Model
	// Compile has the cache and the limits of the [compile] table.
	Compile compile.Options

	values         []entry
	log            hclog.LoggerOptions
	defaultDevices reference
	plugins        core.Config
	devices        map[string]device
}

// Serve is the [serve] table, with its defaults filled in.
type Serve struct {
	// HTTP and GRPC are the addresses to listen on. An empty one is not served.
	HTTP, GRPC string
	// TLSCert, TLSKey, TokenFile and ModelDir are absolute paths, or empty.
	TLSCert, TLSKey, TokenFile, ModelDir string
	// PollInterval is how often the models' files are looked at, or 0 for only on a signal.
	PollInterval time.Duration
	// ModelControl lets clients load and unload the models of ModelDir.
	ModelControl bool
	// QueueDepth is how many requests may wait for one model.
	QueueDepth int
	// MaxRequestSize bounds the bytes of one request, and MaxRequestMemory those that all requests and responses hold.
	MaxRequestSize, MaxRequestMemory int64
	// ClientTimeout bounds the wait for a client that is slow to send or to read.
	ClientTimeout time.Duration
	// RequestTimeout bounds one request, and DrainTimeout the wait for those under way at shutdown.
	RequestTimeout, DrainTimeout time.Duration
}

// Model is a [models.NAME] table.
type Model struct {
	// Path is the absolute path of the .vmfb, the model file or its folder. It is empty if the model is named elsewhere.
	Path string
	// Function is the export to call, or empty.
	Function string
	// Devices are what to pass to [Settings.Runtime].
	Devices    []string
	Parameters []Parameters
	// Instances is how many requests run side by side, each on plugin processes of its own.
	Instances int
	// Spare allows one more instance while the others are stuck.
	Spare bool
	// ZeroMemory sets the field of that name on each of the model's devices.
	ZeroMemory bool
	// Interface is the argument of [core.WithInterface], from the tables inputs, outputs and dims.
	Interface core.Interface
	// Shapes, CompileFlags and Recipe are the [compile.Options] of a model that has to be compiled.
	Shapes, CompileFlags []string
	Recipe               string

	// The fields below are zero if they are not set. docs/configuration.md has the server's defaults.

	// Versions are the only ones that may be served, and KeepVersions is how many are, from the highest down.
	Versions     []int
	KeepVersions int
	// SkipWarmUp lets a new version take over without a first call.
	SkipWarmUp bool
	// MaxBatchSize is the most rows that requests are joined into, and MaxBatchDelay how long one waits for others.
	MaxBatchSize  int
	MaxBatchDelay time.Duration
	// Pads has the values that inputs are lengthened with, as they were written. Its keys are like those of Interface.Inputs.
	Pads map[string]string
	// MaxSequences bounds the sequences that are open, and SequenceTimeout the time for which one may be idle.
	MaxSequences    int
	SequenceTimeout time.Duration
}

// Parameters are the arguments of [core.WithParameters]. Path is absolute.
type Parameters struct{ Scope, Path string }

// Load reads the file, if there is one, then the IREERUN_* variables, then the overrides. It starts no program.
// A variable that names no setting is logged as a warning, since orchestrators make up such names for services.
func Load(sources Sources) (*Settings, error) {
	file, err := findFile(sources.File)
	if err != nil {
		return nil, err
	}
	merged := newLayers()
	if err := merged.addFile(file); err != nil {
		return nil, err
	}
	warnings, err := merged.addEnvironment()
	if err != nil {
		return nil, err
	}
	if err := merged.addOverrides(sources.Overrides); err != nil {
		return nil, err
	}
	s := &Settings{
		File:    file.path,
		Models:  map[string]Model{},
		values:  merged.withDefaults(),
		devices: map[string]device{},
		log:     hclog.LoggerOptions{Name: "ireerun", Output: cmp.Or[io.Writer](sources.LogOutput, os.Stderr)},
		plugins: core.Config{Drivers: map[string]core.PluginConfig{}, Providers: map[string]core.PluginConfig{}},
	}
	if err := s.apply(merged.keys); err != nil {
		return nil, err
	}
	s.Logger = hclog.New(&s.log)
	for _, warning := range warnings {
		s.Logger.Warn(warning)
	}
	return s, nil
}

func (s *Settings) apply(keys schema) error {
	for _, e := range s.values {
		if err := keys.find(e.Path).set(s, e); err != nil {
			return e.fail(err)
		}
	}
	return s.checkOptions()
}

// Values returns the settings in force, defaults included, sorted by key. A driver's own defaults are not among them.
func (s *Settings) Values() []Value {
	if s == nil {
		return nil
	}
	var values []Value
	for _, e := range s.values {
		if !e.Table {
			values = append(values, Value{Key: e.key(), Value: e.String(), Source: e.Source})
		}
	}
	return values
}

// DeviceNames returns the names of the configured devices, sorted.
func (s *Settings) DeviceNames() []string {
	if s == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(s.devices))
}
