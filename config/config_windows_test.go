package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
)

func TestPathsAsWindowsUsersWriteThem(t *testing.T) {
	isolate(t)
	folder := must(os.Getwd())(t)
	for given, want := range map[string]string{
		`D:\Mes modèles\a.irpa`: `D:\Mes modèles\a.irpa`,
		`D:/a/b.irpa`:           `D:\a\b.irpa`,
		`\\server\share\a.irpa`: `\\server\share\a.irpa`,
		`\\?\D:\a.irpa`:         `\\?\D:\a.irpa`,
		`\top\a.irpa`:           rooted(folder, `\top\a.irpa`),
		`.\sub\a.irpa`:          folder + `\sub\a.irpa`,
		`~\a.irpa`:              os.Getenv("USERPROFILE") + `\a.irpa`,
	} {
		s := must(load(t, "a.toml", "plugin_dirs = ['"+given+"']\nmodels.m.parameters = 'model="+given+"'"))(t)
		equal(t, must(s.Runtime())(t).PluginDirs, []string{want})
		equal(t, s.Models["m"].Parameters, []config.Parameters{{Scope: "model", Path: want}})
	}
	_, err := load(t, "a.toml", `plugin_dirs = ["C:\x64"]`)
	wantError(t, err, core.ErrInvalidArgument, "forward slashes")
	_, err = load(t, "a.yaml", `plugin_dirs: "C:\Program Files"`)
	wantError(t, err, core.ErrInvalidArgument, "forward slashes")
}

func TestTheCaseOfAVariableDoesNotCount(t *testing.T) {
	isolate(t)
	t.Setenv("ireerun_Plugin_Dirs", `C:\a b;"D:\c;d"`)
	t.Setenv("IREERUN_DEVICES_SMALL_ENV_PATH", "from the variable")
	t.Setenv("ireerun_config", write(t, "a.toml", small+"[devices.small.env]\nPath = 'from the file'"))
	got := must(must(config.Load(config.Sources{}))(t).Runtime())(t)
	equal(t, got.PluginDirs, []string{`C:\a b`, `D:\c;d`})
	equal(t, got.Devices[0].Env, []string{"PATH=from the variable"})
}

func TestAnOptionKeepsItsQuotes(t *testing.T) {
	isolate(t)
	s := must(load(t, "a.toml", `devices.npu.options.tuning = '{"a": 1}'`))(t)
	equal(t, valueOf(s, "devices.npu.options.tuning").Value, `{"a": 1}`)
}

func TestTheUsersFileIsInAppDataAndNULMeansNone(t *testing.T) {
	isolate(t)
	path := write(t, filepath.Join(os.Getenv("AppData"), "ireerun", "config.toml"), small)
	equal(t, must(config.Load(config.Sources{}))(t).File, path)
	t.Setenv("IREERUN_CONFIG", "NUL")
	equal(t, len(must(config.Load(config.Sources{}))(t).DeviceNames()), 0)
}
