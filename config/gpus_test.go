package config_test

import (
	"testing"

	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
)

func TestAListOfGPUsIsADeviceForEach(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		setting     string
		given, want []string
	}{
		{`"local-task"`, []string{"hip://1,GPU-0a-1b", "local-sync"}, []string{"hip://1", "hip://GPU-0a-1b", "local-sync"}},
		{`"local-task"`, []string{"local-task://0,1"}, []string{"local-task://0,1"}},
		{`"local-task"`, []string{"hip://0,typo,hip://2"}, []string{"hip://0", "hip://typo", "hip://2"}},
		{`"cuda://0, 1, local-sync"`, nil, []string{"cuda://0", "cuda://1", "local-sync"}},
		{`["hip://0,1,"]`, nil, []string{"hip://0", "hip://1"}},
	} {
		settings, err := load(t, "a.toml", "default_device = "+c.setting)
		if err != nil {
			t.Fatal(err)
		}
		runtime, err := settings.Runtime(c.given...)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, device := range runtime.Devices {
			got = append(got, device.Driver)
		}
		equal(t, got, c.want)
	}
}

func TestAListOfGPUsIsAFallbackForEachHoweverItIsWritten(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, setting := range []string{`"hip://0,1"`, `["hip://0,1"]`} {
		settings := must(load(t, "a.toml", "[devices.best]\ndriver = 'cuda'\nfallback = "+setting))(t)
		var got []string
		for _, fallback := range must(settings.Runtime("best"))(t).Devices[0].Fallback {
			got = append(got, fallback.Driver)
		}
		equal(t, got, []string{"hip://0", "hip://1"})
	}
}

func TestAFileThatIsOnlyFoundMayListGPUs(t *testing.T) {
	isolate(t)
	write(t, "ireerun.toml", `default_device = ["hip://0,1"]`)
	must(config.Load(config.Sources{}))(t)
	write(t, "ireerun.toml", `default_device = ["hip://0,/dev/other"]`)
	_, err := config.Load(config.Sources{})
	wantError(t, err, core.ErrInvalidArgument, "only found in the working folder")
}
