package core_test

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/testdriver"
)

// transcript is also a log.
type transcript struct{ plugintest.Transcript }

func (s *transcript) logger(level hclog.Level) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Output: s, Level: level})
}

func openWith(t *testing.T, config core.Config) *core.Runtime {
	t.Helper()
	rt := must(core.Open(t.Context(), config))(t)
	t.Cleanup(func() { rt.Close() })
	return rt
}

// saying returns a device whose driver prints text at Open, at each load and at each submission.
func saying(text string) []core.DeviceConfig {
	return []core.DeviceConfig{{Driver: testdriver.Name, Options: map[string]string{"say": text}}}
}

func TestWhatAPluginPrintsArrivesUnchanged(t *testing.T) {
	for name, text := range map[string]string{
		"a line":           "hello\n",
		"no newline":       "progress 5%\r",
		"escapes":          "\x1b[1mbold\x1b[0m\n\n",
		"a crash's words":  "fatal error: not really\nSIGSEGV: nor this\n",
		"a long line":      strings.Repeat("0123456789", 20_000) + "\n",
		"like a handshake": "1|1|unix|somewhere|grpc|\n",
	} {
		t.Run(name, func(t *testing.T) {
			var stdout, stderr transcript
			rt := openWith(t, core.Config{Devices: saying(text), Stdout: &stdout, Stderr: &stderr})
			wantCall(t, load(t, rt, cases+"double4.vmfb"), "main", []float32{2, 4, 6, 8}, four)
			check(t, rt.FlushOutput(t.Context()))
			if want := strings.Repeat(text, 3); stdout.String() != want || stderr.String() != want {
				t.Errorf("got %.200q and %.200q", stdout.String(), stderr.String())
			}
		})
	}
}

func TestAFalseAlarmSilencesNothingAndSpoilsNoReport(t *testing.T) {
	var log transcript
	rt := openWith(t, core.Config{Devices: saying("fatal error: only a warning\nand more\n"), Logger: log.logger(hclog.Info)})
	_, err := load(t, rt, cases+"lookup_far.vmfb").Call(t.Context(), "main", table, []int64{1, farIndex})
	wantError(t, err, core.ErrDeviceLost, "SIGSEGV", " at address", "this call caused", "only a warning", "and more")
	eventually(t, "the crash is logged", func() bool { return strings.Contains(log.String(), "[WARN]  device lost") })
	if text := log.String(); strings.Count(text, "only a warning") != 6 || strings.Count(text, "and more") != 6 || strings.Contains(text, "goroutine") {
		t.Errorf("the log is:\n%s", text)
	}
}

func TestABannerDoesNotBreakTheHandshake(t *testing.T) {
	const banner = "Vendor SDK | build 7\n\nlicensed until 2031"
	var stdout transcript
	body := "printf '" + banner + "'; _IREERUN_SERVE=ireerun-driver-local-sync exec " + must(os.Executable())(t)
	rt := openWith(t, core.Config{
		Devices: []core.DeviceConfig{{Driver: "vendor"}},
		Drivers: map[string]core.PluginConfig{"vendor": {Path: script(t, t.TempDir(), "vendor", body)}},
		Stdout:  &stdout,
	})
	wantCall(t, load(t, rt, digits), "classify", []int32{7}, seven)
	if stdout.String() != banner {
		t.Errorf("it printed %q", stdout.String())
	}
}

func TestAStuckWriterHoldsUpNoDeadlineAndNoClose(t *testing.T) {
	reader, stuck := io.Pipe()
	defer reader.Close()
	rt := openWith(t, core.Config{Devices: saying("hello\n"), Stdout: stuck, Stderr: stuck})
	wantError(t, rt.FlushOutput(within(t, 20*time.Millisecond)), context.DeadlineExceeded)
	check(t, rt.Close())
}

func TestAStuckStdoutHidesNoCrash(t *testing.T) {
	t.Parallel()
	reader, stuck := io.Pipe()
	defer reader.Close()
	rt := openWith(t, core.Config{Devices: saying("hello\n"), Stdout: stuck, Stderr: io.Discard})
	_, err := load(t, rt, cases+"lookup_far.vmfb").Call(t.Context(), "main", table, []int64{1, farIndex})
	wantError(t, err, core.ErrDeviceLost, "SIGSEGV", "this call caused")
}

// stallingLog blocks in the first entry that has its words, until it is let go.
type stallingLog struct {
	words          string
	stalled, letGo chan struct{}
}

func (l stallingLog) Write(entry []byte) (int, error) {
	if strings.Contains(string(entry), l.words) {
		close(l.stalled)
		<-l.letGo
	}
	return len(entry), nil
}

func TestStalledLogDoesNotHoldUpARestartedDevice(t *testing.T) {
	log := stallingLog{words: "driver restarted", stalled: make(chan struct{}), letGo: make(chan struct{})}
	rt := openWith(t, core.Config{Devices: []core.DeviceConfig{localSync}, Logger: hclog.New(&hclog.LoggerOptions{Output: log})})
	defer close(log.letGo)
	d := rt.Devices()[0]
	check(t, d.Start(t.Context()))
	check(t, d.Reset(within(t, 10*time.Second)))
	<-log.stalled
	if restarts := d.Status().Restarts; restarts != 1 {
		t.Errorf("got %d restarts", restarts)
	}
}
