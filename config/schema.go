package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/spell"
)

// anyName stands in a pattern for a name that the user chooses.
const anyName = "*"

// key describes a setting, or a table that means something even when it is empty.
type key struct {
	pattern []string
	// preset is the default, as a user would type it.
	preset string
	// harmless tells whether a file that was merely found may hold the value. Nil allows none.
	harmless func(entry) bool
	set      func(*Settings, entry) error
	// list allows several items, paths separates them as in PATH, and table marks [devices.NAME] and [models.NAME].
	list, paths, table bool
	// whole keeps text from being split as PATH is, which on Windows drops its quotes.
	whole bool
}

type schema []key

func newSchema() schema {
	keys := schema{
		setting("default_device", readDefault, func(s *Settings) *reference { return &s.defaultDevices }).
			many().or("local-task").harmlessIf(plainDevices),
		setting("plugin_dirs", each(readPath), func(s *Settings) *[]string { return &s.plugins.PluginDirs }).manyPaths(),
		setting("log.level", readLevel, func(s *Settings) *hclog.Level { return &s.log.Level }).or("warn").harmlessIf(always),
		setting("log.json", readBool, func(s *Settings) *bool { return &s.log.JSONFormat }).or("false").harmlessIf(always),
	}
	return slices.Concat(keys,
		pluginKeys("drivers", func(s *Settings) map[string]core.PluginConfig { return s.plugins.Drivers }),
		pluginKeys("providers", func(s *Settings) map[string]core.PluginConfig { return s.plugins.Providers }),
		deviceKeys(), compileKeys(), serveKeys(), modelKeys(), interfaceKeys(), servingKeys())
}

func pluginKeys(table string, of func(*Settings) map[string]core.PluginConfig) schema {
	return schema{
		member(table+".*.path", of, readPath, func(p *core.PluginConfig) *string { return &p.Path }),
		member(table+".*.sha256", of, readHash, func(p *core.PluginConfig) *string { return &p.SHA256 }).harmlessIf(always),
	}
}

func deviceKeys() schema {
	of := func(s *Settings) map[string]device { return s.devices }
	return schema{
		declaration("devices.*", of, (*device).declare).harmlessIf(always),
		member("devices.*.driver", of, readDriver, func(d *device) *reference { return &d.driver }).harmlessIf(plainDevices),
		member("devices.*.fallback", of, readReference, func(d *device) *reference { return &d.fallback }).
			many().harmlessIf(plainDevices),
		member("devices.*.providers", of, each(readName), func(d *device) *[]string { return &d.Providers }).many().harmlessIf(always),
		member("devices.*.memory_limit", of, readSize, func(d *device) *int64 { return &d.MemoryLimit }).harmlessIf(always),
		member("devices.*.cpus", of, readCPUs, func(d *device) *[]int { return &d.CPUs }).many().harmlessIf(always),
		update("devices.*.isolation", of, (*device).setIsolation).or("process").harmlessIf(isolated),
		member("devices.*.zero_memory", of, readBool, func(d *device) *bool { return &d.ZeroMemory }).harmlessIf(always),
		member("devices.*.guard_buffers", of, readBool, func(d *device) *bool { return &d.GuardBuffers }).harmlessIf(always),
		member("devices.*.start_timeout", of, readDuration, func(d *device) *time.Duration { return &d.StartTimeout }).
			or("30s").harmlessIf(always),
		member("devices.*.kill_timeout", of, readDuration, func(d *device) *time.Duration { return &d.KillTimeout }).
			or("3s").harmlessIf(always),
		member("devices.*.restart.never", of, readBool, func(d *device) *bool { return &d.Restart.Never }).
			or("false").harmlessIf(always),
		member("devices.*.restart.attempts", of, readCount, func(d *device) *int { return &d.Restart.Attempts }).
			or("8").harmlessIf(always),
		member("devices.*.restart.backoff", of, readDuration, func(d *device) *time.Duration { return &d.Restart.Backoff }).
			or("20ms").harmlessIf(always),
		member("devices.*.restart.cooldown", of, readDuration, func(d *device) *time.Duration { return &d.Restart.Cooldown }).
			or("30s").harmlessIf(always),
		update("devices.*.env.*", of, (*device).setVariable),
		update("devices.*.options.*", of, (*device).setOption).manyPaths().keptWhole().harmlessIf(tuning),
	}
}

// compileKeys does not trust a found file with the cache, since a module in it is a program.
func compileKeys() schema {
	return schema{
		setting("compile.cache_dir", readPath, func(s *Settings) *string { return &s.Compile.CacheDir }),
		setting("compile.cache_limit", readSize, func(s *Settings) *int64 { return &s.Compile.CacheLimit }).harmlessIf(always),
		setting("compile.memory_limit", readSize, func(s *Settings) *int64 { return &s.Compile.MemoryLimit }).harmlessIf(always),
		setting("compile.timeout", readDuration, func(s *Settings) *time.Duration { return &s.Compile.Timeout }).harmlessIf(always),
	}
}

func serveKeys() schema {
	return schema{
		setting("serve.http", readAddress, func(s *Settings) *string { return &s.Serve.HTTP }).or("127.0.0.1:8000"),
		setting("serve.grpc", readAddress, func(s *Settings) *string { return &s.Serve.GRPC }).or("127.0.0.1:8001"),
		setting("serve.tls_cert", readPath, func(s *Settings) *string { return &s.Serve.TLSCert }),
		setting("serve.tls_key", readPath, func(s *Settings) *string { return &s.Serve.TLSKey }),
		setting("serve.token_file", readPath, func(s *Settings) *string { return &s.Serve.TokenFile }),
		setting("serve.model_dir", readPath, func(s *Settings) *string { return &s.Serve.ModelDir }),
		setting("serve.poll_interval", readDuration, func(s *Settings) *time.Duration { return &s.Serve.PollInterval }),
		setting("serve.model_control", readBool, func(s *Settings) *bool { return &s.Serve.ModelControl }),
		setting("serve.queue_depth", readCount, func(s *Settings) *int { return &s.Serve.QueueDepth }).or("128").harmlessIf(always),
		setting("serve.max_request_size", readSize, func(s *Settings) *int64 { return &s.Serve.MaxRequestSize }).
			or("64MiB").harmlessIf(always),
		setting("serve.max_request_memory", readSize, func(s *Settings) *int64 { return &s.Serve.MaxRequestMemory }).
			or("256MiB").harmlessIf(always),
		setting("serve.client_timeout", readDuration, func(s *Settings) *time.Duration { return &s.Serve.ClientTimeout }).
			or("5s").harmlessIf(always),
		setting("serve.request_timeout", readDuration, func(s *Settings) *time.Duration { return &s.Serve.RequestTimeout }).
			or("60s").harmlessIf(always),
		setting("serve.drain_timeout", readDuration, func(s *Settings) *time.Duration { return &s.Serve.DrainTimeout }).
			or("25s").harmlessIf(always),
	}
}

// modelKeys has nothing harmless, since a module is a program.
func modelKeys() schema {
	of := func(s *Settings) map[string]Model { return s.Models }
	return schema{
		declaration("models.*", of, func(*Model, entry) error { return nil }),
		member("models.*.path", of, readPath, func(m *Model) *string { return &m.Path }),
		member("models.*.function", of, readText, func(m *Model) *string { return &m.Function }),
		member("models.*.device", of, each(readText), func(m *Model) *[]string { return &m.Devices }).many(),
		member("models.*.parameters", of, each(readParameters), func(m *Model) *[]Parameters { return &m.Parameters }).many(),
		member("models.*.instances", of, readCount, func(m *Model) *int { return &m.Instances }).or("1"),
		member("models.*.spare", of, readBool, func(m *Model) *bool { return &m.Spare }).or("true"),
		member("models.*.zero_memory", of, readBool, func(m *Model) *bool { return &m.ZeroMemory }),
		member("models.*.shapes", of, each(readText), func(m *Model) *[]string { return &m.Shapes }).many(),
		member("models.*.compile_flags", of, each(readText), func(m *Model) *[]string { return &m.CompileFlags }).many(),
		member("models.*.recipe", of, readText, func(m *Model) *string { return &m.Recipe }),
	}
}

// setting describes a key that fills one field.
func setting[T any](pattern string, read reader[T], field func(*Settings) *T) key {
	return key{
		pattern: strings.Split(pattern, "."),
		set: func(s *Settings, e entry) (err error) {
			*field(s), err = read(e)
			return err
		},
	}
}

// member describes a key that fills one field of a named table.
func member[Table, T any](pattern string, of func(*Settings) map[string]Table, read reader[T], field func(*Table) *T) key {
	return update(pattern, of, func(table *Table, e entry) (err error) {
		*field(table), err = read(e)
		return err
	})
}

func declaration[Table any](pattern string, of func(*Settings) map[string]Table, declare func(*Table, entry) error) key {
	k := update(pattern, of, declare)
	k.table = true
	return k
}

func update[Table any](pattern string, of func(*Settings) map[string]Table, change func(*Table, entry) error) key {
	return key{
		pattern: strings.Split(pattern, "."),
		set: func(s *Settings, e entry) error {
			name := e.Path[1]
			if err := checkName(name); err != nil {
				return err
			}
			table := of(s)[name]
			err := change(&table, e)
			of(s)[name] = table
			return err
		},
	}
}

// or gives the key a default.
func (k key) or(preset string) key {
	k.preset = preset
	return k
}

// many lets the key take a list.
func (k key) many() key {
	k.list = true
	return k
}

// manyPaths lets the key take a list that is separated as in PATH.
func (k key) manyPaths() key {
	k.list = true
	k.paths = true
	return k
}

// keptWhole passes text on as it was written.
func (k key) keptWhole() key {
	k.whole = true
	return k
}

// harmlessIf lets a file that was only found in the working folder set the values that pass test.
func (k key) harmlessIf(test func(entry) bool) key {
	k.harmless = test
	return k
}

// under reports whether the key is path, or lies in the table at path.
func (k key) under(path []string) bool {
	return len(path) <= len(k.pattern) && slices.EqualFunc(k.pattern[:len(path)], path, func(want, name string) bool {
		return want == anyName || want == name
	})
}

// find returns the key at path, or nil.
func (s schema) find(path []string) *key {
	for i, k := range s {
		if len(k.pattern) == len(path) && k.under(path) {
			return &s[i]
		}
	}
	return nil
}

// children returns the names that the table at path may hold, or none if path is no table.
func (s schema) children(path []string) []string {
	var names []string
	for _, k := range s {
		if len(k.pattern) > len(path) && k.under(path) && !slices.Contains(names, k.pattern[len(path)]) {
			names = append(names, k.pattern[len(path)])
		}
	}
	return names
}

// unknown explains that the table holds no such name. A name that is valid in another table is likely misplaced.
func (s schema) unknown(table []string, name string) error {
	siblings := s.children(table)
	if len(siblings) == 0 {
		return fmt.Errorf("%s is not a table", strings.Join(table, "."))
	}
	if len(table) == 2 && table[0] == "devices" && slices.Contains(tuningOptions(), name) {
		return fmt.Errorf("unknown key; it is a driver's option, so put it under [devices.%s.options]", table[1])
	}
	for _, k := range s {
		last := len(k.pattern) - 1
		if spell.Nearest(name, siblings) == "" && (name == k.pattern[last] || name == strings.Join(k.pattern, "_")) {
			return fmt.Errorf("unknown key; did you mean %s?", strings.ReplaceAll(strings.Join(k.pattern, "."), anyName, "NAME"))
		}
	}
	return errors.New("unknown key; " + spell.Hint(name, siblings))
}
