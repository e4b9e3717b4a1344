package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRereadingTakesUpOnlyTheModelsSettingsOfAValidFile(t *testing.T) {
	var log strings.Builder
	a := &app{stderr: &log}
	a.rootCommand()
	a.settings.path = filepath.Join(t.TempDir(), "ireerun.toml")
	source := &modelSource{app: a}
	reread := func(text string) error {
		if err := os.WriteFile(a.settings.path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return source.Reread()
	}
	for _, text := range []string{"serve.queue_depth = 5\nmodels.m.instances = 1", "serve.queue_depth = 9\nmodels.m.instances = 2"} {
		if err := reread(text); err != nil {
			t.Fatal(err)
		}
	}
	if reread("models.m.instances = ") == nil {
		t.Error("a broken file was accepted")
	}
	settings := source.settings.Load()
	if settings.Serve.QueueDepth != 5 || settings.Models["m"].Instances != 2 {
		t.Errorf("got the queue depth %d and the models %v", settings.Serve.QueueDepth, settings.Models)
	}
	if !strings.Contains(log.String(), "only when the server is restarted") {
		t.Errorf("the log has no warning: %q", log.String())
	}
}
