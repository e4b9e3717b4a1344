package cli

import (
	"strings"
	"testing"

	"github.com/ireerun/ireerun/config"
)

func TestServeFlagsMatchTheirSettings(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", t.TempDir())
	t.Setenv("AppData", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("IREERUN_CONFIG", "")
	settings, err := config.Load(config.Sources{})
	if err != nil {
		t.Fatal(err)
	}
	flags := (&app{}).serveCommand().Flags()
	for _, value := range settings.Values() {
		if name, ok := strings.CutPrefix(value.Key, "serve."); ok {
			if flag := flags.Lookup(name); flag == nil || !strings.HasSuffix(flag.Usage, "(default "+value.Value+")") {
				t.Errorf("no flag gives the default %s of %s", value.Value, value.Key)
			}
		}
	}
	for args, want := range map[string]string{
		"":                         "no model to serve",
		"--queue_depth=many":       "--queue_depth",
		"--http=8000":              "127.0.0.1:8000",
		"--instances=0":            "above 0",
		"--function=f":             "there are none",
		"--model_dir=.":            "holds no NAME.vmfb",
		"--token=secret":           "unknown flag --token",
		"--set=models.m.spare=off": "models.m.path",
	} {
		var output strings.Builder
		status := Main(strings.Fields("ireerun serve "+args), nil, &output, &output)
		if text := output.String(); status != 1 || !strings.Contains(text, want) || strings.Contains(text, "secret") {
			t.Errorf("%s: status %d and %q, want %q", args, status, text, want)
		}
	}
}
