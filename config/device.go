package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/options"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// device is a [devices.NAME] table.
type device struct {
	core.DeviceConfig
	driver, fallback reference
}

// reference is a setting that names devices or drivers.
type reference struct {
	names  []string
	origin string
}

func readReference(e entry) (reference, error) {
	names, err := each(readURI)(e)
	return reference{names, e.origin()}, err
}

func readDefault(e entry) (reference, error) {
	if len(e.Items) == 0 {
		return reference{}, errors.New("this names no device; leave it out for local-task")
	}
	return readReference(e)
}

func readDriver(e entry) (reference, error) {
	if strings.Contains(e.String(), ",") && !strings.Contains(e.String(), "://") {
		return reference{}, errors.New("this takes one driver; list the others under fallback")
	}
	return readReference(e)
}

func readURI(e entry) (string, error) {
	uri := strings.TrimSpace(e.String())
	if checkName(driverOf(uri)) != nil {
		return "", fmt.Errorf("%q is neither a name such as local-task nor a URI such as hip://1", uri)
	}
	return uri, nil
}

func driverOf(uri string) string {
	driver, _, _ := strings.Cut(uri, "://")
	return driver
}

// declare comes before the table's keys. A table that names no driver sets up the driver of its own name.
func (d *device) declare(e entry) error {
	d.Name = e.Path[1]
	d.Origin = e.origin()
	d.driver = reference{[]string{d.Name}, e.origin() + " sets no driver"}
	return nil
}

func (d *device) setIsolation(e entry) error {
	isolation, err := readIsolation(e)
	d.InProcess = isolation == "none"
	d.Sandbox = isolation == "sandbox"
	return err
}

func (d *device) setVariable(e entry) error {
	name := e.Path[3]
	if name == "" || strings.Contains(name, "=") {
		return fmt.Errorf("%q cannot name a variable", name)
	}
	d.Env = append(d.Env, name+"="+e.String())
	return nil
}

func (d *device) setOption(e entry) error {
	if d.Options == nil {
		d.Options = map[string]string{}
	}
	d.Options[e.Path[3]] = e.String()
	if e.Dir != "" {
		d.Dir = e.Dir
	}
	return nil
}

func (s *Settings) search() discovery.Search {
	search := discovery.Search{Dirs: s.plugins.PluginDirs, Known: map[discovery.Key]discovery.Binary{}}
	for name, plugin := range s.plugins.Drivers {
		search.Known[discovery.Key{Kind: discovery.Driver, Name: name}] = discovery.Binary(plugin)
	}
	return search
}

// checkOptions checks those of embedded drivers. Core checks the others, when their drivers have described them.
func (s *Settings) checkOptions() error {
	embedded := discovery.Embedded(discovery.Driver)
	for _, e := range s.values {
		if len(e.Path) != 4 || e.Path[2] != "options" {
			continue
		}
		key := discovery.Key{Kind: discovery.Driver, Name: driverOf(s.devices[e.Path[1]].driver.names[0])}
		if !slices.ContainsFunc(embedded, func(plugin discovery.Entry) bool { return plugin.Key == key }) {
			continue
		}
		if plugin, _ := s.search().Find(key); plugin.Embedded != nil { // Unless a binary replaces it.
			if _, err := options.Resolve(plugin.Embedded.Info(), map[string]string{e.Path[3]: e.String()}, ""); err != nil {
				return e.fail(err)
			}
		}
	}
	return nil
}

// Runtime returns the configuration for [core.Open] with the given devices, or with those of default_device.
// Each is a configured device's name, a driver's name or a URI. The result is the caller's to change.
// Embed any drivers first, since a name that is none of these is an error.
func (s *Settings) Runtime(devices ...string) (core.Config, error) {
	if s == nil {
		return core.Config{}, status.Errorf(status.InvalidArgument, "the settings are nil; get them from config.Load")
	}
	wanted := reference{names: devices}
	if len(devices) == 0 {
		wanted = s.defaultDevices
	}
	config := core.Config{
		PluginDirs: slices.Clone(s.plugins.PluginDirs),
		Logger:     s.Logger,
		Drivers:    maps.Clone(s.plugins.Drivers),
		Providers:  maps.Clone(s.plugins.Providers),
	}
	uses := map[string]int{}
	for _, name := range s.splitGPUs(wanted.names) {
		choices := s.choices(name, wanted.origin, map[string]bool{})
		// Only the last resort must exist: one file may serve machines that lack a vendor's driver.
		if err := s.checkDriver(choices[len(choices)-1]); err != nil {
			return core.Config{}, err
		}
		first := choices[0].config()
		for _, choice := range choices[1:] {
			first.Fallback = append(first.Fallback, choice.config())
		}
		uses[name]++
		if uses[name] > 1 && first.Name != "" {
			first.Name = fmt.Sprintf("%s#%d", name, uses[name])
		}
		config.Devices = append(config.Devices, first)
	}
	return config, nil
}

// choices returns the named device, and then its fallbacks and theirs, each once.
func (s *Settings) choices(name, origin string, seen map[string]bool) []device {
	if seen[name] {
		return nil
	}
	seen[name] = true
	d, configured := s.devices[name]
	if !configured {
		d.driver = reference{[]string{name}, origin}
	}
	choices := []device{d}
	for _, fallback := range d.fallback.names {
		for _, next := range gpusOf(fallback) {
			choices = append(choices, s.choices(next, d.fallback.origin, seen)...)
		}
	}
	return choices
}

func (d device) config() core.DeviceConfig {
	c := d.DeviceConfig
	c.Driver = d.driver.names[0]
	c.Options = maps.Clone(c.Options)
	c.Providers = slices.Clone(c.Providers)
	c.Env = slices.Clone(c.Env)
	c.CPUs = slices.Clone(c.CPUs)
	return c
}

// checkDriver says which setting named a missing driver, and offers the configured devices where one would do.
func (s *Settings) checkDriver(d device) error {
	uri := d.driver.names[0]
	_, err := s.search().Find(discovery.Key{Kind: discovery.Driver, Name: driverOf(uri)})
	if err == nil {
		return nil
	}
	if d.Name == "" && len(s.devices) > 0 {
		names := s.DeviceNames()
		for _, plugin := range s.search().List(discovery.Driver) {
			if !slices.Contains(names, plugin.Name) {
				names = append(names, plugin.Name)
			}
		}
		err = status.Errorf(status.NotFound, "there is no device or driver %q; %s", driverOf(uri), spell.Hint(driverOf(uri), names))
	}
	if d.driver.origin == "" || strings.HasPrefix(d.driver.origin, defaultSource+":") {
		return err
	}
	return fmt.Errorf("%s: %w", d.driver.origin, err)
}
