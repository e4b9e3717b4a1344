package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
)

// settingsFlags are the flags that every command has, and that lead to its settings.
type settingsFlags struct {
	path, logLevel      string
	pluginDirs, changes []string
	logJSON             bool
	flags               *pflag.FlagSet
}

func (f *settingsFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.path, "config", "", "a TOML, YAML or JSON `file` that sets up devices and plugins")
	flags.StringArrayVar(&f.changes, "set", nil, "change any setting, as `key=value`; may be repeated")
	flags.StringArrayVar(&f.pluginDirs, "plugin_dir", nil, "a `folder` in which to look for plugins; may be repeated")
	flags.StringVar(&f.logLevel, "log_level", "", "the least `level` to log: trace, debug, info, warn, error or off")
	flags.BoolVar(&f.logJSON, "log_json", false, "write the log as JSON")
}

// loadSettings reads the file and the environment, then the common flags, then those of a command.
func (a *app) loadSettings(commandFlags ...config.Value) (*config.Settings, error) {
	f := &a.settings
	var overrides []config.Value
	for _, change := range f.changes {
		key, value, ok := strings.Cut(change, "=")
		if !ok {
			return nil, invalid("--set=%s: write a key and its value, as in --set=log.level=debug", change)
		}
		overrides = append(overrides, config.Value{Key: strings.TrimSpace(key), Value: value, Source: "--set"})
	}
	for _, flag := range []config.Value{
		{Source: "--plugin_dir", Key: "plugin_dirs", Value: strings.Join(f.pluginDirs, string(os.PathListSeparator))},
		{Source: "--log_level", Key: "log.level", Value: f.logLevel},
		{Source: "--log_json", Key: "log.json", Value: fmt.Sprint(f.logJSON)},
	} {
		if f.flags.Changed(strings.TrimPrefix(flag.Source, "--")) {
			overrides = append(overrides, flag)
		}
	}
	return config.Load(config.Sources{File: f.path, Overrides: append(overrides, commandFlags...), LogOutput: a.stderr})
}

// sharedSettings reads the settings only once, so that their warnings are not repeated.
func (a *app) sharedSettings() (_ *config.Settings, err error) {
	if a.loaded == nil {
		a.loaded, err = a.loadSettings()
	}
	return a.loaded, err
}

// runtimeConfig returns the settings for the named devices, or for the default ones.
func (a *app) runtimeConfig(devices ...string) (core.Config, error) {
	settings, err := a.sharedSettings()
	if err != nil {
		return core.Config{}, err
	}
	config, err := settings.Runtime(devices...)
	a.showPluginOutput(&config)
	a.protections.Apply(config.Devices)
	return config, err
}

// showPluginOutput sends all that plugins print to standard error, which keeps standard output fit for a program to read.
func (a *app) showPluginOutput(config *core.Config) {
	config.Stdout = a.stderr
	config.Stderr = a.stderr
}

func (a *app) completeDevices(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	names := []string{localTask, localSync, "hip", "cuda", vulkan}
	if settings, err := a.loadSettings(); err == nil {
		names = append(settings.DeviceNames(), names...)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) configCommand() *cobra.Command {
	var asJSON bool
	var devices []string
	command := &cobra.Command{
		Use:   "config",
		Short: "Print the settings in force, and where each came from",
		Long: `Print the settings in force. They come from --config, IREERUN_CONFIG, ireerun.toml in the working folder
or ireerun/config.toml in the user's config folder; then from IREERUN_* variables; then from flags.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			var flags []config.Value
			if len(devices) > 0 {
				flags = append(flags, config.Value{Key: "default_device", Value: strings.Join(devices, ","), Source: "--device"})
			}
			settings, err := a.loadSettings(flags...)
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(a.stdout, map[string]any{"file": settings.File, "settings": settings.Values()})
			}
			fmt.Fprintf(a.stdout, "File: %s\n\n", cmp.Or(settings.File, "none"))
			table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "KEY\tVALUE\tFROM")
			for _, value := range settings.Values() {
				fmt.Fprintf(table, "%s\t%s\t%s\n", printable(value.Key), printable(value.Value), printable(value.Source))
			}
			return table.Flush()
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().StringArrayVar(&devices, "device", nil, "the `device` that another command would be given; may be repeated")
	return command
}
