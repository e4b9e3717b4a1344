//go:build linux && (amd64 || arm64)

package loader_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
)

// deaths are statements that end the process, each with how that is reported.
var deaths = map[string]string{
	"crash(NULL)": "died of SIGSEGV at address 0x1000",
	"abort()":     "died of SIGABRT",
	"exit(7)":     "exited with status 7",
	"pthread_t thread; pthread_create(&thread, NULL, crash, NULL); hang()": "died of SIGSEGV",
}

const lastWords = `fputs("last words\n", stderr); `

func TestADeathDuringTheStartIsReported(t *testing.T) {
	for _, place := range []string{"CONSTRUCTOR", "ENTRY", "OPEN"} {
		for statement, report := range deaths {
			t.Run(place+" "+report, func(t *testing.T) {
				library := buildAltered(t, alterations{place: lastWords + statement})
				err := use(t.Context(), configFor(library))
				expectError(t, err, core.ErrUnavailable, "driver slate", report, "last words")
				if place != "OPEN" {
					expectError(t, err, core.ErrUnavailable, library+" "+report, "while it was being loaded")
				}
			})
		}
	}
}

func TestAHangDuringTheStartIsGivenUp(t *testing.T) {
	for _, place := range []string{"CONSTRUCTOR", "OPEN"} {
		var printed plugintest.Transcript
		config := configFor(buildAltered(t, alterations{place: lastWords + "hang()"}))
		config.Stderr = &printed
		// On a busy machine the limit may end a start that has not come to the hang.
		for limit := 300 * time.Millisecond; !strings.Contains(printed.String(), "last words"); limit *= 2 {
			if limit > 20*time.Second {
				t.Fatalf("the start never came to the hang in %s", place)
			}
			config.Devices[0].StartTimeout = limit
			if err := use(t.Context(), config); err == nil || !strings.Contains(err.Error(), "no answer within "+limit.String()) {
				t.Fatalf("a hang in %s gave %v", place, err)
			}
		}
	}
}

// inFail makes a statement run only for the export named fail, in a workgroup that the lane names.
func inFail(statement string) alterations {
	return alterations{"EXECUTE": `if (code != IREERUN_OK) {
		lane->has_workgroup = 1;
		lane->workgroup[1] = 5;` + lastWords + statement + `; }`}
}

func expectRestart(t *testing.T, device *core.Device) {
	t.Helper()
	if err := dispatch(t.Context(), device, "mark"); err != nil || device.Status().Restarts != 1 {
		t.Errorf("the next call gave %v, after %d restarts", err, device.Status().Restarts)
	}
}

func TestADeathInAKernelNamesItsDispatch(t *testing.T) {
	for statement, report := range deaths {
		t.Run(report, func(t *testing.T) {
			device := open(t, configFor(buildAltered(t, inFail(statement))))
			err := dispatch(t.Context(), device, "fail")
			expectError(t, err, core.ErrDeviceLost, report, "dispatch fail", "workgroup (0, 5, 0)", "last words")
			expectRestart(t, device)
		})
	}
}

func TestALostDeviceIsStartedAgain(t *testing.T) {
	device := open(t, configFor(buildAltered(t, inFail(`return ireerun_fail(error, IREERUN_DEVICE_LOST, "the chip fell off")`))))
	expectError(t, dispatch(t.Context(), device, "fail"), core.ErrDeviceLost, "the chip fell off", "dispatch fail")
	expectRestart(t, device)
}

// cancelOnOutput cancels a context once the plugin prints.
type cancelOnOutput context.CancelFunc

func (cancel cancelOnOutput) Write(data []byte) (int, error) {
	cancel()
	return len(data), nil
}

func TestAKernelThatIgnoresCancellingIsKilled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	config := configFor(buildAltered(t, inFail("hang()")))
	config.Devices[0].KillTimeout = 50 * time.Millisecond
	config.Stderr = cancelOnOutput(cancel)
	device := open(t, config)
	expectError(t, dispatch(ctx, device, "fail"), core.ErrCancelled)
	if err := dispatch(t.Context(), device, "mark"); err != nil && !errors.Is(err, core.ErrDeviceLost) {
		t.Errorf("work behind the kernel gave %v", err)
	}
	expectRestart(t, device)
}

func TestAnErrorNamesItsCommandAndWorkgroup(t *testing.T) {
	device := open(t, configFor(buildAltered(t, inFail("error->has_workgroup = 1; error->workgroup[2] = 9"))))
	err := dispatch(t.Context(), device, "fail")
	expectError(t, err, core.ErrOutOfRange, "the kernel used memory outside its bindings", "dispatch fail", "workgroup (0, 0, 9)")
	if err := dispatch(t.Context(), device, "mark"); err != nil || device.Status().Restarts != 0 {
		t.Errorf("the next call gave %v, after %d restarts", err, device.Status().Restarts)
	}
}
